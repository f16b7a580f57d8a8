"""Instructions that move bits: between registers, to and from memory, and atomically."""

import numpy as np

from .fault import Code, Fault
from .formats import BITS, INTEGERS, UNSIGNED, decode, encode
from .memory import WINDOWS, window_of
from .parser import Register, Variable
from .table import instruction

SPACES = "global const shared(::cta)? local param(::entry|::func)?"
# Accesses happen one after another, and there are no caches, so these change nothing.
ORDERING = "weak volatile relaxed acquire release acq_rel sc cta cluster gpu gl sys"
CACHING = r"nc ca cg cs lu cv wb wt L1::\w+ L2::\d+B L2::evict_\w+ L2::cache_hint"


def space_of(op):
    """Return the state space that the instruction names, or None for generic addresses."""
    for modifier in op.modifiers:
        name = modifier.partition("::")[0]  # as in "shared::cta"
        if name in WINDOWS:
            return name
    return None


def _locate(frame, op, address):
    """Return the space that an address operand lies in, and its value for each active thread."""
    space = space_of(op)
    is_variable = isinstance(address.base, Variable)
    if space is None and is_variable:
        space = address.base.space
    if space == "param":
        # Only a kernel's own parameters are in the parameter space. Those of a call are in local memory.
        is_for_callee = is_variable and address.base not in frame.function.params
        if is_for_callee or not frame.is_kernel:
            space = "local"
    return space, frame.addresses(address)


def listed(operand):
    """Return the parts of a vector operand such as {a, b}, or a list of the operand alone."""
    if isinstance(operand, list):
        return operand
    return [operand]


@instruction("mov")
def move(frame, op):
    """Copy bits. Either side may be a list of parts, lowest first, which packs or unpacks them."""
    target, source = op.operands
    bits = BITS[op.type]
    if isinstance(source, list):
        parts = np.stack([frame.bits(part, bits // len(source)) for part in source], axis=1)
        value = parts.view(UNSIGNED[bits])[:, 0]
    else:
        value = frame.bits(source, bits)
    if isinstance(target, list):
        width = bits // len(target)
        for position, part in enumerate(target):
            frame.set_bits(part, (value >> (position * width)).astype(UNSIGNED[width]))
    else:
        frame.set_bits(target, value)


@instruction("selp")
def select(frame, op):
    """Choose between two values by a predicate."""
    target, if_true, if_false, predicate = op.operands
    bits = BITS[op.type]
    frame.set_bits(target, np.where(frame.bits(predicate, 1), frame.bits(if_true, bits), frame.bits(if_false, bits)))


@instruction("slct", types={"s32", "f32"})
def select_by_sign(frame, op):
    """Choose the first of two values if a third is zero or more, and else the second."""
    target, first, second, deciding = op.operands
    bits = BITS[op.types[0]]
    takes_first = frame.get(deciding, op.type) >= 0
    frame.set_bits(target, np.where(takes_first, frame.bits(first, bits), frame.bits(second, bits)))


@instruction("cvta", f"to {SPACES}", {"u64"})
def convert_address(frame, op):
    """Turn an address in a space into a generic one, or with .to, the other way round."""
    [address] = frame.sources(op)
    window = WINDOWS[space_of(op)]
    if op.has("to"):
        frame.set_bits(op.operands[0], address - window)
    else:
        frame.set_bits(op.operands[0], address + window)


@instruction("isspacep", "global shared local")
def is_in_space(frame, op):
    """Test whether a generic address lies in the space that the instruction names."""
    frame.set_bits(op.operands[0], window_of(frame.bits(op.operands[1], 64)) == WINDOWS[space_of(op)])


_DATA = set(BITS) - {"pred"}


@instruction("ld ldu", f"{SPACES} {ORDERING} {CACHING} v[248]", _DATA)
def load(frame, op):
    """Load a register from memory, or a vector of registers from neighbouring elements."""
    targets = listed(op.operands[0])
    dtype = INTEGERS.get(op.type, UNSIGNED[BITS[op.type]])  # a signed type extends its sign into a wider register
    space, addresses = _locate(frame, op, op.operands[1])
    values = frame.memory.load(space, addresses, dtype, len(targets), frame.lanes)
    for target, column in zip(targets, values.T, strict=True):
        frame.set_bits(target, column)


@instruction("st", f"{SPACES} {ORDERING} {CACHING} v[248]", _DATA)
def store(frame, op):
    """Store a value, or a vector of values, in memory."""
    values = np.stack([frame.bits(source, BITS[op.type]) for source in listed(op.operands[1])], axis=1)
    space, addresses = _locate(frame, op, op.operands[0])
    frame.memory.store(space, addresses, values, frame.lanes)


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


@instruction("atom red", f"{SPACES} {ORDERING} L2::cache_hint noftz {' '.join(ATOMICS)}", _DATA)
def atomic(frame, op):
    """Update memory for one thread after another, and give each the value that it found.

    This goes in rounds, each of which serves the first thread that is still waiting at every address.
    """
    if op.name == "atom":
        target, address, *operands = op.operands
    else:
        target = "_"  # red discards the old value
        address, *operands = op.operands
    if op.has("L2::cache_hint"):
        operands.pop()  # the policy
    space, addresses = _locate(frame, op, address)
    dtype = UNSIGNED[BITS[op.type]]
    sources = [frame.get(operand, op.type) for operand in operands]
    update = ATOMICS[op.choice(ATOMICS)]
    old = np.empty(len(addresses), dtype)
    waiting = np.arange(len(addresses))
    while len(waiting):
        _, first_at_address = np.unique(addresses[waiting], return_index=True)
        served = waiting[first_at_address]
        waiting = np.delete(waiting, first_at_address)
        old[served] = frame.memory.load(space, addresses[served], dtype, 1, frame.lanes[served])[:, 0]
        new = update(decode(old[served], op.type), *(source[..., served] for source in sources))
        frame.memory.store(space, addresses[served], encode(new, op.type)[:, None], frame.lanes[served])
    frame.set_bits(target, old)


@instruction("membar fence", ORDERING)
@instruction("cp", "async commit_group wait_group wait_all")
@instruction("prefetch", r"global local L1 L2(::\w+)?")
@instruction("griddepcontrol", "wait launch_dependents")
@instruction("nanosleep")
def nothing(frame, op):
    """Do nothing. Every access and every earlier launch is already complete, so there is nothing to wait for."""


@instruction("createpolicy", r"fractional range global L2::evict_\w+", {"b64"})
def create_policy(frame, op):
    """Make a policy for the caches, which no access reads."""
    frame.set_bits(op.operands[0], 0)


@instruction("cp", f"async shared(::cta)? global {CACHING}")
def copy(frame, op):
    """Copy from global to shared memory, for `cp.async [target], [source], size`. What is not read is zeroed."""
    target, source, size = op.operands[:3]
    counts = _bytes_to_read(frame, op, size)
    if (counts > size).any():
        raise Fault(Code.ILLEGAL_INSTRUCTION, f"it reads more than the {size} bytes that it writes")
    addresses = frame.addresses(source)
    values = np.zeros((len(counts), size), np.uint8)
    for count in set(counts.tolist()) - {0}:
        chosen = counts == count
        lanes = frame.lanes[chosen]
        values[chosen, :count] = frame.memory.load("global", addresses[chosen], np.uint8, count, lanes, align=size)
    frame.memory.store("shared", frame.addresses(target), values, frame.lanes)


def _bytes_to_read(frame, op, size):
    """Return how much each thread's cp.async reads. A fourth operand is that number, or a predicate for "nothing"."""
    operands = op.operands[:-1] if op.has("L2::cache_hint") else op.operands  # without the policy
    if len(operands) == 3:
        return frame.bits(size, 32)
    limit = operands[3]
    if isinstance(limit, Register) and limit.bits == 1:
        return np.where(frame.bits(limit, 1), 0, size)
    return frame.bits(limit, 32)
