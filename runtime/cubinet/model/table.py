"""An image's table: the JSON beside a fatbin, in a bundle and in the stores. `docs/formats.md` specifies it.

It has one slot for each kernel. A look-up checks and decodes only the slot that it needs.
A signature has only what every cubinet understands. Layouts and the types of globals are beside it, in `types`.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence

from ..base import ArgumentError, Malformed, Maybe, NamedTuple, digest, expect, parse_json, to_json
from .arch import Arch, parse_arch
from .dtypes import SCALAR_CODES, SIZES
from .image import Facts, Image, LauncherFacts
from .params import OPAQUE, Bits, Param, Pointee

_PARAMETER_BYTES_LIMIT = 32768  # CUDA's own limit is 32,764
_VARIABLE_BYTES_LIMIT = 1 << 40
DEPTH_LIMIT = 48  # of structs and arrays within each other
_SLOTS_PARSED_AT_ONCE = 128  # a table with more has a line for each, which is parsed only when it is needed
_OPENING, _BETWEEN, _CLOSING = b'"kernels":[\n', b",\n", b"\n]"

_TABLE: dict[str, object] = {"arch": str, "driver": int, "fatbin": str, "signatures": [list], "kernels": [dict]}
_TABLE |= {"types": Maybe([dict]), "host": Maybe(str)}
_POINTEE = Maybe((str, int, int, bool, ...))
_PARAM = (Maybe(str), str, int, Maybe(int), str, _POINTEE, ...)
_TYPE = {
    "type": str,
    "size": int,
    "kind": str,
    "pointee": _POINTEE,
    "members": Maybe([(Maybe(str), int, int, Maybe((int, int)), ...)]),
    "element": Maybe(int),
}
_TYPED = {
    "layouts": Maybe([Maybe(int)]),
    "variables": Maybe({str: int}),
    "launcher": Maybe({"entry_point": int, "result": Maybe(int), "kernels": {str: {str: int}}}),
}
_KERNEL = {
    "symbol": str,
    "signature": int,
    "registers": Maybe(int),
    "spills": Maybe(int),
    "stack": Maybe(int),
    "shared": Maybe(int),
    "code": Maybe(int),
    "constants": {str: int},
    "globals": {str: str},
}


class EncodedImage(NamedTuple):
    """One image as it is stored."""

    table: bytes
    fatbin: bytes
    host: bytes = b""  # a shared object, if its slots are launchers


def encode_table(arch: Arch, least_driver: int, fatbin: bytes, host: bytes, slots: Iterable[Facts]) -> bytes:
    """Kernels share equal signatures, and equal types."""
    signatures: dict[tuple[object, ...], int] = {}
    types: dict[bytes, int] = {}

    def number(param: Param) -> int:
        """A type comes after those that it holds."""
        record: dict[str, object] = {
            "type": param.type,
            "size": param.size,
            "kind": param.kind,
            "pointee": _pointee_row(param),
        }
        if param.members is not None:
            record["members"] = [(one.name, one.offset, number(one), one.bits) for one in param.members]
        if param.element:
            record["element"] = number(param.element)
        return types.setdefault(to_json({name: item for name, item in record.items() if item is not None}), len(types))

    kernels = []
    for facts in slots:
        kernel = {name: getattr(facts, name) for name in _KERNEL if name != "signature"}
        kernel["signature"] = signatures.setdefault(tuple(map(_param_row, facts.params)), len(signatures))
        if any(map(_has_layout, facts.params)):
            kernel["layouts"] = [number(param) if _has_layout(param) else None for param in facts.params]
        if facts.variables:
            kernel["variables"] = {name: number(variable) for name, variable in facts.variables.items()}
        if launcher := facts.launcher:
            kernel["launcher"] = launcher._asdict() | {"result": launcher.result and number(launcher.result)}
        kernels.append(kernel)
    table = {"arch": str(arch), "driver": least_driver, "fatbin": digest(fatbin), "signatures": list(signatures)}
    added = {"types": [parse_json(record, dict) for record in types], "host": host and digest(host)}
    table |= {name: value for name, value in added.items() if value}
    if len(kernels) <= _SLOTS_PARSED_AT_ONCE:
        return to_json({**table, "kernels": kernels})
    lines = _OPENING + _BETWEEN.join(map(to_json, kernels)) + _CLOSING
    return to_json({**table, "kernels": []}).replace(b'"kernels":[]', lines, 1)


def _has_layout(param: Param) -> bool:
    return param.members is not None or param.kind not in (*SCALAR_CODES, "pointer", "reference", "struct")


def _param_row(param: Param) -> tuple[object, ...]:
    kind = "struct" if _has_layout(param) else param.kind
    return param.name, param.type, param.size, param.offset, kind, _pointee_row(param)


def _pointee_row(param: Param) -> tuple[object, ...] | None:
    return (one.kind, one.size, one.align, one.const) if (one := param.pointee) else None


class Table:
    """Reads what `encode_table` wrote. Raises `Malformed`."""

    def __init__(self, data: bytes) -> None:
        head, opening, rest = data.partition(_OPENING)
        lines, closing, tail = rest.partition(_CLOSING)
        table = parse_json(head + opening + closing + tail, _TABLE)
        try:
            self.arch = parse_arch(table["arch"])
        except ArgumentError as error:
            raise Malformed(str(error)) from None
        self.fatbin: str = table["fatbin"]  # a digest
        self.host: str | None = table.get("host")  # a digest
        self._signatures: list[list[object]] = table["signatures"]
        self._kernels: Sequence[object] = lines.split(_BETWEEN) if opening else table["kernels"]
        self._types: list[object] = table.get("types") or []
        self._decoded: dict[int, tuple[Param, int]] = {}  # with how deep each goes
        self.size = len(self._kernels)

    def facts(self, slot: int) -> Facts:
        if not 0 <= slot < len(self._kernels):
            raise Malformed("a variant names a slot that its image lacks")
        row, shape = self._kernels[slot], _KERNEL | _TYPED
        kernel = parse_json(row, shape) if isinstance(row, bytes) else expect(row, shape)
        if not 0 <= kernel["signature"] < len(self._signatures):
            raise Malformed("a kernel names a signature that its image lacks")
        rows = self._signatures[kernel["signature"]]
        if bool(launcher := kernel.get("launcher")) != bool(self.host):
            raise Malformed("a launcher lacks its host code")
        if launcher:
            result = None if launcher.get("result") is None else self._type(launcher["result"], 0)[0]
            launcher = LauncherFacts(launcher["entry_point"], result, launcher["kernels"])
        return Facts(
            launcher=launcher or None,
            params=tuple(map(self._param, rows, itertools.chain(kernel.get("layouts") or (), itertools.repeat(None)))),
            variables={name: self._type(index, 0)[0] for name, index in (kernel.get("variables") or {}).items()},
            **{name: kernel.get(name) for name in _KERNEL if name != "signature"},
        )

    def image(self, slot: int, fatbin: bytes, host: bytes, origin: str) -> Image:
        return Image(self.arch, self.facts(slot), fatbin, self.fatbin, origin, host)

    def _param(self, row: object, layout: int | None) -> Param:
        name, text, size, offset, kind, pointee, *_ = expect(row, _PARAM)
        if not 0 < size <= _PARAMETER_BYTES_LIMIT or not 0 <= (offset or 0) <= _PARAMETER_BYTES_LIMIT:
            raise Malformed("a parameter has an impossible size")
        if layout is None:
            return checked_type(Param(name, text, size, offset, kind, Pointee(*pointee[:4]) if pointee else None))
        laid_out, _ = self._type(layout, 0)
        if laid_out.size != size:
            raise Malformed("a parameter does not match its layout")
        return laid_out._replace(name=name, type=text, offset=offset)

    def _type(self, index: int, above: int) -> tuple[Param, int]:
        """A type that lies within `above` others, and how many levels it has."""
        if not 0 <= index < len(self._types) or above > DEPTH_LIMIT:
            raise Malformed("a type is missing, or nested too deeply")
        if index not in self._decoded:
            record, depths = expect(self._types[index], _TYPE), [0]

            def inner(index: int) -> Param:
                param, depth = self._type(index, above + 1)
                depths.append(depth + 1)
                return param

            pointee, rows, element = map(record.get, ("pointee", "members", "element"))
            members = [
                inner(held)._replace(name=name, offset=offset, bits=bits and Bits(*bits))
                for name, offset, held, bits, *_ in rows or ()
            ]
            param = Param(
                *(None, record["type"], record["size"], 0, record["kind"]),
                pointee=Pointee(*pointee[:4]) if pointee else None,
                members=None if rows is None else tuple(members),
                element=None if element is None else inner(element),
            )
            if max(depths) > DEPTH_LIMIT:
                raise Malformed("a type is nested too deeply")
            self._decoded[index] = checked_type(param), max(depths)
        return self._decoded[index]


def checked_type(param: Param) -> Param:
    """`param` as its users see it, if its parts fit together. Raises `Malformed`."""
    kind, size, element = param.kind, param.size, param.element
    needs = {
        **dict.fromkeys(("pointer", "reference"), param.pointee and param.pointee.align > 0 and size == 8),
        "array": element and element.size and not size % element.size,
        "enum": size <= 16,
        "struct": True,
        "union": True,
    }
    if not needs.get(kind, SIZES.get(kind) == size) or not 0 < size <= _VARIABLE_BYTES_LIMIT:
        raise Malformed("a type has an unknown kind or an impossible size")
    for member in param.members or ():
        shift, width = member.bits or (0, 8 * member.size)
        if min(member.offset or 0, shift, width - 1) < 0 or 8 * (member.offset or 0) + shift + width > 8 * size:
            raise Malformed("a field lies outside its struct")
    if kind == "struct" or (kind in ("pointer", "reference") and param.pointee and param.pointee.kind in OPAQUE):
        from .library_types import recognised

        return recognised(param)
    return param
