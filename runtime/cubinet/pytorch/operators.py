"""The operators that stand for calls in the graphs of `torch.compile`.

Each takes a call's name and what varies in it, with the tensors that are written set apart. When it runs, it joins the
call together again, and makes it in the ordinary, checked way.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import torch

from ..arguments import stream_handle
from ..base import ArgumentError, digest
from ..drivers import cuda
from .forms import Form, join
from .overlaps import kept_apart
from .tracing import CallSignature, apply_shields

_Tensors = list[torch.Tensor]
_Options = dict[str, object]

# The dtype that carries each kind of result through a graph.
_CARRIERS = {"bool": torch.bool, "float64": torch.float64, "int64": torch.int64, "uint64": torch.int64}


class Traceable(Protocol):
    """A kernel or a launcher. A kernel has `launch`, and a launcher is called."""

    key: str
    _kind: str
    _token: str
    launch: Callable[..., None]
    __call__: Callable[..., object]

    def _signature(self, gpu: int) -> CallSignature:
        """Return what it takes and gives on a GPU of this capability."""


class RecordedCall(NamedTuple):
    """One call in a graph."""

    handle: Traceable
    form: Form  # of the arguments and the options, as a pair
    written: tuple[bool, ...]  # for each tensor
    disguises: tuple[torch.dtype | None, ...]  # for each tensor that the graph holds as another dtype: its own


_recorded_calls: dict[str, RecordedCall] = {}
_library = torch.library.Library("cubinet", "DEF")


def keep_call(call: RecordedCall) -> str:
    """Keep `call`, and return its name. A graph can outlive its process, so a name never means another call."""
    handle = call.handle
    name = digest(repr((handle.key, handle._token, call[1:])).encode())[:32]
    _recorded_calls[name] = call
    return name


# Running a call


def _run(name: str, inputs: _Tensors, integers: list[int], *outputs: torch.Tensor) -> object:
    """Make the recorded call `name` with the tensors and integers of this run, and return its result."""
    if name not in _recorded_calls:
        raise ArgumentError(
            "this graph has a call that torch.compile traced in another process; compile it again in this one, "
            "or wrap the call in a torch.library.custom_op, which is recorded by its name"
        )
    handle, form, written, disguises = _recorded_calls[name]
    next_input = iter([kept_apart(tensor, outputs) for tensor in inputs])
    next_output = iter(outputs)
    tensors = [next(next_output if is_written else next_input) for is_written in written]
    if any(disguises):
        tensors = list(map(_undisguised, tensors, disguises))
    args, options = join(form, tensors, integers)
    if options["stream"] is None:
        return _invoke(handle, args, options)

    current = torch.cuda.current_stream().cuda_stream
    chosen = stream_handle(options["stream"])
    if chosen == current:
        return _invoke(handle, args, options)
    # The compiler fills, copies and reuses memory on the current stream, so another must branch from it and rejoin it.
    with cuda.ensure_context():
        cuda.wait(chosen, current)
        try:
            return _invoke(handle, args, options)
        finally:
            cuda.wait(current, chosen)


def _invoke(handle: Traceable, args: Sequence[object], options: _Options) -> object:
    if handle._kind == "launcher":
        return handle(*args, **options)
    grid = options.pop("grid")
    block = options.pop("block")
    # This goes through the class, since a wrapper that is set on the kernel itself has already been traced.
    type(handle).launch(handle, grid, block, *args, **options)
    return None


def _undisguised(tensor: torch.Tensor, dtype: torch.dtype | None) -> torch.Tensor:
    if dtype is None:
        return tensor
    return torch.view_as_complex(tensor) if dtype.is_complex else tensor.view(dtype)


# Defining operators


def operator_for(output_count: int, is_capturable: bool, returns: str) -> str:
    """Return the name in `torch.ops.cubinet` of the operator for such a call."""
    if returns in _CARRIERS:
        return _define(f"call_{returns}", output_count, is_capturable=False, returns=returns)
    return _define("launch" if is_capturable else "launch_from_host", output_count, is_capturable, returns=None)


@functools.cache
def _define(stem: str, output_count: int, is_capturable: bool, returns: str | None) -> str:
    """Define an operator. There is one for each number of outputs, since a nested region cannot write to a list."""

    def real(name: str, inputs: _Tensors, integers: list[int], *outputs: torch.Tensor) -> torch.Tensor | None:
        result = _run(name, inputs, integers, *outputs)
        if returns is None:
            return None
        if returns == "uint64" and isinstance(result, int) and result >= 2**63:
            result -= 2**64
        return torch.tensor(result, dtype=_CARRIERS[returns], device="cpu")  # a bare number would pass for a constant

    def fake(*operands: object) -> torch.Tensor | None:
        return torch.empty((), dtype=_CARRIERS[returns], device="cpu") if returns else None

    name = f"{stem}_{output_count}"
    outputs = "".join(f", Tensor(a{index}!) output{index}" for index in range(output_count))
    result = "Tensor" if returns else "()"
    tags = [torch.Tag.needs_exact_strides]
    if not is_capturable:
        tags.append(torch.Tag.cudagraph_unsafe)
    _library.define(f"{name}(str call, Tensor[] inputs, SymInt[] integers{outputs}) -> {result}", tags=tags)
    _library.impl(name, real, "CompositeExplicitAutograd")
    torch.library.register_fake(f"cubinet::{name}", fake, lib=_library)
    return name


apply_shields()  # PyTorch is imported by now, and a graph may call what is shielded
