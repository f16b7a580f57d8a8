"""Calls inside `torch.compile`, which is all that imports this.

`record` is traced. It splits a call into what varies (tensors, and numbers that are symbols) and a *form*, which is
constant. The graph gets one operator, which takes what varies, with the tensors that are written set apart. When it
runs, it fills in the form and makes the ordinary, checked call.
"""

from __future__ import annotations

import contextlib
import dataclasses
import enum
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar, cast

import torch
from torch._dynamo.comptime import comptime
from torch.fx.experimental.symbolic_shapes import guard_scalar, has_static_value

from ..arguments import accesses, encode_tensor_map, stream_handle
from ..base import ArgumentError, Error
from ..drivers import cuda
from ..launch import is_status
from ..model import DEPTH_LIMIT, Param, Strided, TensorMap
from .tracing import Signature, enrolled, shield

# A tag, and what it needs. These are plain tuples, which the compiler can hand over as constants.
Form = tuple[str, Any]
_Tensors = list[torch.Tensor]
_Function = TypeVar("_Function")


def _run_while_tracing(function: _Function) -> _Function:
    return cast("_Function", torch.compiler.assume_constant_result(function))


class Target(Protocol):
    """What can be called in a graph. `enrol` gives its token."""

    def _signature(self, gpu: int) -> Signature:
        """On a GPU of this capability."""

    def _call(self, args: Sequence[object], options: Mapping[str, Any]) -> object:
        """Makes the real call."""


class DeferredTensorMap(TensorMap):
    """One that is encoded when it is used, since a traced tensor has no address."""

    def __init__(self, array: object, options: dict[str, object]) -> None:
        self.array, self.address, self.options = array, None, options

    @property
    def encoded(self) -> bytes:  # type: ignore[override]
        options = cast("dict[str, Any]", dict(self.options))
        del options["read_only"]  # it only informs the compiler
        _, encoded = encode_tensor_map(self.array, **options)
        return encoded


class _Call(NamedTuple):
    target: Target
    form: Form
    written: tuple[bool, ...]  # for each tensor


class _Found:
    """What was looked up, by token. The compiler can guard on an attribute, but not on an object that it is handed."""


_calls: list[_Call] = []
_found = _Found()
_noted: list[int] = []
_NUMPY = sys.modules.get("numpy")  # the compiler has imported it, if it is installed

# A call whose effects are not all on its tensors writes this too, so that it is kept, and stays in order with its like.
with torch.inference_mode(False):
    _UNSEEN = torch.zeros(1, device="cpu")


def record(token: str, args: Sequence[object], options: dict[str, object]) -> object:
    """Puts a call of a `Target` in the graph, and returns what stands for its result."""
    options = {**options, "stream": _traced_stream(options["stream"])}
    tensors: list[torch.Tensor] = []
    integers: list[int] = []
    form = _split((args, options), tensors, integers, 0)
    devices = [tensor.device.index for tensor in tensors if tensor.device.type == "cuda"]
    call, written, unseen, returns = _describe(
        token, form, len(tensors), len(integers), devices[0] if devices else None
    )
    inputs = [tensor for tensor, is_written in zip(tensors, written, strict=True) if not is_written]
    outputs = [tensor for tensor, is_written in zip(tensors, written, strict=True) if is_written]
    if unseen:
        outputs.append(_UNSEEN)
    if returns not in ("void", "status"):
        return torch.ops.cubinet.call(call, inputs, outputs, integers, getattr(torch, returns)).item()
    if all([tensor.device.type == "cuda" for tensor in inputs + outputs]):  # noqa: C419
        torch.ops.cubinet.launch(call, inputs, outputs, integers)
    else:
        torch.ops.cubinet.launch_from_host(call, inputs, outputs, integers)
    return 0 if returns == "status" else None


def look_up(token: str, method: str, name: str, params: dict[str, object]) -> object:
    """`bundle.kernel` or its like, done while tracing. The graph is specialised on the values."""
    for value in params.values():
        if (
            isinstance(value, (int, float))
            and not isinstance(value, enum.Enum)
            and type(value) not in (int, float, bool)
        ):
            torch._dynamo.graph_break(msg=f"the compiler cannot hold a {type(value).__name__} as a constant")
    fixed = {key: guard_scalar(value) if type(value) is int else value for key, value in params.items()}
    found, problem = _look_up(token, method, name, fixed)
    if problem:  # outside a graph, the look-up raises its own error
        torch._dynamo.graph_break(msg=problem)
    return getattr(_found, found)


@_run_while_tracing
def _look_up(token: str, method: str, name: str, params: dict[str, object]) -> tuple[str, str]:
    try:
        found = getattr(enrolled[token], method)(name, **params)
    except Error as error:
        return "", str(error)
    setattr(_found, found._token, found)
    return found._token, ""


def _traced_stream(stream: object) -> object:
    """The current stream is left to be asked for at each run, since a capture has its own."""
    if not isinstance(stream, torch.Stream):
        return stream
    if stream == torch.accelerator.current_stream():
        return None
    comptime(_note_stream)  # traced code cannot read a stream's handle, though the comparison has guarded on it
    return _noted_stream() + 0  # the compiler cannot tell the type of such a function's own result


def _note_stream(frame: Any) -> None:
    _noted.append(stream_handle(frame.get_local("stream")._i_will_not_complain_if_bc_breaks_VariableTracker().value))


@_run_while_tracing
def _noted_stream() -> int:
    return _noted.pop()


def _split(value: Any, tensors: list[torch.Tensor], integers: list[int], depth: int) -> Form:
    """The form of `value`. What varies in it is added to the lists."""

    def each(parts: Iterable[object]) -> tuple[Form, ...]:
        return tuple([_split(part, tensors, integers, depth + 1) for part in parts])

    if depth > DEPTH_LIMIT + 2:
        raise ArgumentError(f"an argument is nested over the limit of {DEPTH_LIMIT} levels")
    if isinstance(value, torch.Tensor):
        tensors.append(value.detach() if value.requires_grad else value)  # autograd sees no launch, as in eager code
        return "tensor", len(tensors) - 1
    if value is None or value is ... or isinstance(value, (str, bytes, complex, enum.Enum)):
        return "constant", value
    if type(value) in (int, float, bool):  # the compiler cannot hold a subclass as a constant
        if isinstance(value, bool) or has_static_value(value):
            return "constant", guard_scalar(value)
        if isinstance(value, int):
            integers.append(value)
            return "integer", len(integers) - 1
        # The compiler would specialise on each value of a float that an operator took, but not on a product's.
        tensors.append(torch.ones((), dtype=torch.float64, device="cpu") * value)
        return "real", len(tensors) - 1
    if _NUMPY and isinstance(value, _NUMPY.ndarray):  # as its scalars are, when traced
        tensors.append(torch.as_tensor(value))
        return "numpy", len(tensors) - 1
    if isinstance(value, Strided):
        return "strided", each([value.array])
    if isinstance(value, TensorMap):
        return "tensor_map", each([value.array, value.options])
    if isinstance(value, (tuple, list)):
        return "sequence", (tuple(getattr(value, "_fields", ())), each(value))
    if isinstance(value, Mapping):
        return "mapping", (tuple(value.keys()), each(value.values()))
    if hasattr(type(value), "__dataclass_fields__"):
        names = tuple([field.name for field in dataclasses.fields(value)])
        return "mapping", (names, each([getattr(value, name) for name in names]))
    torch._dynamo.graph_break(
        msg=f"cubinet cannot put a {type(value).__name__} in a graph; pass tensors, numbers, bytes and structs of them"
    )
    raise AssertionError


class _Named(tuple[object, ...]):
    """Stands for any named tuple."""

    _fields: tuple[str, ...]


def _filled(form: Form, tensors: Sequence[object], integers: Sequence[int]) -> Any:
    """Undoes `_split`."""
    tag, content = form
    if tag == "constant":
        return content
    if tag == "integer":
        return integers[content]
    if tag in ("tensor", "real", "numpy"):
        tensor = tensors[content]
        if tag == "tensor" or not isinstance(tensor, torch.Tensor):
            return tensor
        return tensor.item() if tag == "real" else tensor.numpy()[()]
    names, forms = content if tag in ("sequence", "mapping") else ((), content)
    parts = [_filled(part, tensors, integers) for part in forms]
    if tag == "mapping":
        return dict(zip(names, parts, strict=True))
    if tag != "sequence":
        return Strided(*parts) if tag == "strided" else DeferredTensorMap(*parts)
    if not names:
        return tuple(parts)
    named = _Named(parts)
    named._fields = names
    return named


@_run_while_tracing
def _describe(
    token: str, form: Form, tensors: int, integers: int, device: int | None
) -> tuple[str, tuple[bool, ...], bool, str]:
    """Keeps a call. Returns its name, the tensors that it writes, whether it has other effects, and its result."""
    target = cast("Target", enrolled[token])
    markers = [object() for _ in range(tensors)]
    args, _ = _filled(form, markers, [0] * integers)
    major, minor = torch.cuda.get_device_capability(device)
    params, unseen, result = Signature((), True)
    with contextlib.suppress(Error):  # the call itself will raise it, or refuse a wrong number of arguments
        params, unseen, result = target._signature(10 * major + minor)
    written = set()
    for param, value in zip(params, args, strict=False):
        for array, is_written in accesses(param, value):
            if type(array) is not object:
                unseen = True
            elif is_written:
                written.add(array)
    _calls.append(_Call(target, form, tuple(marker in written for marker in markers)))
    return str(len(_calls) - 1), _calls[-1].written, unseen or not written, _result_type(result)


def _result_type(result: Param | None) -> str:
    """The name of the dtype that carries it, "status" or "void"."""
    if result is None or is_status(result):
        return "void" if result is None else "status"
    return "bool" if result.kind == "bool" else "float64" if "float" in result.kind else "int64"


def _run(name: str, inputs: _Tensors, outputs: _Tensors, integers: list[int]) -> object:
    target, form, written = _calls[int(name)]
    sources = iter(inputs), iter(outputs)
    args, options = _filled(form, [next(sources[is_written]) for is_written in written], integers)
    if options.get("stream") is None:
        return target._call(args, options)
    # The compiler fills, copies and reuses memory on the current stream, so another must branch from it and rejoin it.
    current, other = torch.cuda.current_stream().cuda_stream, stream_handle(options["stream"])
    if other == current:
        return target._call(args, options)
    with cuda.ensure_context():
        cuda.wait(other, current)
        try:
            return target._call(args, options)
        finally:
            cuda.wait(current, other)


def _launch(name: str, inputs: _Tensors, outputs: _Tensors, integers: list[int]) -> None:
    _run(name, inputs, outputs, integers)


def _call(name: str, inputs: _Tensors, outputs: _Tensors, integers: list[int], returns: torch.dtype) -> torch.Tensor:
    return torch.tensor(_run(name, inputs, outputs, integers), dtype=returns, device="cpu")


def _nothing(*operands: object) -> None:
    pass


def _some_number(*operands: object) -> torch.Tensor:
    return torch.empty((), dtype=operands[-1], device="cpu")


_OPERANDS = "str call, Tensor[] inputs, Tensor(a!)[] outputs, SymInt[] integers"
_library = torch.library.Library("cubinet", "DEF")
# The last two use host memory, so the compiler must keep them out of its CUDA graphs.
for _name, _rest, _real, _fake, _tags in (
    ("launch", ") -> ()", _launch, _nothing, []),
    ("launch_from_host", ") -> ()", _launch, _nothing, [torch.Tag.cudagraph_unsafe]),
    ("call", ", ScalarType returns) -> Tensor", _call, _some_number, [torch.Tag.cudagraph_unsafe]),
):
    _library.define(f"{_name}({_OPERANDS}{_rest}", tags=[torch.Tag.needs_exact_strides, *_tags])
    _library.impl(_name, _real, "CompositeExplicitAutograd")
    torch.library.register_fake(f"cubinet::{_name}", _fake, lib=_library)
shield()
