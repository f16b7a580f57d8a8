"""What keeps `import cubinet` short: front doors that open on demand, and the little of `typing` that a hit needs.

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

    class _Fields(type):
        def __new__(cls, name, bases, body):
            if not bases:
                return super().__new__(cls, name, bases, body)
            fields = body["__annotations__"]
            made = collections.namedtuple(name, fields, defaults=[body[field] for field in fields if field in body])
            for member in body.keys() - fields.keys():
                setattr(made, member, body[member])
            return made

    class NamedTuple(metaclass=_Fields):
        """As `typing`'s, for a module that has `from __future__ import annotations`."""


def on_demand(package: str, **modules: str) -> Callable[[str], object]:
    """Return a `__getattr__` for `package` that imports each name from its module when it is first asked for.

    Each keyword is a name, and its value is the module that defines it, relative to the package.
    """
    namespace = vars(sys.modules[package])

    def find(name: str) -> object:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = __import__(modules[name], namespace, fromlist=[name], level=1)
        namespace[name] = getattr(module, name)
        return namespace[name]

    return find
