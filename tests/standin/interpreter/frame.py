"""What instructions work on: a block, and the registers and variables of one function in it."""

import math

import numpy as np

from .fault import unknown
from .formats import BITS, UNSIGNED, decode, encode
from .memory import POISON, Memory
from .parser import Negated, Register, Variable

WARP_SIZE = 32
_DYNAMIC_SHARED_ALIGNMENT = 1024


def _special_registers(launch, index):
    """Return the value of each special register, such as %tid.x, for every thread of the block at `index`."""
    thread = np.arange(math.prod(launch.block), dtype=np.uint32)
    lane = thread % WARP_SIZE
    this_lane = np.uint32(1) << lane
    lower_lanes = this_lane - 1
    values = {
        "%laneid": lane,
        "%warpid": thread // WARP_SIZE,
        "%dynamic_smem_size": launch.shared,
        "%lanemask_eq": this_lane,
        "%lanemask_lt": lower_lanes,
        "%lanemask_le": lower_lanes | this_lane,
        "%lanemask_gt": ~(lower_lanes | this_lane),
        "%lanemask_ge": ~lower_lanes,
    }
    position = np.unravel_index(thread, launch.block, order="F")  # x varies fastest
    triples = {"%tid": position, "%ntid": launch.block, "%ctaid": index, "%nctaid": launch.grid}
    for name, triple in triples.items():
        for axis, value in zip("xyz", triple, strict=True):
            values[f"{name}.{axis}"] = value
    return {name: np.full(len(thread), value, np.uint32) for name, value in values.items()}


class Block:
    """One block of a launch. `symbols` has the addresses of globals, constants and functions."""

    def __init__(self, launch, index, functions, symbols, allocations, params):
        self.size = math.prod(launch.block)
        self.functions = functions
        self.symbols = symbols
        self.memory = Memory(allocations, params, self.size)
        self.special = _special_registers(launch, index)
        self.alive = np.ones(self.size, bool)
        self.steps = 0
        self._shared = {}
        self._dynamic = self.memory.shared.add(launch.shared, _DYNAMIC_SHARED_ALIGNMENT)

    def shared_address(self, variable):
        """Return the address of a shared variable, which is allocated on first use."""
        if not variable.size:
            return self._dynamic
        if variable not in self._shared:
            self._shared[variable] = self.memory.shared.add(variable.size, variable.align)
        return self._shared[variable]


class Frame:
    """One call of a function. Values are read and written for the threads in `lanes`, which is sorted.

    `params` has the address of each parameter. Those of a device function lie in its caller's local memory.
    """

    def __init__(self, block, function, params, is_kernel=False):
        self.block = block
        self.memory = block.memory
        self.function = function
        self.is_kernel = is_kernel
        self._addresses = dict(params)
        self._registers = {}

    def activate(self, lanes):
        """Make these the threads that instructions read and write for."""
        self.lanes = lanes
        # Indexing with a slice copies nothing, so it is faster when the whole block is active.
        self._chosen = slice(None) if len(lanes) == self.block.size else lanes

    def _register(self, register):
        """Return a register's array, with an element for every thread of the block. A new one is poisoned."""
        if register not in self._registers:
            poison = int.from_bytes(bytes([POISON]) * (register.bits // 8), "little")
            self._registers[register] = np.full(self.block.size, poison, UNSIGNED[register.bits])
        return self._registers[register]

    def address_of(self, variable):
        """Return a variable's address in its own space. It is allocated on first use."""
        if variable.space == "shared":
            return self.block.shared_address(variable)
        if variable not in self._addresses:
            self._addresses[variable] = self.memory.local.add(variable.size, variable.align)
        return self._addresses[variable]

    def bits(self, operand, width):
        """Return an operand as unsigned integers of `width` bits. This may be the register itself: do not change it."""
        dtype = UNSIGNED[width]
        match operand:
            case Register():
                return self._register(operand)[self._chosen].astype(dtype, copy=False)
            case int():
                value = operand % (1 << width)  # two's complement, if it is negative
            case np.floating():
                value = operand.astype(f"f{width // 8}").view(dtype)
            case Negated():
                return ~self.bits(operand.predicate, 1)
            case Variable():
                value = self.address_of(operand)
            case str() if operand in self.block.special:
                return self.block.special[operand][self._chosen].astype(dtype, copy=False)
            case str() if operand in self.block.symbols:
                value = self.block.symbols[operand]
            case _:
                raise unknown(f"the operand {operand}")
        return np.full(len(self.lanes), value, dtype)

    def set_bits(self, register, values):
        """Write a register of the active threads. The destination `_` discards the values."""
        if isinstance(register, Register):
            self._register(register)[self._chosen] = values
        elif register != "_":
            raise unknown(f"the destination {register}")

    def get(self, operand, type_name):
        """Return an operand's values, read as a PTX type."""
        return decode(self.bits(operand, BITS[type_name]), type_name)

    def put(self, register, type_name, values):
        """Write values to a register, as a PTX type."""
        self.set_bits(register, encode(values, type_name))

    def sources(self, op):
        """Return all operands but the first, read as the instruction's type."""
        return [self.get(operand, op.type) for operand in op.operands[1:]]

    def addresses(self, address):
        """Evaluate [base+offset], which wraps around at the width of its register."""
        width = address.base.bits if isinstance(address.base, Register) else 64
        return (self.bits(address.base, width) + self.bits(address.offset, width)).astype(np.uint64, copy=False)
