"""Works out what `torch.compile` must know of a call, from its signature and from what the build found it to reach.

The compiler drops a call whose outputs are unused, moves it, gives it copies of its tensors, and replays its work from
a CUDA graph. Each of these is allowed only where it is known to change nothing.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import torch
from torch._C._dynamo.guards import compute_overlapping_tensors
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from ..arguments import memory_accesses
from ..base import Error
from ..drivers import cuda
from ..launch import is_status
from ..model import FIXED, HOST, SET, Effects, Param
from .forms import Form, join
from .operators import Traceable
from .other_tracers import USE_AN_OPERATOR
from .overlaps import GraphInput, inputs_behind, overlap
from .tracing import CallSignature

_UNCHANGING = (FIXED, SET)  # the uses of a variable that no call in a graph can write
_FIRST_GPU_WITH_E4M3 = 89
_ADDRESS_DTYPES = (torch.int64, torch.uint64)
# Addresses may also be viewed as these. The narrower floats, which libraries take as data, are not among them.
_TABLE_DTYPES = (
    *_ADDRESS_DTYPES,
    *(torch.int32, torch.uint32, torch.int16, torch.uint16, torch.int8, torch.uint8, torch.float64),
)
_NAME_THEM = "wrap the call in a torch.library.custom_op that takes those tensors too"


class Trace(NamedTuple):
    """What only the compiler knows of a call."""

    tensors: list[torch.Tensor]  # fake ones, which share storage as the real ones do
    integers: list[int]  # as they are in this run
    inputs: list[GraphInput]  # those that the graph has used so far
    blank: set[int]  # the indices of the tensors that have only just been allocated
    may_break: bool  # False under fullgraph=True
    is_export: bool


class Plan(NamedTuple):
    """How a call goes in a graph. Each tuple has an item for each tensor."""

    obstacle: str = ""  # why it must be made outside the graph, if it must
    written: tuple[bool, ...] = ()
    shared: tuple[bool, ...] = ()  # it is one of several views of a tensor that is written
    disguises: tuple[torch.dtype | None, ...] = ()  # its dtype, if the graph must hold it as another
    is_ordered: bool = False  # the call is never dropped, and keeps its place among its like
    is_capturable: bool = False
    returns: str = "void"


class _Accesses(NamedTuple):
    """The memory that a call's arguments lead to."""

    written: set[int]  # indices of tensors
    takes_address: bool  # or anything else that the compiler cannot follow
    addresses: list[int]  # the integers that are addresses on a GPU, whatever their parameters' types


class _Marker:
    """Marks where a tensor goes among the arguments."""

    def __init__(self, index: int) -> None:
        self.index = index


def plan_call(handle: Traceable, form: Form, trace: Trace) -> Plan:
    """Return the plan for a call of `handle` whose arguments have this form."""
    if trace.is_export:
        return Plan(f"torch.export cannot record a call of {handle!r}; {USE_AN_OPERATOR}")
    tensors = trace.tensors
    if any(map(torch._C._functorch.is_functorch_wrapped_tensor, tensors)):  # its derivative would miss the call
        return Plan(f"cubinet cannot put a call of {handle!r} under one of torch.func's transforms in a graph")
    indices = range(len(tensors))
    gpu = _gpu_of(tensors)
    signature = _signature_on(handle, gpu)
    effects = signature.image._effects if signature.image else None
    args, options = join(form, [_Marker(index) for index in indices], trace.integers)
    keywords = {name: value for name, value in options.items() if handle._kind == "launcher" and name != "stream"}
    accesses = _accesses(signature.params, args, keywords)

    written = accesses.written
    if effects and effects.writes_const:
        written = {index for index in indices if tensors[index].is_cuda} | written
    aliases = [pair for pair in _aliases(tensors) if written.intersection(pair)]
    shared = {index for pair in aliases if _have_one_base(*(tensors[index] for index in pair)) for index in pair}
    written = written | shared
    disguised = {index for index in indices if _troubles_inductor(tensors[index].dtype, gpu)}
    returns = _result_type(signature.result)

    unseen_memory = _why_memory_is_unseen(signature, accesses, trace)
    obstacles = list(_tensor_obstacles(trace, written, aliases, disguised))
    if signature.result and signature.result.pointee and tensors:
        obstacles.append("its result may point into a tensor, which the graph could move")
    if returns == "wide":
        obstacles.append("its result has more than 64 bits")
    if accesses.addresses and _any_is_pytorchs(accesses.addresses, trace):
        obstacles.append("it is passed the address of a tensor, which the graph may use; pass the tensor itself")
    if effects and effects.reads_indirectly and _has_table(trace, _ADDRESS_DTYPES):
        obstacles.append(f"it may reach tensors through a table of their addresses; {_NAME_THEM}")
    if unseen_memory and trace.may_break:  # outside a graph, each tensor is where the program put it, and up to date
        obstacles.append(unseen_memory)
    if obstacles:
        return Plan(f"cubinet cannot put this call of {handle!r} in a graph, since {obstacles[0]}")

    is_ordered = bool(unseen_memory) or not written or _has_effects(signature)
    stays_on_device = all(tensor.is_cuda for tensor in tensors) and not (effects and effects.uncapturable)
    return Plan(
        written=tuple(index in written for index in indices),
        shared=tuple(index in shared for index in indices),
        disguises=tuple(tensors[index].dtype if index in disguised else None for index in indices),
        is_ordered=is_ordered,
        is_capturable=stays_on_device and not is_ordered,
        returns=returns,
    )


def _gpu_of(tensors: Sequence[torch.Tensor]) -> int:
    """Return the capability of the GPU that the tensors are on, or of the current one."""
    devices = [tensor.device.index for tensor in tensors if tensor.is_cuda]
    major, minor = torch.cuda.get_device_capability(devices[0] if devices else None)
    return int(10 * major + minor)


def _signature_on(handle: Traceable, gpu: int) -> CallSignature:
    try:
        return handle._signature(gpu)
    except Error:  # the call itself will raise it, so it must not be dropped
        return CallSignature(params=(), has_state=True)


def _result_type(result: Param | None) -> str:
    """Return "void", "status", "wide", or the name of a dtype that can hold `result`."""
    if result is None:
        return "void"
    if is_status(result):
        return "status"
    if result.kind == "bool":
        return "bool"
    if "float" in result.kind or result.type.endswith("long double"):
        return "float64"
    if result.size > 8:
        return "wide"
    return "uint64" if result.kind == "uint64" or result.pointee else "int64"


# Effects


def _accesses(params: Sequence[Param], args: Sequence[object], keywords: Mapping[str, object]) -> _Accesses:
    """Return what a call does with its arguments. One that matches no parameter is left for the call to refuse."""
    given = list(zip(params, args, strict=False))
    for param in params:
        if param.name and param.name in keywords:
            given.append((param, keywords[param.name]))
    written = set()
    takes_address = False
    for param, value in given:
        for array, is_written in memory_accesses(param, value):
            if not isinstance(array, _Marker):
                takes_address = True
            elif is_written:
                written.add(array.index)
    addresses = list(filter(cuda.is_gpu_address, _large_integers([value for _, value in given])))
    return _Accesses(written, takes_address or bool(addresses), addresses)


def _large_integers(value: object) -> Iterator[int]:
    """Yield the integers within `value` that are too large to be anything usual but an address or a seed."""
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, tuple | list):
        for part in value:
            yield from _large_integers(part)
    elif isinstance(value, int) and value >= 2**32:
        yield value


def _any_is_pytorchs(addresses: Sequence[int], trace: Trace) -> bool:
    """Return whether an address is in an input of the graph, or in any memory that PyTorch has allocated."""
    if any(_lies_in(address, given.real) for address in addresses for given in trace.inputs):
        return True
    if torch.cuda.get_allocator_backend() != "native":  # no other lists its memory
        return False
    segments = torch.cuda.memory_snapshot()
    return any(
        0 <= address - segment["address"] < segment["total_size"] for address in addresses for segment in segments
    )


def _lies_in(address: int, tensor: torch.Tensor) -> bool:
    storage = tensor.untyped_storage()
    return bool(0 <= address - storage.data_ptr() < storage.nbytes())


def _changing_variables(signature: CallSignature) -> list[str]:
    state = signature.image._state if signature.image else None
    return [name for name, use in (state or {}).items() if use not in _UNCHANGING]


def _has_effects(signature: CallSignature) -> bool:
    """Return whether anything but the memory that a call is given matters to it, or is changed by it."""
    effects = signature.image._effects if signature.image else None
    return signature.has_state or bool(_changing_variables(signature)) or bool((effects or Effects()).calls)


def _why_memory_is_unseen(signature: CallSignature, accesses: _Accesses, trace: Trace) -> str:
    """Say why a call might use a tensor that it is not passed, or return "" if it cannot."""
    image = signature.image
    if accesses.takes_address:
        return "it is passed an address"
    if image is None or image._effects is None or image._state is None:
        return "its bundle has no record of what it does"
    if image._effects.finds_addresses:
        return "it uses an address that it finds in memory, or makes from an integer"
    # Libraries have such reads for modes that are not in use, so they count only if an address could get in.
    has_variable_to_set = any(use != FIXED for use in image._state.values())
    if image._effects.reads_indirectly and (has_variable_to_set or _has_table(trace, _TABLE_DTYPES)):
        return "it reads through an address that it finds in memory"
    if any(name.startswith(HOST) for name in _changing_variables(signature)):
        return "it has a variable on the host, which could keep an address from one call to the next"
    return ""


def _has_table(trace: Trace, dtypes: Sequence[torch.dtype]) -> bool:
    """Return whether a tensor of one of these dtypes could hold addresses. A new workspace cannot."""
    return any(tensor.dtype in dtypes for index, tensor in enumerate(trace.tensors) if index not in trace.blank)


# Tensors


def _aliases(tensors: Sequence[torch.Tensor]) -> Iterator[tuple[int, int]]:
    """Yield the indices of each two tensors that share their storage."""
    for first, second in itertools.combinations(range(len(tensors)), 2):
        if torch._C._is_alias_of(tensors[first], tensors[second]):
            yield first, second


def _have_one_base(first: torch.Tensor, second: torch.Tensor) -> bool:
    """Return whether the compiler knows two tensors for views of one, and keeps them so if both are written."""
    first_base, second_base = (tensor if tensor._base is None else tensor._base for tensor in (first, second))
    return first_base is second_base and first.dtype == second.dtype == first_base.dtype


def _may_overlap(first: torch.Tensor, second: torch.Tensor) -> bool:
    if first.element_size() != second.element_size():
        return True  # PyTorch's test counts in elements
    try:
        return bool(compute_overlapping_tensors([first, second], symbolic=True))
    except GuardOnDataDependentSymNode:
        return True


def _troubles_inductor(dtype: torch.dtype, gpu: int) -> bool:
    """Return whether Inductor fails on an operator that takes a tensor of this dtype, and writes to any tensor."""
    if dtype == torch.float8_e4m3fn:
        return gpu < _FIRST_GPU_WITH_E4M3
    return dtype.is_complex or (str(dtype).startswith("torch.float8") and dtype != torch.float8_e5m2)


def _tensor_obstacles(
    trace: Trace, written: set[int], aliases: Sequence[tuple[int, int]], disguised: set[int]
) -> Iterator[str]:
    """Yield each reason why the compiler could not give a call its tensors as the program has them."""
    for pair in aliases:
        first, second = (trace.tensors[index] for index in pair)
        if not _have_one_base(first, second) and _may_overlap(first, second):
            yield (
                "it writes to memory that two of its tensors share, and PyTorch would part them; "
                "pass views of one tensor, with its dtype, and with no detach() between"
            )
        behind = itertools.product(inputs_behind(first, trace.inputs), inputs_behind(second, trace.inputs))
        close = [(one.fake, other.fake) for one, other in behind if one is not other and overlap(one.real, other.real)]
        if any(itertools.starmap(_may_overlap, close)):
            yield (
                "it writes to memory that two inputs of the compiled function share, and PyTorch would not notice if "
                "they moved; pass the function one tensor, and take the views inside it"
            )
    for index, tensor in enumerate(trace.tensors):
        if tensor.is_conj() or tensor.is_neg():
            yield "a tensor's memory does not hold its values; call resolve_conj() or resolve_neg()"
        base = tensor if tensor._base is None else tensor._base
        if index in written and (index in disguised or base.is_complex()):
            # A graph can write only to a copy, which costs more than a break, and has other strides and no aliases.
            can_copy = index in disguised and tensor.is_contiguous() and not any(index in pair for pair in aliases)
            if trace.may_break or not can_copy:
                yield (
                    f"PyTorch cannot compile a write to a {base.dtype} tensor; "
                    "allocate it as real numbers or as bytes, and view it as that dtype afterwards"
                )
