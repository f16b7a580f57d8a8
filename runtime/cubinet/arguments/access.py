"""What a function may do with the memory that its arguments point to, as far as its parameters' types tell."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from ..model import Param, Strided, TensorMap
from .structs import by_name


def accesses(param: Param | None, value: object) -> Iterator[tuple[object, bool]]:
    """Each value that is passed for a pointer or a tensor map, and whether its memory may be written.

    So that none is missed, a value that has no known parameter counts as written, as do the bytes of a struct that
    may hold a pointer. Structs are given as mappings, tuples or lists.
    """
    if isinstance(value, TensorMap):
        yield value.array, not value.options.get("read_only")
    elif isinstance(value, Mapping):
        fields = {field.name: field for field in param.fields} if param else {}
        for name, held in value.items():
            yield from accesses(fields.get(name), held) if name is not ... else ()
    elif isinstance(value, tuple | list):
        members = param.members or () if param else ()
        if param and (named := by_name(param, value)):
            yield from accesses(param, named)
            return
        for index, held in enumerate(value):
            yield from accesses(members[index] if index < len(members) else param and param.element, held)
    elif value is not None and (param is None or _may_point(param)):
        const = param is not None and param.pointee is not None and param.pointee.const
        yield value.array if isinstance(value, Strided) else value, not const


def _may_point(param: Param) -> bool:
    if param.kind in ("struct", "union"):
        return param.members is None or any(map(_may_point, param.members))
    return _may_point(param.element) if param.element else bool(param.pointee) or param.kind == "tensor_map"
