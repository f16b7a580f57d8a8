"""Helpers that make the classes, methods and submodules that pybind11 would.

An instance keeps its C++ value in a capsule, whose contents only the library knows.
"""

from __future__ import annotations

import ctypes
import sys
import types
import weakref
from collections.abc import Callable

_Function = Callable[..., object]

# Unlike a function that is written in Python, a builtin does not take `self` unless it is wrapped in this.
_as_method = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object)(("PyInstanceMethod_New", ctypes.pythonapi))


class StaticProperty(property):
    """A property whose functions are given the class."""

    def __get__(self, instance: object, owner: type | None = None) -> object:  # type: ignore[override]
        return super().__get__(owner or type(instance))

    def __set__(self, instance: object, value: object) -> None:
        super().__set__(instance if isinstance(instance, type) else type(instance), value)


class BoundType(type):
    """The class of bound classes. It lets a static property be set through the class."""

    def __setattr__(cls, name: str, value: object) -> None:
        current = next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), None)
        if isinstance(current, StaticProperty) and not isinstance(value, StaticProperty):
            current.__set__(cls, value)
        else:
            super().__setattr__(name, value)


class Instance(metaclass=BoundType):
    """The base of bound classes."""

    __slots__ = ("__weakref__", "_cubinet_instance")  # libraries read the second by this name
    _cubinet_instance: object

    def __init__(self, *arguments: object, **keywords: object) -> None:
        raise TypeError(f"{type(self).__module__}.{type(self).__name__}: No constructor defined!")

    def __getstate__(self) -> object:
        raise TypeError(f"cannot pickle '{type(self).__module__}.{type(self).__name__}' object")


class Iterator:
    """What `make_iterator` gives."""

    def __init__(self, advance: _Function) -> None:
        self._advance = advance

    def __iter__(self) -> Iterator:
        return self

    def __next__(self) -> object:
        return self._advance(self)


def module_name(scope: type | types.ModuleType) -> str:
    """Return the name of a module, or of a class's module."""
    return scope.__module__ if isinstance(scope, type) else scope.__name__


def add_class(
    scope: type | types.ModuleType, name: str, bases: tuple[type, ...], members: dict[str, object]
) -> type[object]:
    """Make a class in a module or in another class."""
    if name in vars(scope):
        raise RuntimeError(f'cannot make the type "{name}": an object with that name is already defined')
    qualified = f"{scope.__qualname__}.{name}" if isinstance(scope, type) else name
    members = {"__module__": module_name(scope), "__qualname__": qualified, **members}
    made = types.new_class(name, bases, exec_body=lambda body: body.update(members))
    setattr(scope, name, made)
    return made


def new_class(
    scope: type | types.ModuleType, name: str, bases: list[type], doc: str | None, has_dict: bool, is_final: bool
) -> type:
    """Make a bound class. It inherits no constructor, since that would make a value of the base's type."""
    members: dict[str, object] = {"__doc__": doc, "__init__": Instance.__init__}
    if not has_dict:
        members["__slots__"] = ()
    if is_final:
        members["__init_subclass__"] = _refuse_subclass
    return add_class(scope, name, tuple(bases) or (Instance,), members)


def _refuse_subclass(subclass: type) -> None:
    raise TypeError(f"type '{subclass.__mro__[1].__name__}' is not an acceptable base type")


def new_exception_type(scope: type | types.ModuleType, name: str, base: type) -> type:
    """Make a class of exception."""
    return add_class(scope, name, (base,), {})


def submodule(parent: types.ModuleType, name: str, doc: str | None) -> types.ModuleType:
    """Return a module inside another, which can then be imported."""
    existing = vars(parent).get(name)
    module = existing if isinstance(existing, types.ModuleType) else types.ModuleType(f"{parent.__name__}.{name}")
    if doc:
        module.__doc__ = doc
    sys.modules[module.__name__] = module
    setattr(parent, name, module)
    return module


def own_attribute(owner: object, name: str) -> object:
    """Return the function that a new overload would join: not one that is inherited."""
    found = vars(owner).get(name)
    return getattr(found, "__func__", found)


def define(owner: object, name: str, function: _Function) -> None:
    """Add a function to a module, or a method to a class."""
    if not isinstance(owner, type):
        setattr(owner, name, function)
        return
    setattr(owner, name, _as_method(function))
    if name == "__eq__" and "__hash__" not in vars(owner):
        type.__setattr__(owner, "__hash__", None)


def define_property(
    owner: type, name: str, getter: _Function | None, setter: _Function | None, doc: str | None, is_static: bool
) -> None:
    """Add a property to a class."""
    kind = StaticProperty if is_static else property
    setattr(owner, name, kind(getter, setter, None, doc or ""))  # type: ignore[arg-type]


def new_instance(bound: type[Instance]) -> Instance:
    """Return an instance that has no value yet."""
    return object.__new__(bound)


def attach(instance: Instance, capsule: object) -> weakref.ref[Instance]:
    """Give an instance its value, and return a reference by which the library can find it again."""
    object.__setattr__(instance, "_cubinet_instance", capsule)
    return weakref.ref(instance)


def first_alive(references: tuple[weakref.ref[Instance], ...]) -> Instance | None:
    """Return the first instance that is not being destroyed."""
    instances = [reference() for reference in references]
    return next((instance for instance in instances if instance is not None), None)


def keep_alive(nurse: object, patient: object) -> None:
    """Keep `patient` for as long as `nurse` lives."""
    weakref.finalize(nurse, id, patient).atexit = False
