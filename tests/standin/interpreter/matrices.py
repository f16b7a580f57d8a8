"""Tensor-core instructions. A fragment is an array of [warp, lane, element], and a matrix of [warp, row, column]."""

import re

import numpy as np

from .fault import Code, Fault, unknown
from .formats import BITS, UNSIGNED, decode, encode
from .moves import listed, space_of
from .table import instruction
from .warps import whole_warp

_LANE = np.arange(32)[:, None]


def _count_warps(frame):
    if len(frame.lanes) != 32 * len(np.unique(frame.lanes >> 5)):
        raise Fault(Code.ILLEGAL_INSTRUCTION, "it needs all 32 lanes of a warp")
    return len(frame.lanes) // 32


def _shape(op):
    """m, n and k."""
    return map(int, re.search(r"\.m(\d+)n(\d+)k(\d+)", op.opcode).groups())


def _read(frame, registers, bits):
    """A fragment's bits. A 32-bit register holds its lowest element first."""
    words = np.stack([frame.bits(register, max(bits, 32)) for register in registers], axis=1)
    return words.view(UNSIGNED[bits]).reshape(_count_warps(frame), 32, -1)


def _write(frame, registers, fragment):
    words = np.ascontiguousarray(fragment).reshape(len(frame.lanes), -1).view(f"u{max(fragment.itemsize, 4)}")
    for register, column in zip(registers, words.T, strict=True):
        frame.set_bits(register, column)


def _multiply(frame, op, types, place):
    """D = A B + C. `place(matrix, count, bits, rows, columns)` gives the row and column of [lane, element]."""
    m, n, k = _shape(op)
    matrices = {}
    for name, registers, kind, shape in zip("abc", op.operands[1:], types[1:], [(m, k), (k, n), (m, n)], strict=True):
        fragment = decode(_read(frame, registers, BITS[kind]), kind)
        rows, columns = place(name, fragment.shape[2], BITS[kind], *shape)
        matrices[name] = np.zeros((len(fragment), *shape), np.result_type(fragment, np.int64))
        matrices[name][:, rows, columns] = fragment
    result = matrices["a"] @ matrices["b"] + matrices["c"]
    _write(frame, op.operands[0], encode(result[:, rows, columns], types[0]))


def _mma_place(matrix, count, bits, rows, columns):
    """The layout that the PTX manual gives: four lanes share a row of A or C, or a column of B."""
    group, member = divmod(_LANE, 4)
    run = 2 if matrix == "c" else 32 // bits
    register, within = divmod(np.arange(count), run)
    along = member * run + within
    if matrix == "b":
        return along + 4 * run * register, group
    return group + 8 * (register % 2), along + 4 * run * (register // 2)


@instruction("mma", r"sync aligned row col m16n8k\d+", {"f16", "f32", "s32"}, whole_warp)
def mma(frame, op):
    _multiply(frame, op, op.types, _mma_place)


@instruction("ldmatrix", "sync aligned m8n8 x[124] trans shared(::cta)?", {"b16"}, whole_warp)
def load_matrices(frame, op):
    """Each eight lanes give the rows of one 8 x 8 matrix, of which every lane gets two neighbouring elements."""
    registers, warps = listed(op.operands[0]), _count_warps(frame)
    giving = frame.lanes & 31 < 8 * len(registers)
    rows = frame.memory.load(space_of(op), frame.addresses(op.operands[1])[giving], np.uint16, 8, frame.lanes[giving])
    matrices = rows.reshape(warps, -1, 8, 8)
    if op.has("trans"):
        matrices = matrices.swapaxes(2, 3)
    _write(frame, registers, matrices.reshape(warps, -1, 32, 2).swapaxes(1, 2))


def _wmma_place(matrix, count, bits, rows, columns):
    """wmma leaves the layout open. Here it goes row by row, and starts again if a fragment has room to spare."""
    return divmod((_LANE * count + np.arange(count)) % (rows * columns), columns)


def _wmma_addresses(frame, op, address, count):
    """The address of each element of each lane, and that lane."""
    (m, n, k), bits = _shape(op), BITS[op.type]
    matrix = op.choice(("a", "b"), "c")
    shape = {"a": (m, k), "b": (k, n), "c": (m, n)}[matrix]
    major, minor = _wmma_place(matrix, count, bits, *shape)[:: 1 if op.has("row") else -1]
    stride = frame.bits(op.operands[2] if op.operands[2:] else shape[op.has("row")], 32).astype(np.int64) * bits // 8
    start = frame.addresses(address).view(np.int64)
    if (start % 32).any() or (stride % 16).any():
        problem = f"a matrix at {start[0]:#x} with a stride of {stride[0]} bytes is not aligned to 32 and 16 bytes"
        raise Fault(Code.MISALIGNED_ADDRESS, problem)
    lane = frame.lanes & 31
    addresses = start[:, None] + major[lane] * stride[:, None] + minor[lane] * (bits // 8)
    return addresses.reshape(-1).view(np.uint64), frame.lanes.repeat(count)


_WMMA = r"sync aligned row col m\d+n\d+k\d+"


@instruction("wmma", f"{_WMMA} mma", members=whole_warp)
def wmma_multiply(frame, op):
    if len(op.types) not in (2, 4):
        raise unknown(f"the instruction {op.opcode}")
    _multiply(frame, op, op.types if len(op.types) == 4 else [op.types[0], "f16", "f16", op.type], _wmma_place)


@instruction("wmma", f"{_WMMA} load [abc] global shared(::cta)?", set(BITS), whole_warp)
def wmma_load(frame, op):
    registers, bits = op.operands[0], BITS[op.type]
    addresses, lanes = _wmma_addresses(frame, op, op.operands[1], len(registers) * max(32 // bits, 1))
    values = frame.memory.load(space_of(op), addresses, UNSIGNED[bits], 1, lanes)
    _write(frame, registers, values.reshape(_count_warps(frame), 32, -1))


@instruction("wmma", f"{_WMMA} store d global shared(::cta)?", set(BITS), whole_warp)
def wmma_store(frame, op):
    fragment = _read(frame, op.operands[1], BITS[op.type])
    addresses, lanes = _wmma_addresses(frame, op, op.operands[0], fragment.shape[2])
    frame.memory.store(space_of(op), addresses, fragment.reshape(-1, 1), lanes)
