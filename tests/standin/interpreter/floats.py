"""Floating-point instructions, and conversions. Narrow formats are computed in float64, and rounded once."""

import math
import operator
from fractions import Fraction

import numpy as np

from .fault import unknown
from .formats import FLOATS, INTEGERS, PAIRS, TO_INTEGER, flushed, rounded
from .integers import LOGIC, set_predicates
from .table import FLOAT, instruction

ROUNDING = "rn rna rz rm rp"


def _sum(a, b):
    """Return a + b, made odd in its last place if it is inexact, so that rounding it again cannot go the wrong way."""
    total = a + b
    # Knuth's two-sum gives exactly what the addition lost.
    b_in_total = total - a
    a_in_total = total - b_in_total
    error = (a - a_in_total) + (b - b_in_total)
    is_even = (total.view(np.uint64) & 1) == 0
    must_move = np.isfinite(total) & (error != 0) & is_even
    return np.where(must_move, np.nextafter(total, np.copysign(np.inf, error)), total)


ARITHMETIC = {
    "add": _sum,
    "sub": lambda a, b: _sum(a, -b),
    "mul": np.multiply,
    "fma": lambda a, b, c: _sum(a * b, c),
    "div": np.divide,
    "rcp": np.reciprocal,
    "sqrt": np.sqrt,
    "rsqrt": lambda a: 1 / np.sqrt(a),
    "ex2": np.exp2,
    "lg2": np.log2,
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
    "abs": np.abs,
    "neg": np.negative,
    "min": np.fmin,
    "max": np.fmax,
    "copysign": lambda a, b: np.copysign(b, a),
}
# With f64 there are no bits to spare. These serve for arrays, and for fractions where NumPy would round otherwise.
RATIONAL = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "fma": lambda a, b, c: a * b + c,
    "div": operator.truediv,
    "rcp": lambda a: 1 / a,
}


def _double(exact, mode):
    """Round a fraction or an integer to f64."""
    nearest = float(exact)
    if mode == "rn" or nearest == exact:
        return nearest
    rounds_down = mode == "rm" or (mode == "rz" and exact > 0)
    if rounds_down and nearest > exact:
        return math.nextafter(nearest, -math.inf)
    if not rounds_down and nearest < exact:
        return math.nextafter(nearest, math.inf)
    return nearest


def _in_double(name, mode, sources):
    """Compute the instruction `name` in f64, rounded by `mode`."""
    if name not in RATIONAL and mode != "rn":
        raise unknown(f"how to round {name}.f64 by .{mode}")
    result = RATIONAL.get(name, ARITHMETIC[name])(*sources)
    if name != "fma" and mode == "rn":
        return result
    # NumPy rounds only to nearest, and rounds an fma twice, so compute the finite results again with fractions.
    [finite] = np.isfinite([result, *sources]).all(axis=0).nonzero()
    for thread in finite:
        exact = RATIONAL[name](*(Fraction(source[thread]) for source in sources))
        if exact != 0:  # a fraction has no negative zero, so NumPy's zero stays
            result[thread] = _double(exact, mode)
    return result


def _finish(frame, op, name, values):
    """Clamp, round and flush a result of the type `name` as the modifiers say, and write it."""
    if op.has("sat"):
        values = np.fmin(np.fmax(values, 0), 1)
    if op.has("relu"):
        values = np.maximum(values, 0)
    # Writing a register rounds to nearest, except for tf32, which is written as an f32.
    mode = op.choice(("rna", "rz", "rm", "rp"))
    if mode or name == "tf32":
        values = rounded(values, name, mode or "rn")
    if op.has("ftz") and _ftz_applies(op, name):
        values = flushed(rounded(values, name), name)
    frame.put(op.operands[0], name, values)


def _read(frame, op, operands):
    """Return the operands as the instruction's type, flushed if it has .ftz."""
    values = [frame.get(operand, op.type) for operand in operands]
    if op.has("ftz") and _ftz_applies(op, op.type):
        return [flushed(value, op.type) for value in values]
    return values


def _ftz_applies(op, name):
    """Return whether .ftz flushes values of the type `name`. In a conversion, it does so only for f32."""
    return op.name != "cvt" or name == "f32"


@instruction(ARITHMETIC, f"{ROUNDING} approx full ftz sat relu NaN", FLOAT)
def arithmetic(frame, op):
    """Apply the instruction's function from `ARITHMETIC`. With .NaN, any operand that is NaN makes the result so."""
    sources = _read(frame, op, op.operands[1:])
    if op.type == "f64":
        result = _in_double(op.name, op.choice(TO_INTEGER, "rn"), sources)
    else:
        result = ARITHMETIC[op.name](*sources)
    if op.has("NaN"):
        result = np.where(np.isnan(sources).any(axis=0), np.nan, result)
    _finish(frame, op, op.type, result)


COMPARISONS = {
    "eq": operator.eq,
    "ne": lambda a, b: (a < b) | (a > b),
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
    "num": lambda a, b: (a == a) & (b == b),
}
# Each of these holds for NaN too, so it is the opposite of one above.
UNORDERED = {"equ": "ne", "neu": "eq", "ltu": "ge", "leu": "gt", "gtu": "le", "geu": "lt", "nan": "num"}


@instruction("setp set", " ".join([*COMPARISONS, *UNORDERED, *LOGIC, "ftz"]), FLOAT)
def compare(frame, op):
    """Compare two floating-point values, and set predicates."""
    test = op.modifiers[0]
    a, b = _read(frame, op, op.operands[1:3])
    if test in UNORDERED:
        set_predicates(frame, op, ~COMPARISONS[UNORDERED[test]](a, b))
    else:
        set_predicates(frame, op, COMPARISONS[test](a, b))


CLASSES = {"finite": np.isfinite, "infinite": np.isinf, "notanumber": np.isnan, "number": lambda x: x == x}


@instruction("testp", " ".join(CLASSES), FLOAT)
def classify(frame, op):
    """Test whether a value is of a class, such as finite."""
    frame.set_bits(op.operands[0], CLASSES[op.modifiers[0]](*frame.sources(op)))


def _saturated(values, name):
    """Return whole numbers in the integer type `name`, with its limits for those that lie beyond them."""
    dtype = INTEGERS[name]
    limits = np.iinfo(dtype)
    # np.clip would not do: float64 cannot hold the limits of a 64-bit type exactly.
    result = np.where(values <= limits.min, dtype.type(limits.min), values.astype(dtype))
    return np.where(values >= limits.max, dtype.type(limits.max), result)


def _from_integer(values, target, mode):
    """Return integers as float64, in such a way that they round correctly to the type `target`."""
    if values.itemsize < 8:
        return values.astype(np.float64)  # which is exact
    if target == "f64":
        return np.array([_double(value, mode) for value in values.tolist()])
    # Each half is exact in float64, and `_sum` leaves the rounding to come.
    low = values & 0xFFFFFFFF
    high = values - low
    return _sum(high.astype(np.float64), low.astype(np.float64))


@instruction("cvt", f"{ROUNDING} r[nzmp]i ftz sat relu")
def convert(frame, op):
    """Convert between any two types. A packed pair is made from two operands, of which the first is its upper half."""
    if len(op.types) != 2:
        raise unknown(f"the instruction {op.opcode}")
    target, source = op.types
    sources = _read(frame, op, op.operands[1:])
    values = np.stack(sources[::-1]) if target in PAIRS else sources[0]
    to_whole_number = op.choice(("rni", "rzi", "rmi", "rpi"))
    if to_whole_number:
        values = TO_INTEGER[to_whole_number.removesuffix("i")](values)

    if target not in INTEGERS:
        if source in INTEGERS:
            values = _from_integer(values, target, op.choice(TO_INTEGER))
        _finish(frame, op, target, values)
        return

    if source in FLOATS:
        values = _saturated(np.where(np.isnan(values), 0, values), target)
    elif op.has("sat"):
        values = _saturated(values, target)
    frame.put(op.operands[0], target, values)
