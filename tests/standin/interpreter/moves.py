"""Instructions that move bits: between registers, to and from memory, and atomically."""

import numpy as np

from .fault import Code, Fault
from .formats import BITS, INTEGERS, UNSIGNED, decode, encode
from .memory import WINDOWS
from .parser import Variable
from .table import instruction

SPACES = "global const shared(::cta)? local param(::entry|::func)?"
# Accesses happen one after another, and there are no caches, so these change nothing.
ORDERING = "weak volatile relaxed acquire release acq_rel sc cta cluster gpu gl sys"
CACHING = r"nc ca cg cs lu cv wb wt L1::\w+ L2::\d+B L2::evict_\w+"


def space_of(op):
    """The state space that the instruction names, or None for generic addresses."""
    return next((name for word in op.modifiers if (name := word.partition("::")[0]) in WINDOWS), None)


def _locate(frame, op, address):
    """The space and the addresses. Only a kernel's own parameters are in the parameter space; see `Frame`."""
    space, named = space_of(op), isinstance(address.base, Variable)
    if space is None and named:
        space = address.base.space
    if space == "param" and (not frame.is_kernel or (named and address.base not in frame.function.params)):
        space = "local"
    return space, frame.addresses(address)


def listed(operand):
    return operand if isinstance(operand, list) else [operand]


@instruction("mov")
def move(frame, op):
    """Either side may be a list of parts, lowest first."""
    (target, source), bits = op.operands, BITS[op.type]
    if isinstance(source, list):
        parts = np.stack([frame.bits(part, bits // len(source)) for part in source], axis=1)
        value = parts.view(UNSIGNED[bits])[:, 0]
    else:
        value = frame.bits(source, bits)
    if not isinstance(target, list):
        return frame.set_bits(target, value)
    for i, part in enumerate(target):
        width = bits // len(target)
        frame.set_bits(part, (value >> i * width).astype(UNSIGNED[width]))


@instruction("selp")
def select(frame, op):
    a, b = (frame.bits(operand, BITS[op.type]) for operand in op.operands[1:3])
    frame.set_bits(op.operands[0], np.where(frame.bits(op.operands[3], 1), a, b))


@instruction("cvta", f"to {SPACES}", {"u64"})
def convert_address(frame, op):
    [address], window = frame.sources(op), WINDOWS[space_of(op)]
    frame.set_bits(op.operands[0], address - window if op.has("to") else address + window)


@instruction("isspacep", "global shared local")
def is_in_space(frame, op):
    frame.set_bits(op.operands[0], frame.bits(op.operands[1], 64) >> 56 << 56 == WINDOWS[space_of(op)])


_DATA = set(BITS) - {"pred"}


@instruction("ld ldu", f"{SPACES} {ORDERING} {CACHING} v[248]", _DATA)
def load(frame, op):
    targets, dtype = listed(op.operands[0]), INTEGERS.get(op.type, UNSIGNED[BITS[op.type]])
    values = frame.memory.load(*_locate(frame, op, op.operands[1]), dtype, len(targets), frame.lanes)
    for target, column in zip(targets, values.T, strict=True):
        frame.set_bits(target, column)


@instruction("st", f"{SPACES} {ORDERING} {CACHING} v[248]", _DATA)
def store(frame, op):
    values = np.stack([frame.bits(source, BITS[op.type]) for source in listed(op.operands[1])], axis=1)
    frame.memory.store(*_locate(frame, op, op.operands[0]), values, frame.lanes)


# The new value, from the old one and the operands.
ATOMICS = {
    "add": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "inc": lambda old, limit: np.where(old >= limit, 0, old + 1),
    "dec": lambda old, limit: np.where((old == 0) | (old > limit), limit, old - 1),
    "exch": lambda old, new: new,
    "cas": lambda old, expected, new: np.where(old == expected, new, old),
}


@instruction("atom red", f"{SPACES} {ORDERING} noftz {' '.join(ATOMICS)}", _DATA)
def atomic(frame, op):
    """Goes in rounds, each of which serves the first thread that is left at every address."""
    target, address, *operands = op.operands if op.name == "atom" else ["_", *op.operands]
    (space, addresses), dtype = _locate(frame, op, address), UNSIGNED[BITS[op.type]]
    operands, change = [frame.get(operand, op.type) for operand in operands], ATOMICS[op.choice(ATOMICS)]
    old, left = np.empty(len(addresses), dtype), np.arange(len(addresses))
    while len(left):
        first = np.unique(addresses[left], return_index=True)[1]
        now, left = left[first], np.delete(left, first)
        old[now] = frame.memory.load(space, addresses[now], dtype, 1, frame.lanes[now])[:, 0]
        new = change(decode(old[now], op.type), *(operand[..., now] for operand in operands))
        frame.memory.store(space, addresses[now], encode(new, op.type)[:, None], frame.lanes[now])
    frame.set_bits(target, old)


@instruction("membar fence", ORDERING)
@instruction("cp", "async commit_group wait_group wait_all")
@instruction("prefetch", r"global local L1 L2(::\w+)?")
@instruction("griddepcontrol", "wait launch_dependents")
@instruction("nanosleep")
def nothing(frame, op):
    """There is nothing to wait for, since every access and every earlier launch is already complete."""


@instruction("cp", f"async shared(::cta)? global {CACHING}")
def copy(frame, op):
    """cp.async [to], [from], size, and perhaps how many bytes to read, or whether to read none. The rest is zeroed."""
    to, source, size, *limit = op.operands
    counts = frame.bits(limit[0] if limit else size, 32)
    if limit and getattr(limit[0], "bits", None) == 1:
        counts = np.where(counts, 0, size)
    if (counts > size).any():
        raise Fault(Code.ILLEGAL_INSTRUCTION, f"it reads more than the {size} bytes that it writes")
    values, addresses = np.zeros((len(counts), size), np.uint8), frame.addresses(source)
    for count in set(counts.tolist()) - {0}:
        now = counts == count
        values[now, :count] = frame.memory.load("global", addresses[now], np.uint8, count, frame.lanes[now], size)
    frame.memory.store("shared", frame.addresses(to), values, frame.lanes)
