"""What keeps `import cubinet` short: names that are imported on demand, and the little of `typing` that a hit needs.

The modules of a bundle hit do not import `typing`, which would add a seventh to their time.
"""

from __future__ import annotations

import collections
import sys
from collections.abc import Callable

__all__ = ["TYPE_CHECKING", "Any", "NamedTuple", "on_demand"]

TYPE_CHECKING = False

if TYPE_CHECKING:
    from typing import Any, NamedTuple
else:
    Any = object  # so that `typing.get_type_hints` finds the name

    class _NamedTupleMeta(type):
        """Turns each subclass of `NamedTuple` into a `collections.namedtuple` with the same fields and methods."""

        def __new__(cls, name, bases, body):
            if not bases:  # `NamedTuple` itself
                return super().__new__(cls, name, bases, body)
            fields = body["__annotations__"]
            defaults = [body[field] for field in fields if field in body]
            tuple_class = collections.namedtuple(name, fields, defaults=defaults)
            for member in body.keys() - fields.keys():
                setattr(tuple_class, member, body[member])
            return tuple_class

    class NamedTuple(metaclass=_NamedTupleMeta):
        """A stand-in for `typing.NamedTuple`, for a module that has `from __future__ import annotations`."""


def on_demand(package: str, **modules: str) -> Callable[[str], object]:
    """Return a `__getattr__` for `package` that imports each name from its module when it is first asked for.

    Each keyword is a name, and its value is the module that defines it, relative to the package.
    """
    namespace = vars(sys.modules[package])

    def import_name(name: str) -> object:
        """Import `name`, and put it in the package, so that Python does not ask again."""
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = __import__(modules[name], namespace, fromlist=[name], level=1)
        namespace[name] = getattr(module, name)
        return namespace[name]

    return import_name
