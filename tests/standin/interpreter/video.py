"""The scalar video instructions, which work on bytes, halves or the whole of registers, without overflow."""

import numpy as np

from .parser import Part
from .table import instruction

_WORDS = {"u32", "s32"}
FIRST_STEPS = {
    "vadd": np.add,
    "vsub": np.subtract,
    "vabsdiff": lambda a, b: abs(a - b),
    "vmin": np.minimum,
    "vmax": np.maximum,
}
SECOND_STEPS = {"add": np.add, "min": np.minimum, "max": np.maximum}
_SCALES = {"shr7": 7, "shr15": 15}


def _as_part(operand):
    """Return an operand as a part, which is all of it unless it names one."""
    if isinstance(operand, Part):
        return operand
    return Part(operand, start=0, bits=32)


def _read(frame, operand, signed):
    """Return an operand's values as Python's integers."""
    part = _as_part(operand)
    values = (frame.bits(part.whole, 32).astype(object) >> part.start) % 2**part.bits
    if signed:
        return np.where(values >= 2 ** (part.bits - 1), values - 2**part.bits, values)
    return values


def _saturated(values, bits, signed):
    if signed:
        return np.clip(values, -(2 ** (bits - 1)), 2 ** (bits - 1) - 1)
    return np.clip(values, 0, 2**bits - 1)


@instruction(FIRST_STEPS, "sat add min max", _WORDS)
def combine(frame, op):
    """Combine two operands. A third takes part in a second step, or gives the bits around a destination's part."""
    signed, a_signed, b_signed = (name == "s32" for name in op.types)
    target = _as_part(op.operands[0])
    result = FIRST_STEPS[op.name](_read(frame, op.operands[1], a_signed), _read(frame, op.operands[2], b_signed))
    if op.has("sat"):
        result = _saturated(result, target.bits, signed)
    second_step = op.choice(SECOND_STEPS)
    if second_step:
        result = SECOND_STEPS[second_step](result, _read(frame, op.operands[3], signed))
    elif target.bits < 32:
        mask = (2**target.bits - 1) << target.start
        result = ((result << target.start) & mask) | (_read(frame, op.operands[3], signed) & ~mask)
    frame.set_bits(target.whole, result % 2**32)


@instruction("vmad", "po sat shr7 shr15", _WORDS)
def multiply_add(frame, op):
    """Compute a b + c, and one more with .po. The result is signed if either factor is."""
    _, a_signed, b_signed = (name == "s32" for name in op.types)
    signed = a_signed or b_signed
    target, a, b, c = op.operands
    result = _read(frame, a, a_signed) * _read(frame, b, b_signed) + _read(frame, c, signed)
    if op.has("po"):
        result += 1
    result >>= _SCALES.get(op.choice(_SCALES), 0)
    if op.has("sat"):
        result = _saturated(result, 32, signed)
    frame.set_bits(target, result % 2**32)
