"""What instructions work on: a block, and the registers and variables of one function in it."""

import math

import numpy as np

from .fault import unknown
from .formats import BITS, UNSIGNED, decode, encode
from .memory import POISON, Memory
from .parser import Negated, Register, Variable


def _special_registers(launch, index):
    thread = np.arange(math.prod(launch.block), dtype=np.uint32)
    own = np.uint32(1) << (thread & 31)
    masks = {"eq": own, "lt": own - 1, "le": own | (own - 1), "gt": ~(own | (own - 1)), "ge": ~(own - 1)}
    position = np.unravel_index(thread, launch.block, order="F")
    triples = {"tid": position, "ntid": launch.block, "ctaid": index, "nctaid": launch.grid}
    values = {"%laneid": thread & 31, "%warpid": thread >> 5, "%dynamic_smem_size": launch.shared}
    values |= {f"%lanemask_{name}": mask for name, mask in masks.items()}
    values |= {f"%{name}.{axis}": triple[i] for name, triple in triples.items() for i, axis in enumerate("xyz")}
    return {name: np.full(len(thread), value, np.uint32) for name, value in values.items()}


class Block:
    """One block of a launch. `symbols` has the addresses of globals, constants and functions."""

    def __init__(self, launch, index, functions, symbols, allocations, params):
        self.size, self.functions, self.symbols = math.prod(launch.block), functions, symbols
        self.memory = Memory(allocations, params, self.size)
        self.special = _special_registers(launch, index)
        self.alive = np.ones(self.size, bool)
        self.steps = 0
        self._shared = {}
        self._dynamic = self.memory.shared.add(launch.shared, 1024)

    def shared_address(self, variable):
        if variable not in self._shared:
            size = variable.size
            self._shared[variable] = self.memory.shared.add(size, variable.align) if size else self._dynamic
        return self._shared[variable]


class Frame:
    """One call of a function. Values are read and written for the threads in `lanes`, which is sorted.

    `params` has the address of each parameter. Those of a device function lie in its caller's local memory.
    """

    def __init__(self, block, function, params, is_kernel=False):
        self.block, self.memory, self.function = block, block.memory, function
        self.is_kernel = is_kernel
        self._addresses = dict(params)
        self._registers = {}

    def activate(self, lanes):
        self.lanes = lanes
        self._chosen = slice(None) if len(lanes) == self.block.size else lanes

    def _register(self, register):
        if register not in self._registers:
            poison = int.from_bytes(bytes([POISON]) * (register.bits // 8), "little")
            self._registers[register] = np.full(self.block.size, poison, UNSIGNED[register.bits])
        return self._registers[register]

    def address_of(self, variable):
        if variable.space == "shared":
            return self.block.shared_address(variable)
        if variable not in self._addresses:
            self._addresses[variable] = self.memory.local.add(variable.size, variable.align)
        return self._addresses[variable]

    def bits(self, operand, width):
        """An operand as unsigned integers of `width` bits. The result may be the register itself: do not change it."""
        dtype = UNSIGNED[width]
        match operand:
            case Register():
                return self._register(operand)[self._chosen].astype(dtype, copy=False)
            case int():
                value = operand & (1 << width) - 1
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
        if isinstance(register, Register):
            self._register(register)[self._chosen] = values
        elif register != "_":
            raise unknown(f"the destination {register}")

    def get(self, operand, type_name):
        return decode(self.bits(operand, BITS[type_name]), type_name)

    def put(self, register, type_name, values):
        self.set_bits(register, encode(values, type_name))

    def sources(self, op):
        """All operands but the first, read as the instruction's type."""
        return [self.get(operand, op.type) for operand in op.operands[1:]]

    def addresses(self, address):
        """Evaluates [base+offset], which wraps around at the width of its register."""
        width = address.base.bits if isinstance(address.base, Register) else 64
        return (self.bits(address.base, width) + self.bits(address.offset, width)).astype(np.uint64, copy=False)
