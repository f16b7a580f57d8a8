"""Instructions on integers, bits and predicates."""

import operator

import numpy as np

from .formats import BITS
from .parser import Register
from .table import INTEGER, instruction

CARRY = Register(1)


def _exact(values):
    """As Python's integers, which do not overflow."""
    return values.astype(object)


def _wrapped(values):
    return (values & (1 << 64) - 1).astype(np.uint64)


def _quotient(a, b):
    return (a - np.fmod(a, b)) // b


PLAIN = {
    "add": np.add,
    "sub": np.subtract,
    "div": _quotient,
    "rem": np.fmod,
    "min": np.minimum,
    "max": np.maximum,
    "abs": np.abs,
    "neg": np.negative,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "not": np.invert,
    "cnot": np.logical_not,
    "sad": lambda a, b, c: np.maximum(a, b) - np.minimum(a, b) + c,
}
COMPARISONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
COMPARISONS |= {"lo": operator.lt, "ls": operator.le, "hi": operator.gt, "hs": operator.ge}
LOGIC = {name: PLAIN[name] for name in ("and", "or", "xor")}


@instruction(PLAIN, types=INTEGER)
def plain(frame, op):
    frame.put(op.operands[0], op.type, PLAIN[op.name](*frame.sources(op)))


def _product(frame, op):
    """The chosen part of the product, and its type."""
    a, b = (frame.get(operand, op.type) for operand in op.operands[1:3])
    bits = BITS[op.type]
    if op.has("lo"):
        return a * b, op.type
    if bits == 64:
        return _wrapped(_exact(a) * _exact(b) >> 64).view(a.dtype), op.type
    wide = a.astype(f"{a.dtype.kind}{2 * a.itemsize}") * b
    return (wide, f"{op.type[0]}{2 * bits}") if op.has("wide") else ((wide >> bits).astype(a.dtype), op.type)


@instruction("mul mad", "lo hi wide", INTEGER)
def multiply(frame, op):
    product, name = _product(frame, op)
    frame.put(op.operands[0], name, product + frame.get(op.operands[3], name) if op.name == "mad" else product)


@instruction("add sub mad addc subc madc", "cc lo hi", INTEGER)
def with_carry(frame, op):
    """A subtraction is a + ~b + 1, so its carry means no borrow. nvcc's 128-bit division reads that with addc."""
    bits, subtract = BITS[op.type], "sub" in op.name
    first = _product(frame, op)[0].view(f"u{bits // 8}") if "mad" in op.name else frame.bits(op.operands[1], bits)
    second = frame.bits(op.operands[-1], bits)
    carry = _exact(frame.bits(CARRY, 8)) if op.name.endswith("c") else int(subtract)
    total = _exact(first) + _exact(~second if subtract else second) + carry
    frame.put(op.operands[0], op.type, _wrapped(total))
    if op.has("cc"):
        frame.set_bits(CARRY, total >> bits != 0)


@instruction("shl shr", types=INTEGER)
def shift(frame, op):
    """NumPy agrees with PTX that a shift by the whole width leaves only zeros, or only signs."""
    value = frame.get(op.operands[1], op.type)
    amount = np.minimum(frame.bits(op.operands[2], 32), 64).astype(value.dtype)
    frame.put(op.operands[0], op.type, value << amount if op.name == "shl" else value >> amount)


def _limited(op, amount):
    return amount & 31 if op.has("wrap") else np.minimum(amount, 32)


@instruction("shf", "l r wrap clamp", {"b32"})
def funnel_shift(frame, op):
    low, high, amount = (value.astype(np.uint64) for value in frame.sources(op))
    both, amount = high << 32 | low, _limited(op, amount)
    frame.put(op.operands[0], op.type, both << amount >> 32 if op.has("l") else both >> amount)


def _ones(count):
    return (np.uint64(1) << count) - np.uint64(1)


@instruction("bmsk", "wrap clamp", {"b32"})
def bit_mask(frame, op):
    start, length = (_limited(op, value) for value in frame.sources(op))
    frame.put(op.operands[0], op.type, _ones(length) << start)


@instruction("bfe", types=INTEGER)
def extract_field(frame, op):
    value = frame.get(op.operands[1], op.type)
    start, length = (frame.bits(operand, 8).astype(np.uint64) for operand in op.operands[2:])
    wide = value.astype(f"{value.dtype.kind}8")
    field = (wide >> start.astype(wide.dtype)).view(np.uint64) & _ones(length)
    if op.type[0] == "s":
        negative = wide >> (start + length - 1).astype(np.int64) & 1
        field = np.where((negative == 1) & (length > 0), field | ~_ones(length), field)
    frame.put(op.operands[0], op.type, field)


@instruction("bfi", types=INTEGER)
def insert_field(frame, op):
    field, base = (frame.get(operand, op.type).astype(np.uint64) for operand in op.operands[1:3])
    start, length = (frame.bits(operand, 8) for operand in op.operands[3:])
    mask = _ones(length) << start
    frame.put(op.operands[0], op.type, base & ~mask | field << start & mask)


@instruction("prmt", types={"b32"})
def permute(frame, op):
    low, high, selectors = (value.astype(np.uint64) for value in frame.sources(op))
    result = 0
    for i in range(4):
        selector = selectors >> 4 * i
        byte = (high << 32 | low) >> (selector & 7) * 8 & 0xFF
        result |= np.where(selector & 8, (byte >> 7) * 0xFF, byte) << 8 * i
    frame.put(op.operands[0], op.type, result)


@instruction("lop3", types={"b32"})
def truth_table(frame, op):
    a, b, c, _ = frame.sources(op)
    result = np.zeros_like(a)
    for row in range(8):
        if op.operands[4] >> row & 1:
            result |= (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
    frame.put(op.operands[0], op.type, result)


# Functions of one Python integer and its width.
SCANS = {
    "popc": lambda value, bits: value.bit_count(),
    "clz": lambda value, bits: bits - value.bit_length(),
    "brev": lambda value, bits: int(f"{value:0{bits}b}"[::-1], 2),
    "bfind": lambda value, bits: (max(value, ~value).bit_length() - 1) % 2**32,
}


@instruction(SCANS, "shiftamt", INTEGER)
def scan_bits(frame, op):
    [values], bits = frame.sources(op), BITS[op.type]
    result = np.array([SCANS[op.name](value, bits) for value in values.tolist()], np.uint64)
    frame.set_bits(op.operands[0], np.where(op.has("shiftamt") & (result < bits), bits - 1 - result, result))


def set_predicates(frame, op, holds):
    """Finishes a setp, which may combine its result with a predicate, and may have a second for the opposite."""
    targets = op.operands[0] if isinstance(op.operands[0], tuple) else op.operands[:1]
    results = list(holds) if holds.ndim == 2 else [holds, ~holds]
    if logic := op.choice(LOGIC):
        results = [LOGIC[logic](result, frame.bits(op.operands[3], 1)) for result in results]
    for target, result in zip(targets, results, strict=False):
        frame.set_bits(target, result)


@instruction("setp", " ".join([*COMPARISONS, *LOGIC]), INTEGER)
def compare(frame, op):
    a, b = (frame.get(operand, op.type) for operand in op.operands[1:3])
    set_predicates(frame, op, COMPARISONS[op.modifiers[0]](a, b))
