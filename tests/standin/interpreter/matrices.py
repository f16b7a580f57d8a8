"""Tensor-core instructions. A fragment is an array of [warp, lane, element], and a matrix of [warp, row, column]."""

import re

import numpy as np

from .fault import Code, Fault, unknown
from .formats import BITS, UNSIGNED, decode, encode
from .frame import WARP_SIZE
from .moves import listed, space_of
from .table import instruction
from .warps import whole_warp

_LANE = np.arange(WARP_SIZE)[:, None]  # a column, so that it combines with a row of elements
_SHAPE = re.compile(r"\.m(\d+)n(\d+)k(\d+)")  # as in "mma.sync.aligned.m16n8k16"


def _count_warps(frame):
    """Return the number of active warps, each of which must be whole."""
    warps = len(np.unique(frame.lanes // WARP_SIZE))
    if len(frame.lanes) != warps * WARP_SIZE:
        raise Fault(Code.ILLEGAL_INSTRUCTION, "it needs all 32 lanes of a warp")
    return warps


def _shapes(op):
    """Return the rows and columns of the matrices "a", "b" and "c". D is shaped like C."""
    m, n, k = map(int, _SHAPE.search(op.opcode).groups())
    return {"a": (m, k), "b": (k, n), "c": (m, n)}


def _read(frame, registers, bits):
    """Return the bits of the fragment in these registers. A 32-bit register holds its lowest element first."""
    words = np.stack([frame.bits(register, max(bits, 32)) for register in registers], axis=1)
    return words.view(UNSIGNED[bits]).reshape(_count_warps(frame), WARP_SIZE, -1)


def _write(frame, registers, fragment):
    """Write a fragment's bits to these registers."""
    by_lane = np.ascontiguousarray(fragment).reshape(len(frame.lanes), -1)
    words = by_lane.view(f"u{max(fragment.itemsize, 4)}")
    for register, column in zip(registers, words.T, strict=True):
        frame.set_bits(register, column)


def _multiply(frame, op, types, place):
    """Compute D = A B + C for each warp. `types` are those of D, A, B and C, in the order of the operands.

    `place(matrix, count, bits, rows, columns)` gives the row and the column of each [lane, element] of a fragment.
    """
    shapes = _shapes(op)
    matrices = {}
    places = {}
    for name, registers, type_name in zip("abc", op.operands[1:], types[1:], strict=True):
        fragment = decode(_read(frame, registers, BITS[type_name]), type_name)
        warps, _, count = fragment.shape
        places[name] = place(name, count, BITS[type_name], *shapes[name])
        rows, columns = places[name]
        # Integers are widened, so that their sums do not overflow.
        matrices[name] = np.zeros((warps, *shapes[name]), np.result_type(fragment, np.int64))
        matrices[name][:, rows, columns] = fragment
    result = matrices["a"] @ matrices["b"] + matrices["c"]
    rows, columns = places["c"]  # D is laid out like C
    _write(frame, op.operands[0], encode(result[:, rows, columns], types[0]))


def _mma_place(matrix, count, bits, rows, columns):
    """Return the rows and columns that the PTX manual gives for the `count` elements of each lane.

    A group of four lanes shares a row of A or C, or a column of B. Each lane has runs of neighbouring elements in it.
    """
    group, member = divmod(_LANE, 4)
    run_length = 2 if matrix == "c" else 32 // bits
    run, within_run = divmod(np.arange(count), run_length)
    within_group = member * run_length + within_run
    group_length = 4 * run_length
    if matrix == "b":
        return within_group + group_length * run, group
    # The runs alternate between the upper eight rows and the lower eight.
    return group + 8 * (run % 2), within_group + group_length * (run // 2)


@instruction("mma", r"sync aligned row col m16n8k\d+", {"f16", "f32", "s32"}, whole_warp)
def mma(frame, op):
    """Multiply and add matrices whose layout among the lanes PTX defines."""
    _multiply(frame, op, op.types, _mma_place)


@instruction("ldmatrix", "sync aligned m8n8 x[124] trans shared(::cta)?", {"b16"}, whole_warp)
def load_matrices(frame, op):
    """Load an 8 x 8 matrix for each register, of which every lane gets two neighbouring elements.

    Each eight lanes give the addresses of one matrix's rows.
    """
    registers = listed(op.operands[0])
    warps = _count_warps(frame)
    gives_row = frame.lanes % WARP_SIZE < 8 * len(registers)
    addresses = frame.addresses(op.operands[1])[gives_row]
    rows = frame.memory.load(space_of(op), addresses, np.uint16, 8, frame.lanes[gives_row])
    matrices = rows.reshape(warps, len(registers), 8, 8)
    if op.has("trans"):
        matrices = matrices.swapaxes(2, 3)
    pairs = matrices.reshape(warps, len(registers), WARP_SIZE, 2)
    _write(frame, registers, pairs.swapaxes(1, 2))


def _wmma_place(matrix, count, bits, rows, columns):
    """Return the rows and columns of the `count` elements of each lane, which wmma leaves open.

    Here they go row by row, and start again if a fragment has room to spare.
    """
    position = (_LANE * count + np.arange(count)) % (rows * columns)
    return divmod(position, columns)


def _wmma_addresses(frame, op, address, count):
    """Return the address of each of the `count` elements of each lane, and beside it that lane."""
    bits = BITS[op.type]
    element_size = bits // 8
    matrix = op.choice(("a", "b"), default="c")
    rows, columns = _shapes(op)[matrix]
    if op.has("row"):
        major, minor = _wmma_place(matrix, count, bits, rows, columns)
        stride_operand = columns
    else:
        minor, major = _wmma_place(matrix, count, bits, rows, columns)
        stride_operand = rows
    if len(op.operands) > 2:  # without it, the matrix is dense
        stride_operand = op.operands[2]
    stride = frame.bits(stride_operand, 32).astype(np.int64) * element_size
    start = frame.addresses(address).view(np.int64)
    if (start % 32).any() or (stride % 16).any():
        problem = f"a matrix at {start[0]:#x} with a stride of {stride[0]} bytes is not aligned to 32 and 16 bytes"
        raise Fault(Code.MISALIGNED_ADDRESS, problem)
    lane = frame.lanes % WARP_SIZE
    addresses = start[:, None] + major[lane] * stride[:, None] + minor[lane] * element_size
    return addresses.reshape(-1).view(np.uint64), frame.lanes.repeat(count)


_WMMA = r"sync aligned row col m\d+n\d+k\d+"


@instruction("wmma", f"{_WMMA} mma", members=whole_warp)
def wmma_multiply(frame, op):
    """Multiply and add matrices. An opcode that names only the types of D and C has f16 for A and B."""
    if len(op.types) == 4:
        types = op.types
    elif len(op.types) == 2:
        types = [op.types[0], "f16", "f16", op.types[1]]
    else:
        raise unknown(f"the instruction {op.opcode}")
    _multiply(frame, op, types, _wmma_place)


@instruction("wmma", f"{_WMMA} load [abc] global shared(::cta)?", set(BITS), whole_warp)
def wmma_load(frame, op):
    """Load a fragment of A, B or C from memory."""
    registers = op.operands[0]
    bits = BITS[op.type]
    per_register = max(32 // bits, 1)
    addresses, lanes = _wmma_addresses(frame, op, op.operands[1], len(registers) * per_register)
    values = frame.memory.load(space_of(op), addresses, UNSIGNED[bits], 1, lanes)
    _write(frame, registers, values.reshape(_count_warps(frame), WARP_SIZE, -1))


@instruction("wmma", f"{_WMMA} store d global shared(::cta)?", set(BITS), whole_warp)
def wmma_store(frame, op):
    """Store a fragment of D in memory."""
    fragment = _read(frame, op.operands[1], BITS[op.type])
    addresses, lanes = _wmma_addresses(frame, op, op.operands[0], fragment.shape[2])
    frame.memory.store(space_of(op), addresses, fragment.reshape(-1, 1), lanes)
