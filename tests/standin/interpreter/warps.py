"""Instructions in which the lanes of a warp exchange values."""

import numpy as np

from .formats import BITS
from .moves import ATOMICS
from .table import instruction

_LANES = np.arange(32, dtype=np.uint32)


def _by_warp(frame, values):
    """For each active thread, a row with the values of its whole warp. Inactive lanes give 0."""
    table = np.zeros(-(-frame.block.size // 32) * 32, values.dtype)
    table[frame.lanes] = values
    return table.reshape(-1, 32)[frame.lanes >> 5]


def _as_masks(flags):
    return np.packbits(flags, axis=-1, bitorder="little").view(np.uint32)[..., 0]


def _ballot(frame, lanes):
    """For each active thread, the mask of those of `lanes` that are in its warp."""
    flags = np.zeros(-(-frame.block.size // 32) * 32, bool)
    flags[lanes] = True
    return _as_masks(flags.reshape(-1, 32))[frame.lanes >> 5]


def absent_members(frame, masks):
    """Which active threads name in their masks a living lane that is not active."""
    return masks & _ballot(frame, frame.block.alive.nonzero()[0]) & ~_ballot(frame, frame.lanes) != 0


def last_operand(frame, op):
    return frame.bits(op.operands[-1], 32)


def whole_warp(frame, op):
    return frame.bits(-1, 32)


def _members(frame, op):
    return last_operand(frame, op) & _ballot(frame, frame.lanes)


def _put(frame, target, value, flag):
    """Writes a destination such as `d` or `d|p`."""
    for register, values in zip(target if isinstance(target, tuple) else [target], (value, flag), strict=False):
        frame.set_bits(register, values)


# The lane to read from, given the reader's lane, the operand, and the mask that picks its segment of the warp.
SHUFFLES = {
    "up": lambda lane, b, segment: lane - b,
    "down": lambda lane, b, segment: lane + b,
    "bfly": lambda lane, b, segment: lane ^ b,
    "idx": lambda lane, b, segment: lane & segment | b & ~segment,
}


@instruction("shfl", "sync up down bfly idx", {"b32"}, last_operand)
def shuffle(frame, op):
    value, b, c, _ = frame.sources(op)
    lane, segment = frame.lanes & 31, c >> 8 & 31
    source = SHUFFLES[op.choice(SHUFFLES)](lane, b & 31, segment)
    bound = lane & segment | c & 31 & ~segment
    valid = source >= bound if op.has("up") else source <= bound
    result = _by_warp(frame, value)[np.arange(len(lane)), np.where(valid, source, lane)]
    _put(frame, op.operands[0], result, valid)


VOTES = {
    "ballot": lambda yes, members: yes,
    "any": lambda yes, members: yes != 0,
    "all": lambda yes, members: yes == members,
    "uni": lambda yes, members: (yes == 0) | (yes == members),
}


@instruction("vote", "sync ballot any all uni", members=last_operand)
def vote(frame, op):
    members = _members(frame, op)
    yes = _ballot(frame, frame.lanes[frame.bits(op.operands[1], 1)]) & members
    frame.set_bits(op.operands[0], VOTES[op.choice(VOTES)](yes, members))


@instruction("match", "sync any all", members=last_operand)
def match(frame, op):
    value, members = frame.bits(op.operands[1], BITS[op.type]), _members(frame, op)
    same = _as_masks(_by_warp(frame, value) == value[:, None]) & members
    _put(frame, op.operands[0], same if op.has("any") else same * (same == members), same == members)


@instruction("redux", "sync add min max and or xor", {"b32", "u32", "s32"}, last_operand)
def reduce(frame, op):
    value, function = frame.get(op.operands[1], op.type), ATOMICS[op.choice(ATOMICS)]
    taking_part = (_members(frame, op)[:, None] >> _LANES & 1).astype(bool)
    neutral = value[:, None] if op.choice(("min", "max", "and")) else 0
    frame.put(op.operands[0], op.type, function.reduce(np.where(taking_part, _by_warp(frame, value), neutral), axis=1))


@instruction("activemask")
def active_mask(frame, op):
    frame.set_bits(op.operands[0], _ballot(frame, frame.lanes))


@instruction("bar", "warp sync", members=last_operand)
def meet(frame, op):
    """The scheduler has done the waiting."""
