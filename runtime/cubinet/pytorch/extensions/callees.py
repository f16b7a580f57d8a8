"""Finds the operators and the helpers that a library names, each once. `c/operators.h` calls them."""

from __future__ import annotations

import ast
import functools
import sys
from collections.abc import Callable, Mapping
from types import FunctionType, ModuleType
from typing import NamedTuple, TypeVar

import torch

from .shields import shield

_Function = TypeVar("_Function", bound=Callable[..., object])

# These have a function of the same name and arguments, which takes half the time of a call through `torch.ops`.
_QUICK_FUNCTIONS = {
    "empty.memory_format",
    "empty_like",
    "empty_strided",
    "new_empty",
    "new_zeros",
    "zeros",
    "zeros_like",
}
# The defaults in schemas that are not Python's literals, as C++ passes them.
_NAMED_DEFAULTS = {"Mean": 1, "long": torch.int64, "contiguous_format": torch.contiguous_format}

_read_only: set[object] = set()


class Target(NamedTuple):
    """How to make a call."""

    function: Callable[..., object]
    positional: int = sys.maxsize  # the most arguments that go by position
    keywords: tuple[str, ...] = ()  # the names of the others
    skips_none: bool = False  # None is the default of each keyword
    changes_tensors: bool = True  # so views must be read again
    is_empty: bool = False  # it is `empty`, for which `c/allocation.h` has a faster way


def reads_only(helper: _Function) -> _Function:
    """Mark a helper that changes no tensor's sizes, strides, type or memory, so that views outlast a call of it."""
    _read_only.add(helper)
    return helper


def find_helper(modules: Mapping[str, ModuleType], name: str, parameters: None) -> Target:
    """Return the helper "module.function", from one of `modules`."""
    module_name, _, function_name = name.partition(".")
    helper = getattr(modules.get(module_name), function_name, None)
    if helper is None:
        raise NotImplementedError(f"the extension needs {name}, which this cubinet lacks; upgrade cubinet")
    function = shield(helper) if isinstance(helper, FunctionType) else helper
    return Target(function, changes_tensors=helper not in _read_only)


def find_operator(name: str, parameters: str | None) -> Target:
    """Return an operator, for a library that was built when it had these `parameters`. abi.h has their form."""
    space, _, short_name = name.rpartition("::")
    packet, _, overload = short_name.partition(".")
    try:
        operator = getattr(getattr(getattr(torch.ops, space or "aten"), packet), overload or "default")
    except AttributeError:
        message = f"the extension uses the operator {name}, which PyTorch {torch.__version__} lacks"
        raise NotImplementedError(message) from None

    arguments = operator._schema.arguments
    names = [sys.intern(argument.name) for argument in arguments]
    changes_tensors = any(argument.alias_info and argument.alias_info.is_write for argument in arguments)
    if parameters is not None:
        built_with = [parameter.partition("=")[::2] for parameter in parameters.split()]
        if [own_name for own_name, _ in built_with] != names[: len(built_with)]:
            return Target(_adapted(operator, name, dict(built_with)), changes_tensors=changes_tensors)

    by_name = [argument for argument in arguments if argument.kwarg_only]
    positional = len(names) - len(by_name)
    if space in ("", "aten") and short_name in _QUICK_FUNCTIONS:
        owner = torch._C.TensorBase if packet.startswith("new_") else torch._C._VariableFunctions
        if names[positional - 1] == "size":  # by position, PyTorch first tries it as the first of several integers
            positional -= 1
        function = getattr(owner, packet)
        if "self" not in names:  # C++ means the CPU by no device, whatever Python's default tensor type is
            function = functools.update_wrapper(functools.partial(function, device=torch.device("cpu")), function)
        return Target(function, positional, tuple(names[positional:]), True, False, packet == "empty")
    skips_none = all(argument.has_default_value() and argument.default_value is None for argument in by_name)
    return Target(operator._op, positional, tuple(names[positional:]), skips_none, changes_tensors)


def _adapted(operator: torch._ops.OpOverload, name: str, defaults: dict[str, str]) -> Callable[..., object]:
    """Return a function that takes the arguments that `defaults` names, and passes on those that `operator` has."""
    known = [argument.name for argument in operator._schema.arguments]
    names = list(defaults)
    if len(names) == len(known):  # an argument has only been renamed, if the others are in their places
        pairs = list(zip(names, known, strict=True))
        if all(own == other or (own not in known and other not in names) for own, other in pairs):
            names = known

    @shield
    def call(*values: object) -> object:
        given = dict(zip(names, values, strict=False))
        for parameter in [parameter for parameter in given if parameter not in known]:
            if not _is_default(given.pop(parameter), defaults[parameter]):
                raise NotImplementedError(
                    f"the extension gives '{parameter}' to the operator {name}, "
                    f"which does not take that in PyTorch {torch.__version__}"
                )
        return operator._op(**given)

    return call


def _is_default(value: object, default: str) -> bool:
    """Return whether `value` is what a schema means by the text `default`, which is empty if there is none."""
    if not default or isinstance(value, torch.Tensor):
        return False
    try:
        expected = _NAMED_DEFAULTS[default] if default in _NAMED_DEFAULTS else ast.literal_eval(default)
    except (ValueError, SyntaxError):
        return False
    if isinstance(value, list) and isinstance(expected, int):  # as in `int[2] stride=1`
        return all(item == expected for item in value)
    return bool(value == expected)


def operators_are_watched() -> bool:
    """Return whether this thread is in a dispatch mode, a trace, or a transform such as `vmap`."""
    native = torch._C
    return bool(native._len_torch_dispatch_stack() or native._is_tracing() or native._are_functorch_transforms_active())


def maker_like(tensor: torch.Tensor) -> Callable[..., torch.Tensor] | None:
    """Return a function from sizes to a tensor of this one's type and device, for `c/allocation.h` to keep.

    Return None while anything watches or wraps operators, since that would see the extra one, or outlive its time.
    """
    is_wrapped = torch._is_functional_tensor(tensor)
    if operators_are_watched() or is_wrapped or type(tensor) is not torch.Tensor or tensor.is_quantized:
        return None
    maker: Callable[..., torch.Tensor] = tensor.new_empty(0).new
    return maker


def without_overrides(
    function: Callable[..., object], arguments: tuple[object, ...], keywords: dict[str, object] | None = None
) -> object:
    """Call a function with `__torch_function__` turned off, for both subclasses and modes."""
    with torch._C.DisableTorchFunction():
        return function(*arguments, **(keywords or {}))
