"""Puts launches and launcher calls in the graphs of `torch.compile`, which is all that imports this.

The compiler traces `record_launch` or `record_call`. They split the call into what varies and a constant form (see
`forms`), have `plans` work out what the compiler must know of it, and add one of the `operators` to the graph.
"""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import Any, TypeVar, cast

import torch
from torch._dynamo.comptime import comptime
from torch.fx.experimental.symbolic_shapes import guard_scalar

from ..arguments import stream_handle
from ..base import Error
from .forms import Form, split
from .native_path import note_traced
from .operators import RecordedCall, Traceable, keep_call, operator_for
from .overlaps import GraphInput, guard_inputs_apart
from .plans import Plan, Trace, plan_call
from .tracing import enrolled_as

_Tensors = list[torch.Tensor]
_Options = dict[str, object]
_Function = TypeVar("_Function")

# A graph's node names a method by a string.
_ALLOCATORS = (torch.empty, torch.empty_like, torch.zeros, torch.zeros_like, "new_empty", "new_zeros")


class _HandlesByToken:
    """What was looked up. The compiler can guard on an attribute, but not on an object that it is handed."""


_looked_up = _HandlesByToken()
_noted_stream_handles: list[int] = []
_noted_traces: list[Trace] = []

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
    _record(token, args, options)


def record_call(token: str, args: Sequence[object], stream: object, keywords: _Options) -> object:
    """Put a launcher's call in the graph, and return what stands for its result."""
    return _record(token, args, {**keywords, "stream": stream})


def _record(token: str, args: Sequence[object], options: _Options) -> object:
    """Add the operator for one call to the graph, and return what stands for its result."""
    options = {**options, "stream": _traced_stream(options["stream"])}
    tensors: _Tensors = []
    integers: list[int] = []
    form = split((args, options), tensors, integers)
    comptime(_note_trace)
    call, operator, fields = _register_call(token, form)
    obstacle, written, shared, disguises, is_ordered, _, returns = fields
    if obstacle:  # outside a graph, the call is made as in eager code
        torch._dynamo.graph_break(msg=obstacle)

    inputs = []
    outputs = []
    copies = []
    for tensor, is_written, is_shared, disguise in zip(tensors, written, shared, disguises, strict=True):
        if tensor.requires_grad and not is_shared:  # the compiler would forget what a detached view is a view of
            tensor = tensor.detach()
        if disguise:
            tensor = torch.view_as_real(tensor) if tensor.is_complex() else tensor.view(torch.uint8)
        if disguise and is_written:  # the compiler looks behind a view that is written
            copies.append((tensor, tensor.clone()))
            tensor = copies[-1][1]
        if is_written:
            outputs.append(tensor)
        else:
            inputs.append(tensor)
    if is_ordered:
        outputs.append(_HIDDEN_EFFECTS)

    with torch.no_grad():  # autograd sees no launch, as in eager code
        result = getattr(torch.ops.cubinet, operator)(call, inputs, integers, *outputs)
        for original, copy in copies:
            original.copy_(copy)
    return _traced_result(result, returns)


def _traced_result(result: torch.Tensor, returns: str) -> object:
    """Return what stands for a call's result, given the tensor that its operator gave, if it gave one."""
    if returns == "void":
        return None
    if returns == "status":
        return 0  # any other status raises
    if returns == "uint64":
        return result.item() % 2**64  # it came as an int64
    return result.item()


def _note_trace(frame: Any) -> None:
    """Keep what traced code cannot ask about `tensors`, `integers` and the trace. The compiler itself calls this."""
    translator = frame._i_will_not_complain_if_bc_breaks_InstructionTranslator()
    inputs = []
    for node in translator.output.root_tracer.graph.find_nodes(op="placeholder"):
        argument = node.meta.get("grapharg")
        if argument and argument.source and _is_plain_tensor(argument.example):
            inputs.append(GraphInput(argument.example, node.meta["example_value"], argument.source))
    is_whole = translator.output.root_tx.one_graph or getattr(translator, "error_on_graph_break", False)
    trace = Trace(
        tensors=_examples(frame, "tensors"),
        integers=[_hint(number) for number in _examples(frame, "integers")],
        inputs=inputs,
        blank={index for index, item in enumerate(_items(frame, "tensors")) if _is_blank(item.as_proxy().node)},
        may_break=not is_whole,
        is_export=translator.output.export or torch.compiler.is_exporting(),
    )
    _noted_traces.append(trace)


def _is_plain_tensor(value: Any) -> bool:
    """Return whether `value` is a dense tensor on a GPU. One on the host may only stand for a number."""
    return type(value) in (torch.Tensor, torch.nn.Parameter) and value.is_cuda and value.layout == torch.strided


def _is_blank(node: torch.fx.Node) -> bool:
    """Return whether `node` allocates a tensor that nothing has used yet."""
    return node.target in _ALLOCATORS and not node.users


def _items(frame: Any, name: str) -> list[Any]:
    """Return the compiler's variable for each item of a traced list."""
    return list(frame.get_local(name)._i_will_not_complain_if_bc_breaks_VariableTracker().items)


def _examples(frame: Any, name: str) -> list[Any]:
    """Return what stands for each item of a traced list while it is traced: a fake tensor, a symbol or a constant."""
    examples = []
    for variable in _items(frame, name):
        proxy = variable.as_proxy()
        examples.append(proxy.node.meta["example_value"] if isinstance(proxy, torch.fx.Proxy) else proxy)
    return examples


def _hint(number: int | torch.SymInt) -> int:
    """Return a symbol's value in the run that is being traced, or 0 if it has none yet."""
    return int(number.node.hint or 0) if isinstance(number, torch.SymInt) else number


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
def _register_call(token: str, form: Form) -> tuple[str, str, Plan]:
    """Keep a call for its operator to find. Return the call's name, the operator's, and the plan."""
    note_traced(token)
    handle = cast("Traceable", enrolled_as(token))
    trace = _noted_traces.pop()
    plan = plan_call(handle, form, trace)
    fields = cast("Plan", tuple(plan))  # the compiler can take only a plain tuple for a constant
    if plan.obstacle:
        return "", "", fields
    guard_inputs_apart(trace.tensors, plan.written, trace.inputs)
    name = keep_call(RecordedCall(handle, form, plan.written, plan.disguises))
    return name, operator_for(sum(plan.written) + plan.is_ordered, plan.is_capturable, plan.returns), fields
