"""Instructions on integers, bits and predicates."""

import itertools
import operator

import numpy as np

from .formats import BITS, PAIRS
from .parser import Register
from .table import INTEGER, instruction

CARRY = Register(1)  # the carry flag, which each frame keeps as one more register
_LOW_64_BITS = 2**64 - 1


def _exact(values):
    """Return the values as Python's integers, which do not overflow."""
    return values.astype(object)


def _wrapped(values):
    """Return the low 64 bits of Python's integers, as an array of uint64."""
    return (values & _LOW_64_BITS).astype(np.uint64)


def _quotient(a, b):
    """Divide as C does, towards zero. NumPy's own division rounds down."""
    return (a - np.fmod(a, b)) // b


# The instructions that are one function of their operands.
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
COMPARISONS |= {"lo": operator.lt, "ls": operator.le, "hi": operator.gt, "hs": operator.ge}  # for unsigned types
LOGIC = {name: PLAIN[name] for name in ("and", "or", "xor")}


@instruction(PLAIN, types=INTEGER)
def plain(frame, op):
    """Apply the instruction's function from `PLAIN`."""
    frame.put(op.operands[0], op.type, PLAIN[op.name](*frame.sources(op)))


def _product(frame, op):
    """Return the part of the product that .lo, .hi or .wide chooses, and its type."""
    a = frame.get(op.operands[1], op.type)
    b = frame.get(op.operands[2], op.type)
    bits = BITS[op.type]
    if op.has("lo"):
        return a * b, op.type
    if bits == 64:  # NumPy has no wider type, and PTX no .wide for this one
        high = (_exact(a) * _exact(b)) >> 64
        return _wrapped(high).view(a.dtype), op.type
    wide = a.astype(f"{a.dtype.kind}{2 * a.itemsize}") * b
    if op.has("wide"):
        return wide, f"{op.type[0]}{2 * bits}"
    return (wide >> bits).astype(a.dtype), op.type


@instruction("mul mad", "lo hi wide", INTEGER)
def multiply(frame, op):
    """Multiply two operands, and for mad add a third."""
    result, type_name = _product(frame, op)
    if op.name == "mad":
        result = result + frame.get(op.operands[3], type_name)
    frame.put(op.operands[0], type_name, result)


@instruction("add sub mad addc subc madc", "cc lo hi", INTEGER)
def with_carry(frame, op):
    """Add, taking the carry flag in if the name ends in "c", and setting it with .cc.

    A subtraction is a + ~b + 1, so its carry means no borrow. nvcc's 128-bit division reads that with addc.
    """
    bits = BITS[op.type]
    if op.name in ("mad", "madc"):
        product, _ = _product(frame, op)
        first = product.view(f"u{bits // 8}")
    else:
        first = frame.bits(op.operands[1], bits)
    second = frame.bits(op.operands[-1], bits)
    carry = 0
    if op.name in ("sub", "subc"):
        second = ~second
        carry = 1
    if op.name.endswith("c"):
        carry = _exact(frame.bits(CARRY, 8))
    total = _exact(first) + _exact(second) + carry
    frame.put(op.operands[0], op.type, _wrapped(total))
    if op.has("cc"):
        frame.set_bits(CARRY, (total >> bits) != 0)


@instruction("shl shr", types=INTEGER)
def shift(frame, op):
    """Shift left or right. NumPy agrees with PTX that a shift by the whole width leaves only zeros, or only signs."""
    value = frame.get(op.operands[1], op.type)
    amount = np.minimum(frame.bits(op.operands[2], 32), 64).astype(value.dtype)
    if op.name == "shl":
        frame.put(op.operands[0], op.type, value << amount)
    else:
        frame.put(op.operands[0], op.type, value >> amount)


def _limited(op, amount):
    """Return a number of bits as .wrap or .clamp limits it."""
    if op.has("wrap"):
        return amount % 32
    return np.minimum(amount, 32)


@instruction("shf", "l r wrap clamp", {"b32"})
def funnel_shift(frame, op):
    """Shift two registers as one of 64 bits. Keep the upper half of a left shift, and the lower half of a right one."""
    low, high, amount = (value.astype(np.uint64) for value in frame.sources(op))
    both = (high << 32) | low
    amount = _limited(op, amount)
    if op.has("l"):
        frame.put(op.operands[0], op.type, (both << amount) >> 32)
    else:
        frame.put(op.operands[0], op.type, both >> amount)


def _ones(count):
    """Return masks with the lowest `count` bits set."""
    return (np.uint64(1) << count) - np.uint64(1)


@instruction("bmsk", "wrap clamp", {"b32"})
def bit_mask(frame, op):
    """Make a mask from the position of its lowest bit and its length."""
    start, length = (_limited(op, value) for value in frame.sources(op))
    frame.put(op.operands[0], op.type, _ones(length) << start)


@instruction("bfe", types=INTEGER)
def extract_field(frame, op):
    """Take `length` bits from the position `start`. For a signed type, the field's last bit is its sign."""
    value = frame.get(op.operands[1], op.type)
    start, length = (frame.bits(operand, 8).astype(np.uint64) for operand in op.operands[2:])
    wide = value.astype(f"{value.dtype.kind}8")
    field = (wide >> start.astype(wide.dtype)).view(np.uint64) & _ones(length)
    if op.type.startswith("s"):
        last = (start + length - 1).astype(np.int64)
        sign = (wide >> last) & 1
        field = np.where((sign == 1) & (length > 0), field | ~_ones(length), field)
    frame.put(op.operands[0], op.type, field)


@instruction("bfi", types=INTEGER)
def insert_field(frame, op):
    """Replace `length` bits of `base`, from the position `start`, with the lowest bits of `field`."""
    field, base = (frame.get(operand, op.type).astype(np.uint64) for operand in op.operands[1:3])
    start, length = (frame.bits(operand, 8) for operand in op.operands[3:])
    mask = _ones(length) << start
    frame.put(op.operands[0], op.type, (base & ~mask) | ((field << start) & mask))


@instruction("prmt", types={"b32"})
def permute(frame, op):
    """Pick four of the eight bytes of two operands.

    The third operand has four bits for each: three for the byte's index, and one to fill it with its sign instead.
    """
    low, high, selectors = (value.astype(np.uint64) for value in frame.sources(op))
    both = (high << 32) | low
    result = 0
    for position in range(4):
        selector = selectors >> (4 * position)
        index = selector & 0b0111
        wants_sign = selector & 0b1000
        byte = (both >> (8 * index)) & 0xFF
        sign = (byte >> 7) * 0xFF
        result |= np.where(wants_sign, sign, byte) << (8 * position)
    frame.put(op.operands[0], op.type, result)


@instruction("lop3", types={"b32"})
def truth_table(frame, op):
    """Apply any bitwise function of three operands. The fourth has a bit for each row of its truth table."""
    a, b, c, _ = frame.sources(op)
    table = op.operands[4]
    result = np.zeros_like(a)
    rows = itertools.product((~a, a), (~b, b), (~c, c))
    for row, (a_matches, b_matches, c_matches) in enumerate(rows):
        if table & (1 << row):
            result |= a_matches & b_matches & c_matches
    frame.put(op.operands[0], op.type, result)


# Functions of one Python integer and its width.
SCANS = {
    "popc": lambda value, bits: value.bit_count(),
    "clz": lambda value, bits: bits - value.bit_length(),
    "brev": lambda value, bits: int(f"{value:0{bits}b}"[::-1], 2),
    # The position of the highest bit that differs from the sign, or 0xFFFFFFFF if there is none.
    "bfind": lambda value, bits: (max(value, ~value).bit_length() - 1) % 2**32,
}


@instruction(SCANS, "shiftamt", INTEGER)
def scan_bits(frame, op):
    """Count, find or reverse bits. With .shiftamt, a position that was found is counted from the top."""
    [values] = frame.sources(op)
    bits = BITS[op.type]
    result = np.array([SCANS[op.name](value, bits) for value in values.tolist()], np.uint64)
    if op.has("shiftamt"):
        result = np.where(result < bits, bits - 1 - result, result)
    frame.set_bits(op.operands[0], result)


def _set_register(frame, op, results):
    """Write a set's result, in which truth is 1.0 or else all ones. Each of a packed pair's results gets a half."""
    type_name = op.types[0]
    if type_name not in INTEGER:
        frame.put(op.operands[0], type_name, np.array(results if op.type in PAIRS else results[0], np.float64))
    elif op.type in PAIRS:
        frame.set_bits(op.operands[0], results[0] * 0xFFFF + results[1] * 0xFFFF0000)
    else:
        frame.set_bits(op.operands[0], results[0] * (2 ** BITS[type_name] - 1))


def set_predicates(frame, op, holds):
    """Finish a setp or a set: combine its result with a predicate if it has one, and write the destination.

    A setp's is `p` or `p|q`, where `q` gets the opposite of `p`. For a packed pair, `holds` has two rows, and each
    destination gets one.
    """
    results = list(holds) if holds.ndim == 2 else [holds, ~holds]
    logic = op.choice(LOGIC)
    if logic:
        predicate = frame.bits(op.operands[3], 1)
        results = [LOGIC[logic](result, predicate) for result in results]
    target = op.operands[0]
    if op.name == "set":
        _set_register(frame, op, results)
    elif isinstance(target, tuple):
        frame.set_bits(target[0], results[0])
        frame.set_bits(target[1], results[1])
    else:
        frame.set_bits(target, results[0])


@instruction("setp set", " ".join([*COMPARISONS, *LOGIC]), INTEGER)
def compare(frame, op):
    """Compare two integers, and set predicates."""
    a, b = (frame.get(operand, op.type) for operand in op.operands[1:3])
    set_predicates(frame, op, COMPARISONS[op.modifiers[0]](a, b))
