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
from .warps import absent_members, last_operand

MAX_STEPS = 2_000_000  # for one block, so that an endless loop fails a test rather than hanging it
_NO_THREADS = np.arange(0)
BARRIER_REDUCTIONS = {"popc": np.count_nonzero, "and": np.all, "or": np.any}

# These move threads, so the scheduler carries them out itself.
instruction("bra ret exit", "uni")(None)
instruction("bar barrier", "cta sync arrive aligned red popc and or")(None)


# This must come after the block's barriers, or it would be taken for `bar.sync` too.
@instruction("bar", "warp sync", members=last_operand)
def meet(frame, op):
    """Do nothing for __syncwarp, since the scheduler has done the waiting."""


def run(launch, ptx, symbols, allocations):
    """Run a `standin.Launch`, given its module's text and addresses, and the (start, size) of each allocation."""
    functions = parse(ptx)
    kernel = functions[launch.symbol]
    global_memory = Allocations(allocations)
    params, addresses = _place_arguments(kernel, launch.args)
    width, height, depth = launch.grid
    for z, y, x in itertools.product(range(depth), range(height), range(width)):
        block = Block(launch, (x, y, z), functions, symbols, global_memory, params)
        frame = Frame(block, kernel, addresses, is_kernel=True)
        try:
            with np.errstate(all="ignore"):  # a GPU overflows and divides by zero in silence
                Scheduler(frame, np.arange(block.size)).run()
        except Fault as fault:
            thread = tuple(int(block.special[f"%tid.{axis}"][fault.lane or 0]) for axis in "xyz")
            where = f"{launch.symbol}, block {x, y, z}, thread {thread}"
            raise Fault(fault.code, f"{where}: `{fault.instruction}`: {fault}") from None


def _place_arguments(kernel, arguments):
    """Return a parameter space that holds the bytes of a launch's arguments, and each parameter's address in it."""
    params = Arena("param")
    addresses = {}
    for variable, value in zip(kernel.params, arguments, strict=True):
        start = params.add(len(value), variable.align)
        params.data[0, start : start + len(value)] = np.frombuffer(value, np.uint8)
        addresses[variable] = start
    return params, addresses


def _join(groups, index, lanes):
    """Add threads to the group that is at the instruction `index`."""
    if not len(lanes):
        return
    if index in groups:
        lanes = np.sort(np.concatenate([groups[index], lanes]))
    groups[index] = lanes


def _barrier_operands(op):
    """Return a barrier's number, followed by its count of threads if it has one."""
    if op.has("red"):
        return op.operands[1:-1]  # between the destination and the predicate
    return op.operands


class Scheduler:
    """Runs one call of a function to its end. A barrier in a device function holds only the threads in that call."""

    def __init__(self, frame, lanes):
        self._frame = frame
        self._code = frame.function.code
        self._ready = {0: lanes}  # the groups, by the index of their next instruction
        self._stalled = {}  # likewise, those that wait for other lanes of their warps
        self._barriers = defaultdict(list)  # for each barrier's number, the (index, lanes) that have come to it
        self._running = len(lanes)

    def run(self):
        """Run until every thread has returned or exited."""
        while self._running:
            if self._ready:
                self._run_group(min(self._ready))
            elif self._stalled:
                # The lanes that they wait for have exited, or wait at another instruction, as __syncwarp allows.
                self._run_group(min(self._stalled), wait=False)
            else:
                self._release_barrier()

    def _run_group(self, index, wait=True):
        """Run the group at `index` until it branches, stops, or meets another.

        Without `wait`, its first instruction goes ahead even if lanes that it names are elsewhere.
        """
        frame = self._frame
        ready = self._ready
        stalled = self._stalled
        if index in stalled:
            _join(ready, index, stalled.pop(index))
        group = ready.pop(index)
        while True:
            op = self._code[index]
            frame.activate(group)
            try:
                group = self._step(op, index, group, wait)
            except Fault as fault:
                # A fault from within a call has its instruction already.
                fault.instruction = fault.instruction or op.text
                if fault.lane is None:
                    fault.lane = frame.lanes[0]
                raise
            index += 1
            wait = True
            moves_threads = not op.definition.run
            if moves_threads or not len(group) or index in ready or index in stalled:
                _join(ready, index, group)
                return

    def _step(self, op, index, group, wait):
        """Run one instruction for a group, and return the threads that go on to the next."""
        frame = self._frame
        if op.definition is None:
            op.definition = look_up(op)
        definition = op.definition
        frame.block.steps += 1
        if frame.block.steps > MAX_STEPS:
            raise Fault(Code.LAUNCH_TIMEOUT, f"the block is still running after {MAX_STEPS} instructions")

        if definition.members and wait and len(group) < self._running:
            must_wait = absent_members(frame, definition.members(frame, op))
            _join(self._stalled, index, group[must_wait])
            group = group[~must_wait]
            frame.activate(group)

        skipping = _NO_THREADS
        if op.guard:
            enabled = frame.bits(op.guard, 1)
            skipping = group[~enabled]
            frame.activate(group[enabled])
        if not len(frame.lanes):
            return group

        if definition.run:
            definition.run(frame, op)
            return group
        self._divert(op, index)
        if op.has("arrive"):  # which counts at a barrier, but does not stop there
            return group
        return skipping

    def _divert(self, op, index):
        """Take the active threads to a label, to the end, or to a barrier."""
        frame = self._frame
        lanes = frame.lanes
        if op.name == "bra":
            _join(self._ready, op.operands[0].index, lanes)
        elif op.name in ("ret", "exit"):
            self._running -= len(lanes)
            returns_to_caller = op.name == "ret" and not frame.is_kernel
            frame.block.alive[lanes] = returns_to_caller
        else:
            numbers = frame.bits(_barrier_operands(op)[0], 32)
            for number in set(numbers.tolist()):
                self._barriers[number].append((index, lanes[numbers == number]))

    def _release_barrier(self):
        """Release the first barrier at which enough threads have arrived. Raise a fault if there is none."""
        frame = self._frame
        for number, arrivals in self._barriers.items():
            first_index, first_lanes = arrivals[0]
            op = self._code[first_index]
            frame.activate(first_lanes)
            arrived = sum(len(lanes) for _, lanes in arrivals)
            if arrived >= self._threads_expected(op):
                del self._barriers[number]
                waiting = [(index, lanes) for index, lanes in arrivals if not self._code[index].has("arrive")]
                self._resume(waiting)
                return
        fault = Fault(Code.LAUNCH_TIMEOUT, "all threads wait at barriers that cannot be completed", frame.lanes[0])
        fault.instruction = op.text
        raise fault

    def _threads_expected(self, barrier):
        """Return how many threads a barrier waits for: as many as it says, or else all that are still running."""
        operands = _barrier_operands(barrier)
        if len(operands) > 1:
            return self._frame.bits(operands[1], 32)[0]
        return self._running

    def _resume(self, arrivals):
        """Let the threads at a barrier go on. With .red, each first gets the reduction of all their predicates."""
        frame = self._frame
        votes = []
        for index, lanes in arrivals:
            op = self._code[index]
            if op.has("red"):
                frame.activate(lanes)
                votes.extend(frame.bits(op.operands[-1], 1))
        for index, lanes in arrivals:
            op = self._code[index]
            reduction = op.choice(BARRIER_REDUCTIONS)
            if reduction:
                frame.activate(lanes)
                frame.set_bits(op.operands[0], BARRIER_REDUCTIONS[reduction](votes))
            _join(self._ready, index + 1, lanes)


@instruction("call", "uni")
def call(frame, op):
    """Carry out `call (results), function, (arguments)`. Either list may be missing, and the function be a pointer."""
    operands = list(op.operands)
    results = []
    if isinstance(operands[0], list):
        results = operands.pop(0)
    target = operands.pop(0)
    arguments = []
    if operands and isinstance(operands[0], list):
        arguments = operands[0]
    if isinstance(target, Register):
        _call_through_pointers(frame, frame.bits(target, 64), arguments, results)
    else:
        _call(frame, target, frame.lanes, arguments, results)


def _call_through_pointers(frame, pointers, arguments, results):
    """Call each function that an active thread points to, for the threads that do."""
    symbols = frame.block.symbols
    names = {symbols[name]: name for name in frame.block.functions if name in symbols}
    for pointer in sorted(set(pointers.tolist())):
        callers = frame.lanes[pointers == pointer]
        if pointer not in names:
            raise Fault(Code.ILLEGAL_ADDRESS, f"there is no function at {pointer:#x}", callers[0])
        _call(frame, names[pointer], callers, arguments, results)


def _call(frame, name, lanes, arguments, results):
    """Run the device function `name` to its end, for the threads `lanes`."""
    if name == "__assertfail":
        raise Fault(Code.ASSERT, "an assertion failed")
    if name not in frame.block.functions:
        raise unknown(f"the function {name}")
    function = frame.block.functions[name]
    # The callee's results and parameters are the caller's variables, under other names.
    addresses = [frame.address_of(variable) for variable in (*results, *arguments)]
    callee = Frame(frame.block, function, zip((*function.results, *function.params), addresses, strict=True))
    stack_depth = len(frame.memory.local)
    Scheduler(callee, lanes).run()
    frame.memory.local.truncate(stack_depth)
    if not frame.block.alive[lanes].all():
        raise unknown("how to exit from a device function")


@instruction("trap brkpt")
def trap(frame, op):
    """End the launch with a fault."""
    raise Fault(Code.LAUNCH_FAILED, "the kernel trapped")
