"""Splits the arguments of a traced call into what varies between runs and a constant *form*, and joins them again.

What varies is the tensors, and the numbers that are symbols. A form is a tag and its content:

    "constant"     the value itself
    "integer"      an index among the integers, of the first of its two digits
    "tensor"       an index among the tensors
    "real"         likewise, of a tensor that holds one float
    "numpy"        likewise, of a tensor that stands for a NumPy value
    "strided"      the form of the array
    "tensor_map"   the forms of the array and of the options
    "sequence"     the names of a named tuple, or none, and the forms of the items
    "mapping"      the keys, and the forms of the values

Forms are plain tuples, since the compiler can hand those over as constants. It traces `split`, so that keeps to the
Python that it understands: lists in place of generators, and tuples of types in place of unions.
"""

from __future__ import annotations

import dataclasses
import enum
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import guard_scalar, has_static_value

from ..base import ArgumentError
from ..model import DEPTH_LIMIT, Strided, TensorMap
from .tensor_maps import DeferredTensorMap

Form = tuple[str, Any]

_NUMPY = sys.modules.get("numpy")  # the compiler has imported it, if it is installed
_DIGIT = 2**62  # an operator's integers are int64, which a uint64 does not fit in
_LEVELS_AROUND_AN_ARGUMENT = 2  # the pair of the arguments and the options, and the tuple of the arguments


class _AnyNamedTuple(tuple[object, ...]):
    """Stands for a named tuple of any class, since a form keeps only the names."""

    _fields: tuple[str, ...]


def split(value: Any, tensors: list[torch.Tensor], integers: list[int], depth: int = 0) -> Form:
    """Return the form of `value`, and append what varies in it to `tensors` and `integers`."""

    def split_each(parts: Iterable[object]) -> tuple[Form, ...]:
        return tuple([split(part, tensors, integers, depth + 1) for part in parts])

    if depth > DEPTH_LIMIT + _LEVELS_AROUND_AN_ARGUMENT:
        raise ArgumentError(f"an argument is nested over the limit of {DEPTH_LIMIT} levels")
    if isinstance(value, torch.Tensor):
        for index, earlier in enumerate(tensors):
            if earlier is value:
                return "tensor", index
        return "tensor", _append(tensors, value)
    if value is None or value is ... or isinstance(value, (str, bytes, complex, enum.Enum)):
        return "constant", value
    if type(value) in (int, float, bool):  # the compiler cannot hold a subclass as a constant
        return _split_number(value, tensors, integers)
    if _NUMPY and isinstance(value, _NUMPY.ndarray):  # as its scalars are, when traced
        return "numpy", _append(tensors, torch.as_tensor(value))
    if isinstance(value, Strided):
        return "strided", split(value.array, tensors, integers, depth + 1)
    if isinstance(value, TensorMap):
        return "tensor_map", split_each([value.array, value.options])
    if isinstance(value, (tuple, list)):
        return "sequence", (tuple(getattr(value, "_fields", ())), split_each(value))
    if isinstance(value, Mapping):
        return "mapping", (tuple(value.keys()), split_each(value.values()))
    if hasattr(type(value), "__dataclass_fields__"):
        names = tuple([field.name for field in dataclasses.fields(value)])
        return "mapping", (names, split_each([getattr(value, name) for name in names]))
    torch._dynamo.graph_break(
        msg=f"cubinet cannot put a {type(value).__name__} in a graph; pass tensors, numbers, bytes and structs of them"
    )
    raise AssertionError  # the compiler gives up at the break, and has the whole call made outside the graph


def _split_number(number: float, tensors: list[torch.Tensor], integers: list[int]) -> Form:
    """Return the form of a bool, an int or a float, which may be one of the compiler's symbols."""
    if isinstance(number, bool) or has_static_value(number):
        return "constant", guard_scalar(number)
    if isinstance(number, int):
        integers.extend([number // _DIGIT, number % _DIGIT])
        return "integer", len(integers) - 2
    # The compiler would specialise on each value of a float that an operator took, but not on a product's.
    product = torch.ones((), dtype=torch.float64, device="cpu") * number
    return "real", _append(tensors, product)


def _append(tensors: list[torch.Tensor], tensor: torch.Tensor) -> int:
    """Append `tensor`, and return its index."""
    tensors.append(tensor)
    return len(tensors) - 1


def join(form: Form, tensors: Sequence[object], integers: Sequence[int]) -> Any:
    """Return the value that `split` took apart. Any object may stand in for a tensor, and is then put in as it is."""
    tag, content = form
    if tag == "constant":
        return content
    if tag == "integer":
        return integers[content] * _DIGIT + integers[content + 1]
    if tag == "tensor":
        return tensors[content]
    if tag in ("real", "numpy"):
        return _host_value(tag, tensors[content])
    if tag == "strided":
        return Strided(join(content, tensors, integers))
    if tag == "tensor_map":
        array, options = [join(part, tensors, integers) for part in content]
        return DeferredTensorMap(array, options)

    names, forms = content
    parts = [join(part, tensors, integers) for part in forms]
    if tag == "mapping":
        return dict(zip(names, parts, strict=True))
    if not names:
        return tuple(parts)
    named_tuple = _AnyNamedTuple(parts)
    named_tuple._fields = names
    return named_tuple


def _host_value(tag: str, tensor: object) -> object:
    """Return the float or the NumPy value that `tensor` carried through the graph."""
    if not isinstance(tensor, torch.Tensor):
        return tensor
    if tag == "real":
        return tensor.item()
    return tensor.numpy()[()]  # the empty index makes a scalar of an array with no axes, and leaves any other alone
