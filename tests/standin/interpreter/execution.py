"""Launches, calls, and the order in which threads run.

Threads at the same instruction form a group. The group that is furthest behind runs first, which brings threads
together again after a branch. A group stops at a barrier, and at a warp's instruction whose other lanes are elsewhere.
"""

import itertools
from collections import defaultdict

import numpy as np

from .fault import Code, Fault, unknown
from .frame import Block, Frame
from .memory import Allocations, Arena
from .parser import Register, parse
from .table import instruction, look_up
from .warps import absent_members

MAX_STEPS = 2_000_000  # for one block, so that an endless loop fails a test rather than hanging it
BARRIER_REDUCTIONS = {"popc": np.count_nonzero, "and": np.all, "or": np.any}

# These move threads, so the scheduler carries them out itself.
instruction("bra ret exit", "uni")(None)
instruction("bar barrier", "cta sync arrive aligned red popc and or")(None)


def run(launch, ptx, symbols, allocations):
    """Runs a `standin.Launch`, given its module's text and addresses, and the (start, size) of each allocation."""
    functions, allocations, params = parse(ptx), Allocations(allocations), Arena("param")
    kernel, addresses = functions[launch.symbol], {}
    for variable, value in zip(kernel.params, launch.args, strict=True):
        start = addresses[variable] = params.add(len(value), variable.align)
        params.data[0, start : start + len(value)] = np.frombuffer(value, np.uint8)
    for z, y, x in itertools.product(*map(range, reversed(launch.grid))):
        block = Block(launch, (x, y, z), functions, symbols, allocations, params)
        try:
            with np.errstate(all="ignore"):
                Scheduler(Frame(block, kernel, addresses, is_kernel=True), np.arange(block.size)).run()
        except Fault as fault:
            thread = tuple(int(block.special[f"%tid.{axis}"][fault.lane or 0]) for axis in "xyz")
            where = f"{launch.symbol}, block {x, y, z}, thread {thread}"
            raise Fault(fault.code, f"{where}: `{fault.instruction}`: {fault}") from None


def _join(groups, index, lanes):
    if len(lanes):
        groups[index] = np.sort(np.concatenate([groups[index], lanes])) if index in groups else lanes


class Scheduler:
    """Runs one call of a function to its end. A barrier in a device function holds only the threads in that call."""

    def __init__(self, frame, lanes):
        self._frame, self._code = frame, frame.function.code
        self._ready = {0: lanes}  # the groups, by the index of their next instruction
        self._stalled = {}  # likewise, those that wait for other lanes of their warps
        self._barriers = defaultdict(list)  # for each barrier's number, the (index, lanes) that have come to it
        self._running = len(lanes)

    def run(self):
        while self._running:
            if self._ready:
                self._run_group(min(self._ready))
            elif self._stalled:
                # The lanes that they wait for have exited, or wait at another instruction, as __syncwarp allows.
                self._run_group(min(self._stalled), wait=False)
            else:
                self._release_barrier()

    def _run_group(self, index, wait=True):
        """Runs until the group branches, stops, or meets another."""
        frame, ready, stalled = self._frame, self._ready, self._stalled
        if index in stalled:
            _join(ready, index, stalled.pop(index))
        group = ready.pop(index)
        while True:
            op = self._code[index]
            frame.activate(group)
            try:
                group = self._step(op, index, group, wait)
            except Fault as fault:
                fault.instruction = fault.instruction or op.text
                fault.lane = frame.lanes[0] if fault.lane is None else fault.lane
                raise
            index, wait = index + 1, True
            if not op.definition.run or not len(group) or index in ready or index in stalled:
                return _join(ready, index, group)

    def _step(self, op, index, group, wait):
        """Returns the threads that go on to the next instruction."""
        frame = self._frame
        definition = op.definition = op.definition or look_up(op)
        frame.block.steps += 1
        if frame.block.steps > MAX_STEPS:
            raise Fault(Code.LAUNCH_TIMEOUT, f"the block is still running after {MAX_STEPS} instructions")
        if definition.members and wait and len(group) < self._running:
            early = absent_members(frame, definition.members(frame, op))
            _join(self._stalled, index, group[early])
            frame.activate(group := group[~early])
        skipping = group[:0]
        if op.guard:
            enabled = frame.bits(op.guard, 1)
            skipping = group[~enabled]
            frame.activate(group[enabled])
        if not len(frame.lanes):
            return group
        if definition.run:
            definition.run(frame, op)
            return group
        return group if self._divert(op, index) else skipping

    def _divert(self, op, index):
        """Takes the active threads to a label, a barrier or the end. Returns whether they go straight on instead."""
        frame, lanes = self._frame, self._frame.lanes
        if op.name == "bra":
            _join(self._ready, op.operands[0].index, lanes)
        elif op.name in ("ret", "exit"):
            self._running -= len(lanes)
            frame.block.alive[lanes] = op.name == "ret" and not frame.is_kernel
        else:
            numbers = frame.bits(op.operands[op.has("red")], 32)
            for number in set(numbers.tolist()):
                self._barriers[number].append((index, lanes[numbers == number]))
        return op.has("arrive")

    def _release_barrier(self):
        frame = self._frame
        for number, arrivals in self._barriers.items():
            op = self._code[arrivals[0][0]]
            frame.activate(arrivals[0][1])
            count = op.operands[2:-1] if op.has("red") else op.operands[1:]
            if sum(len(lanes) for _, lanes in arrivals) >= (frame.bits(count[0], 32)[0] if count else self._running):
                del self._barriers[number]
                return self._resume([item for item in arrivals if not self._code[item[0]].has("arrive")])
        fault = Fault(Code.LAUNCH_TIMEOUT, "all threads wait at barriers that cannot be completed", frame.lanes[0])
        fault.instruction = op.text
        raise fault

    def _resume(self, arrivals):
        frame, votes = self._frame, []
        for index, lanes in arrivals:
            if self._code[index].has("red"):
                frame.activate(lanes)
                votes.extend(frame.bits(self._code[index].operands[-1], 1))
        for index, lanes in arrivals:
            if reduction := self._code[index].choice(BARRIER_REDUCTIONS):
                frame.activate(lanes)
                frame.set_bits(self._code[index].operands[0], BARRIER_REDUCTIONS[reduction](votes))
            _join(self._ready, index + 1, lanes)


@instruction("call", "uni")
def call(frame, op):
    """call (results), function, (arguments), where either list may be missing, and a pointer may give the function."""
    results, target, *rest = op.operands if isinstance(op.operands[0], list) else [[], *op.operands]
    arguments = rest[0] if rest and isinstance(rest[0], list) else []
    if not isinstance(target, Register):
        return _call(frame, target, frame.lanes, arguments, results)
    names = {frame.block.symbols[name]: name for name in frame.block.functions if name in frame.block.symbols}
    lanes, pointers = frame.lanes, frame.bits(target, 64)
    for pointer in sorted(set(pointers.tolist())):
        if pointer not in names:
            raise Fault(Code.ILLEGAL_ADDRESS, f"there is no function at {pointer:#x}", lanes[pointers == pointer][0])
        _call(frame, names[pointer], lanes[pointers == pointer], arguments, results)


def _call(frame, name, lanes, arguments, results):
    if name == "__assertfail":
        raise Fault(Code.ASSERT, "an assertion failed")
    if name not in frame.block.functions:
        raise unknown(f"the function {name}")
    function, local = frame.block.functions[name], frame.memory.local
    outer = [frame.address_of(variable) for variable in (*results, *arguments)]
    callee = Frame(frame.block, function, zip((*function.results, *function.params), outer, strict=True))
    depth = len(local)
    Scheduler(callee, lanes).run()
    local.truncate(depth)
    if not frame.block.alive[lanes].all():
        raise unknown("how to exit from a device function")


@instruction("trap brkpt")
def trap(frame, op):
    raise Fault(Code.LAUNCH_FAILED, "the kernel trapped")
