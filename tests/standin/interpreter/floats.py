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
    """a + b, made odd in its last place if it is inexact, so that rounding it again cannot go the wrong way."""
    total = a + b
    part = total - a
    error = (a - (total - part)) + (b - part)
    inexact = np.isfinite(total) & (error != 0) & (total.view(np.uint64) & 1 == 0)
    return np.where(inexact, np.nextafter(total, np.copysign(np.inf, error)), total)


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
    """Rounds a fraction or an integer to f64."""
    nearest = float(exact)
    if mode == "rn" or nearest == exact:
        return nearest
    down = mode == "rm" or (mode == "rz" and exact > 0)
    return nearest if (nearest < exact) == down else math.nextafter(nearest, -math.inf if down else math.inf)


def _in_double(name, mode, sources):
    if name not in RATIONAL and mode != "rn":
        raise unknown(f"how to round {name}.f64 by .{mode}")
    result = RATIONAL.get(name, ARITHMETIC[name])(*sources)
    if name == "fma" or mode != "rn":
        for i in np.isfinite([result, *sources]).all(axis=0).nonzero()[0]:
            if exact := RATIONAL[name](*(Fraction(source[i]) for source in sources)):
                result[i] = _double(exact, mode)
    return result


def _finish(frame, op, name, values):
    """Rounds and writes a result as the modifiers say."""
    if op.has("sat"):
        values = np.fmin(np.fmax(values, 0), 1)
    if op.has("relu"):
        values = np.maximum(values, 0)
    if mode := op.choice(("rna", "rz", "rm", "rp"), "rn" if name == "tf32" else None):
        values = rounded(values, name, mode)
    if op.has("ftz") and (op.name != "cvt" or name == "f32"):
        values = flushed(rounded(values, name), name)
    frame.put(op.operands[0], name, values)


def _read(frame, op, operands):
    values = [frame.get(operand, op.type) for operand in operands]
    flush = op.has("ftz") and (op.name != "cvt" or op.type == "f32")
    return [flushed(value, op.type) for value in values] if flush else values


@instruction(ARITHMETIC, f"{ROUNDING} approx full ftz sat relu NaN", FLOAT)
def arithmetic(frame, op):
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


@instruction("setp", " ".join([*COMPARISONS, *UNORDERED, *LOGIC, "ftz"]), FLOAT)
def compare(frame, op):
    test = op.modifiers[0]
    holds = COMPARISONS[UNORDERED.get(test, test)](*_read(frame, op, op.operands[1:3]))
    set_predicates(frame, op, holds ^ (test in UNORDERED))


CLASSES = {"finite": np.isfinite, "infinite": np.isinf, "notanumber": np.isnan, "number": lambda x: x == x}


@instruction("testp", " ".join(CLASSES), FLOAT)
def classify(frame, op):
    frame.set_bits(op.operands[0], CLASSES[op.modifiers[0]](*frame.sources(op)))


def _saturated(values, name):
    """Whole numbers in an integer type, or its limits. NaN gives 0."""
    dtype = INTEGERS[name]
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    return np.where(
        values >= most, dtype.type(most), np.where(values <= least, dtype.type(least), values.astype(dtype))
    )


def _from_integer(values, target, mode):
    if values.itemsize < 8:
        return values.astype(np.float64)
    if target == "f64":
        return np.array([_double(value, mode) for value in values.tolist()])
    return _sum((values >> 32 << 32).astype(np.float64), (values & 0xFFFFFFFF).astype(np.float64))


@instruction("cvt", f"{ROUNDING} r[nzmp]i ftz sat relu")
def convert(frame, op):
    if len(op.types) != 2:
        raise unknown(f"the instruction {op.opcode}")
    target, source = op.types
    sources = _read(frame, op, op.operands[1:])
    values = np.stack(sources[::-1]) if target in PAIRS else sources[0]
    if whole := op.choice(("rni", "rzi", "rmi", "rpi")):
        values = TO_INTEGER[whole[:2]](values)
    if target not in INTEGERS:
        exact = _from_integer(values, target, op.choice(TO_INTEGER)) if source in INTEGERS else values
        return _finish(frame, op, target, exact)
    if source in FLOATS:
        values = _saturated(np.where(np.isnan(values), 0, values), target)
    elif op.has("sat"):
        values = _saturated(values, target)
    frame.put(op.operands[0], target, values)
