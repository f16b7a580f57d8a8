"""Instructions in which the lanes of a warp exchange values."""

import numpy as np

from .formats import BITS
from .frame import WARP_SIZE
from .memory import round_up
from .moves import ATOMICS
from .table import instruction

_LANES = np.arange(WARP_SIZE, dtype=np.uint32)
_LANE_MASK = WARP_SIZE - 1  # the five bits that number a lane
_ALL_LANES = 0xFFFFFFFF


def _by_warp(frame, values):
    """Return, for each active thread, a row with the values of its whole warp. Inactive lanes give 0."""
    table = np.zeros(round_up(frame.block.size, WARP_SIZE), values.dtype)
    table[frame.lanes] = values
    return table.reshape(-1, WARP_SIZE)[frame.lanes // WARP_SIZE]


def _as_masks(flags):
    """Pack each row of 32 booleans into one integer, with lane 0 in the lowest bit."""
    return np.packbits(flags, axis=-1, bitorder="little").view(np.uint32)[..., 0]


def _ballot(frame, lanes):
    """Return, for each active thread, the mask of those of `lanes` that are in its warp."""
    flags = np.zeros(round_up(frame.block.size, WARP_SIZE), bool)
    flags[lanes] = True
    return _as_masks(flags.reshape(-1, WARP_SIZE))[frame.lanes // WARP_SIZE]


def absent_members(frame, masks):
    """Return which active threads must wait: those whose masks name a living lane that is not active."""
    living = _ballot(frame, frame.block.alive.nonzero()[0])
    active = _ballot(frame, frame.lanes)
    return (masks & living & ~active) != 0


def last_operand(frame, op):
    """Return the mask of lanes that an instruction waits for, where its last operand gives that."""
    return frame.bits(op.operands[-1], 32)


def whole_warp(frame, op):
    """Return the mask of all lanes, for an instruction that waits for its whole warp."""
    return frame.bits(_ALL_LANES, 32)


def _members(frame, op):
    """Return the mask of the lanes that take part: those that the last operand names, and that are active."""
    return last_operand(frame, op) & _ballot(frame, frame.lanes)


def _put(frame, target, value, flag):
    """Write `value` to a destination `d`, or `value` and `flag` to a destination `d|p`."""
    if isinstance(target, tuple):
        frame.set_bits(target[0], value)
        frame.set_bits(target[1], flag)
    else:
        frame.set_bits(target, value)


# The lane to read from, given the reader's lane, the operand, and the mask that picks its segment of the warp.
SHUFFLES = {
    "up": lambda lane, b, segment: lane - b,
    "down": lambda lane, b, segment: lane + b,
    "bfly": lambda lane, b, segment: lane ^ b,
    "idx": lambda lane, b, segment: (lane & segment) | (b & ~segment),
}


@instruction("shfl", "sync up down bfly idx", {"b32"}, last_operand)
def shuffle(frame, op):
    """Give each lane the value of another. A lane whose source lies outside its segment keeps its own."""
    value, lane_operand, control, _ = frame.sources(op)
    lane = frame.lanes & _LANE_MASK
    # The control operand has the furthest lane of a segment in its first byte, and the segment's mask in its second.
    clamp = control & _LANE_MASK
    segment = (control >> 8) & _LANE_MASK
    bound = (lane & segment) | (clamp & ~segment)
    source = SHUFFLES[op.choice(SHUFFLES)](lane, lane_operand & _LANE_MASK, segment)
    valid = source >= bound if op.has("up") else source <= bound
    result = _by_warp(frame, value)[np.arange(len(lane)), np.where(valid, source, lane)]
    _put(frame, op.operands[0], result, valid)


# The result, given the masks of the lanes that voted yes and of all that voted.
VOTES = {
    "ballot": lambda yes, members: yes,
    "any": lambda yes, members: yes != 0,
    "all": lambda yes, members: yes == members,
    "uni": lambda yes, members: (yes == 0) | (yes == members),
}


@instruction("vote", "sync ballot any all uni", members=last_operand)
def vote(frame, op):
    """Combine a predicate over the members of the warp."""
    members = _members(frame, op)
    yes = _ballot(frame, frame.lanes[frame.bits(op.operands[1], 1)]) & members
    frame.set_bits(op.operands[0], VOTES[op.choice(VOTES)](yes, members))


@instruction("match", "sync any all", members=last_operand)
def match(frame, op):
    """Give each lane the mask of the members with its value. With .all, that is 0 unless they all have it."""
    value = frame.bits(op.operands[1], BITS[op.type])
    members = _members(frame, op)
    same = _as_masks(_by_warp(frame, value) == value[:, None]) & members
    all_same = same == members
    if not op.has("any"):
        same = np.where(all_same, same, 0)
    _put(frame, op.operands[0], same, all_same)


@instruction("redux", "sync add min max and or xor", {"b32", "u32", "s32"}, last_operand)
def reduce(frame, op):
    """Give each lane the reduction of the members' values."""
    value = frame.get(op.operands[1], op.type)
    function = ATOMICS[op.choice(ATOMICS)]
    taking_part = ((_members(frame, op)[:, None] >> _LANES) & 1).astype(bool)
    # The other lanes count as something that changes nothing: the thread's own value again, or zero.
    neutral = value[:, None] if op.choice(("min", "max", "and")) else 0
    operands = np.where(taking_part, _by_warp(frame, value), neutral)
    frame.put(op.operands[0], op.type, function.reduce(operands, axis=1))


@instruction("activemask")
def active_mask(frame, op):
    """Give each lane the mask of the active lanes of its warp."""
    frame.set_bits(op.operands[0], _ballot(frame, frame.lanes))
