"""Keeps a call's tensors as far apart as they were when it was traced. PyTorch alone does not.

It reuses a graph for inputs that overlap where the first did not, and Inductor drops a clone even where the original is
written. Either would change what a kernel reads.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch._dynamo.guards import install_guard


class GraphInput(NamedTuple):
    """A tensor that comes from outside the graph that is being traced."""

    real: torch.Tensor
    fake: torch.Tensor
    source: Any  # how a guard finds it in a later call


def inputs_behind(tensor: torch.Tensor, inputs: Sequence[GraphInput]) -> list[GraphInput]:
    """Return the inputs that a fake tensor is, or may be a view of."""
    itself = [given for given in inputs if given.fake is tensor]
    return itself or [given for given in inputs if torch._C._is_alias_of(given.fake, tensor)]


def guard_inputs_apart(tensors: Sequence[torch.Tensor], written: Sequence[bool], inputs: Sequence[GraphInput]) -> None:
    """Have the function traced again if an input that a call writes comes to overlap another that it is passed."""
    behind = [inputs_behind(tensor, inputs) for tensor in tensors]
    for one, other in itertools.combinations(range(len(tensors)), 2):
        if written[one] or written[other]:
            for first, second in itertools.product(behind[one], behind[other]):
                if first is not second:
                    _guard_apart(first, second)


def _guard_apart(first: GraphInput, second: GraphInput) -> None:
    distance = _distance(first.real, second.real)

    def inputs_are_apart(builder: Any, guard: object) -> None:
        code = [f"cubinet_distance({builder.arg_ref(_name(first))}, {builder.arg_ref(_name(second))}) == {distance}"]
        names = {**torch._dynamo.guards._get_closure_vars(), "cubinet_distance": _distance}
        builder.add_python_lambda_leaf_guard_to_root(code, code, closure_vars=names)

    install_guard(first.source.make_guard(inputs_are_apart))


def _distance(first: torch.Tensor, second: torch.Tensor) -> int | None:
    """Return how far apart two tensors start if they are interleaved, as columns of one matrix are. Else None."""
    return second.data_ptr() - first.data_ptr() if overlap(first, second) else None


def _name(given: GraphInput) -> str:
    name = given.source.name
    return str(name() if callable(name) else name)  # it is a method in some versions


def kept_apart(tensor: torch.Tensor, outputs: Sequence[torch.Tensor]) -> torch.Tensor:
    """Return an operator's input, or a copy if it overlaps an output. Had it in the program, it would be an output."""
    for output in outputs:
        if overlap(tensor, output):
            copy = tensor.as_strided((_extent(tensor),), (1,)).clone()
            return copy.as_strided(tensor.shape, tensor.stride())
    return tensor


def overlap(first: torch.Tensor, second: torch.Tensor) -> bool:
    """Return whether the stretches of memory that two real tensors span have a byte in common."""
    if not torch._C._is_alias_of(first, second):
        return False
    ends = [tensor.data_ptr() + _extent(tensor) * tensor.element_size() for tensor in (first, second)]
    return bool(max(first.data_ptr(), second.data_ptr()) < min(ends))


def _extent(tensor: torch.Tensor) -> int:
    """Return how many elements lie from a tensor's first to its last."""
    if not tensor.numel():
        return 0
    return 1 + sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
