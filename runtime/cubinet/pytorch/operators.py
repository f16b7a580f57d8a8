"""Puts launches and launcher calls in the graphs of `torch.compile`, which is all that imports this.

The compiler traces `record_launch` or `record_call`. They split the call into what varies and a constant form (see
`forms`), and add one operator to the graph. That takes what varies, with the tensors that are written set apart.
When it runs, it joins the call together again, and makes it in the ordinary, checked way.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar, cast

import torch
from torch._dynamo.comptime import comptime
from torch.fx.experimental.symbolic_shapes import guard_scalar

from ..arguments import memory_accesses, stream_handle
from ..base import Error
from ..drivers import cuda
from ..launch import is_status
from ..model import Param
from .forms import Form, join, split
from .native_path import note_traced
from .tracing import CallSignature, apply_shields, enrolled_as

_Tensors = list[torch.Tensor]
_Options = dict[str, object]
_Function = TypeVar("_Function")


class _Traceable(Protocol):
    """A kernel or a launcher. A kernel has `launch`, and a launcher is called."""

    launch: Callable[..., None]
    __call__: Callable[..., object]

    def _signature(self, gpu: int) -> CallSignature:
        """Return what it takes and gives on a GPU of this capability."""


class _RecordedCall(NamedTuple):
    """One call in a graph. Its operator names it by its index in `_recorded_calls`."""

    handle: _Traceable
    invoke: Callable[[_Traceable, Sequence[object], _Options], object]
    form: Form  # of the arguments and the options, as a pair
    written: tuple[bool, ...]  # for each tensor


class _HandlesByToken:
    """What was looked up. The compiler can guard on an attribute, but not on an object that it is handed."""


_recorded_calls: list[_RecordedCall] = []
_looked_up = _HandlesByToken()
_noted_stream_handles: list[int] = []

# A call whose effects are not all on its tensors writes this too, so that it is kept, and stays in order with its like.
with torch.inference_mode(False):
    _HIDDEN_EFFECTS = torch.zeros(1, device="cpu")


def _run_while_tracing(function: _Function) -> _Function:
    """Have the compiler really call `function`, and take its result for a constant."""
    return cast("_Function", torch.compiler.assume_constant_result(function))


# Tracing a look-up


def look_up(token: str, method: str, name: str, params: dict[str, object]) -> object:
    """Trace `bundle.kernel` or `bundle.launcher`, which `method` names. The graph is specialised on the values."""
    fixed_params = {}
    for param, value in params.items():
        if type(value) is int:
            value = guard_scalar(value)  # it may be a symbol
        elif isinstance(value, (int, float)) and type(value) not in (float, bool) and not isinstance(value, enum.Enum):
            torch._dynamo.graph_break(msg=f"the compiler cannot hold a {type(value).__name__} as a constant")
        fixed_params[param] = value
    handle_token, problem = _look_up_now(token, method, name, fixed_params)
    if problem:  # outside a graph, the look-up raises its own error
        torch._dynamo.graph_break(msg=problem)
    return getattr(_looked_up, handle_token)


@_run_while_tracing
def _look_up_now(token: str, method: str, name: str, params: dict[str, object]) -> tuple[str, str]:
    """Return the token of the kernel or launcher, and the text of the error. One of the two is empty."""
    try:
        handle = getattr(enrolled_as(token), method)(name, **params)
    except Error as error:
        return "", str(error)
    setattr(_looked_up, handle._token, handle)
    return handle._token, ""


# Tracing a call


def record_launch(token: str, args: Sequence[object], options: _Options) -> None:
    """Put a kernel's launch in the graph. `options` has all the other parameters of `launch`, the sizes too."""
    _record(token, "kernel", args, options)


def record_call(token: str, args: Sequence[object], stream: object, keywords: _Options | None = None) -> object:
    """Put a launcher's call in the graph, and return what stands for its result."""
    return _record(token, "launcher", args, {**(keywords or {}), "stream": stream})


def _record(token: str, kind: str, args: Sequence[object], options: _Options) -> object:
    """Add the operator for one call to the graph, and return what stands for its result."""
    options = {**options, "stream": _traced_stream(options["stream"])}
    tensors: _Tensors = []
    integers: list[int] = []
    form = split((args, options), tensors, integers)
    devices = [tensor.device.index for tensor in tensors if tensor.device.type == "cuda"]
    device = devices[0] if devices else None
    call, written, has_hidden_effects, returns = _register_call(token, kind, form, len(tensors), len(integers), device)

    inputs = [tensor for tensor, is_written in zip(tensors, written, strict=True) if not is_written]
    outputs = [tensor for tensor, is_written in zip(tensors, written, strict=True) if is_written]
    if has_hidden_effects:
        outputs.append(_HIDDEN_EFFECTS)

    if returns not in ("void", "status"):
        return torch.ops.cubinet.call(call, inputs, outputs, integers, getattr(torch, returns)).item()
    host_tensors = [tensor for tensor in inputs + outputs if tensor.device.type != "cuda"]
    if host_tensors:
        torch.ops.cubinet.launch_from_host(call, inputs, outputs, integers)
    else:
        torch.ops.cubinet.launch(call, inputs, outputs, integers)
    if returns == "status":
        return 0  # any other status raises
    return None


def _traced_stream(stream: object) -> object:
    """Return `stream` as a form can hold it. The current one is asked for at each run, since a capture has its own."""
    if not isinstance(stream, torch.Stream):
        return stream
    if stream == torch.accelerator.current_stream():
        return None
    comptime(_note_stream_handle)  # traced code cannot read a stream's handle, though the comparison has guarded on it
    return _take_stream_handle() + 0  # the compiler cannot tell the type of such a function's own result


def _note_stream_handle(frame: Any) -> None:
    """Keep the handle of the real stream behind the traced variable `stream`. The compiler itself calls this."""
    variable = frame.get_local("stream")._i_will_not_complain_if_bc_breaks_VariableTracker()
    _noted_stream_handles.append(stream_handle(variable.value))


@_run_while_tracing
def _take_stream_handle() -> int:
    return _noted_stream_handles.pop()


@_run_while_tracing
def _register_call(
    token: str, kind: str, form: Form, tensor_count: int, integer_count: int, device: int | None
) -> tuple[str, tuple[bool, ...], bool, str]:
    """Keep a call for its operator to find, and work out what the compiler must know of it.

    Return its name, whether it writes each tensor, whether it has any other effect, and its result's type. They come as
    a plain tuple, which the compiler can take for a constant.
    """
    note_traced(token)
    handle = cast("_Traceable", enrolled_as(token))
    signature = _signature_on(handle, device)
    # There are no real tensors here, so a bare object marks where each goes.
    markers = [object() for _ in range(tensor_count)]
    args, _ = join(form, markers, [0] * integer_count)

    written_markers = set()
    takes_other_memory = False  # such as a bare address
    for param, value in zip(signature.params, args, strict=False):
        for array, is_written in memory_accesses(param, value):
            if type(array) is not object:
                takes_other_memory = True
            elif is_written:
                written_markers.add(array)
    written = tuple(marker in written_markers for marker in markers)
    has_hidden_effects = signature.has_state or takes_other_memory or not written_markers

    _recorded_calls.append(_RecordedCall(handle, _INVOKERS[kind], form, written))
    return str(len(_recorded_calls) - 1), written, has_hidden_effects, _result_type(signature.result)


def _signature_on(handle: _Traceable, device: int | None) -> CallSignature:
    """Return the signature of `handle` on a GPU, which is the current one if `device` is None."""
    major, minor = torch.cuda.get_device_capability(device)
    try:
        return handle._signature(10 * major + minor)
    except Error:  # the call itself will raise it, so it must not be dropped
        return CallSignature(params=(), has_state=True)


def _result_type(result: Param | None) -> str:
    """Return "void", "status", or the name of the dtype that carries `result` through the graph."""
    if result is None:
        return "void"
    if is_status(result):
        return "status"
    if result.kind == "bool":
        return "bool"
    if "float" in result.kind:
        return "float64"
    return "int64"


# Running a call


def _launch_kernel(kernel: _Traceable, args: Sequence[object], options: _Options) -> None:
    """Launch through the class, since a wrapper that is set on the kernel itself has already been traced."""
    grid = options.pop("grid")
    block = options.pop("block")
    type(kernel).launch(kernel, grid, block, *args, **options)


def _call_launcher(launcher: _Traceable, args: Sequence[object], options: _Options) -> object:
    return launcher(*args, **options)


_INVOKERS = {"kernel": _launch_kernel, "launcher": _call_launcher}


def _run(name: str, inputs: _Tensors, outputs: _Tensors, integers: list[int]) -> object:
    """Make the recorded call `name` with the tensors and integers of this run, and return its result."""
    handle, invoke, form, written = _recorded_calls[int(name)]
    next_input = iter(inputs)
    next_output = iter(outputs)
    tensors = [next(next_output if is_written else next_input) for is_written in written]
    args, options = join(form, tensors, integers)
    if options["stream"] is None:
        return invoke(handle, args, options)

    current = torch.cuda.current_stream().cuda_stream
    chosen = stream_handle(options["stream"])
    if chosen == current:
        return invoke(handle, args, options)
    # The compiler fills, copies and reuses memory on the current stream, so another must branch from it and rejoin it.
    with cuda.ensure_context():
        cuda.wait(chosen, current)
        try:
            return invoke(handle, args, options)
        finally:
            cuda.wait(current, chosen)


def _run_for_effects(name: str, inputs: _Tensors, outputs: _Tensors, integers: list[int]) -> None:
    _run(name, inputs, outputs, integers)


def _run_for_result(
    name: str, inputs: _Tensors, outputs: _Tensors, integers: list[int], returns: torch.dtype
) -> torch.Tensor:
    """Make the call, and return its result in a tensor, since the graph must not take it for a constant."""
    return torch.tensor(_run(name, inputs, outputs, integers), dtype=returns, device="cpu")


def _fake_effects(*operands: object) -> None:
    """Stand for `_run_for_effects` while the compiler works out shapes."""


def _fake_result(*operands: object) -> torch.Tensor:
    """Stand for `_run_for_result` while the compiler works out shapes. The last operand is the dtype."""
    return torch.empty((), dtype=operands[-1], device="cpu")


def _define(name: str, schema: str, real: Callable[..., object], fake: Callable[..., object], on_host: bool) -> None:
    """Define the operator `torch.ops.cubinet.NAME`. One that uses host memory is kept out of CUDA graphs."""
    tags = [torch.Tag.needs_exact_strides]
    if on_host:
        tags.append(torch.Tag.cudagraph_unsafe)
    _library.define(name + schema, tags=tags)
    _library.impl(name, real, "CompositeExplicitAutograd")
    torch.library.register_fake(f"cubinet::{name}", fake, lib=_library)


_OPERANDS = "str call, Tensor[] inputs, Tensor(a!)[] outputs, SymInt[] integers"
_library = torch.library.Library("cubinet", "DEF")
_define("launch", f"({_OPERANDS}) -> ()", _run_for_effects, _fake_effects, on_host=False)
_define("launch_from_host", f"({_OPERANDS}) -> ()", _run_for_effects, _fake_effects, on_host=True)
_define("call", f"({_OPERANDS}, ScalarType returns) -> Tensor", _run_for_result, _fake_result, on_host=True)
apply_shields()
