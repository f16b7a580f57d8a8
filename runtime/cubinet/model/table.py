"""Reads and writes an image's table, the JSON beside a fatbin in bundles and stores.

`docs/reference/formats.md` specifies it. Its fields are:

    arch, driver    the target, and the least driver that can load the code
    fatbin, host    the digests of the device code, and of any host code
    kernels         a slot for each function, with its symbol, its resources, its effects and the index of its signature
    signatures      lists of parameters, each with the index of its type
    types           each type once. Members and elements have the index of an earlier type

Each slot is on a line of its own, so a look-up parses and checks only the one that it needs.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence

from ..base import ArgumentError, Malformed, Maybe, NamedTuple, digest, expect, parse_json, to_json
from .arch import Arch, parse_arch
from .dtypes import SIZES
from .image import RESOURCES, Effects, Facts, Image, LauncherFacts
from .params import OPAQUE, Bits, Param, Pointee

DEPTH_LIMIT = 48  # of structs and arrays within each other
_PARAMETER_BYTES_LIMIT = 32768  # CUDA's own limit is 32,764
_VARIABLE_BYTES_LIMIT = 1 << 40
_POINTER_KINDS = ("pointer", "reference")

# The text around the slots. JSON escapes a newline in a string, so these can match nowhere else.
_BEFORE_SLOTS = b'"kernels":[\n'
_BETWEEN_SLOTS = b",\n"
_AFTER_SLOTS = b"\n]"

# The shapes of the JSON, as `base/schema.py` checks them.
_TABLE = {
    "arch": str,
    "driver": int,
    "fatbin": str,
    "host": Maybe(str),
    "kernels": [dict],
    "signatures": [list],
    "types": Maybe([dict]),
}
_LAUNCHER = {
    "entry_point": int,
    "result": Maybe(int),
    "kernels": {str: {str: int}},
    # Format 2 has none of the rest.
    "optional": Maybe(int),
    "enumerators": Maybe({str: int}),
    "uses_cuda": Maybe(bool),
    "units": Maybe({str: str}),
    "references": Maybe([str]),
}
_EFFECTS = {  # what is empty or false is left out
    "calls": Maybe([str]),
    "uncapturable": Maybe([str]),
    "reads_indirectly": Maybe(bool),
    "finds_addresses": Maybe(bool),
    "writes_const": Maybe(bool),
}
_SLOT = {
    "symbol": str,
    "signature": int,
    "constants": {str: int},
    "globals": {str: str},
    "variables": Maybe({str: int}),
    "launcher": Maybe(_LAUNCHER),
    "unit_kernels": Maybe({str: {str: int}}),
    "state": Maybe({str: str}),
    "effects": Maybe(_EFFECTS),
    **dict.fromkeys(RESOURCES, Maybe(int)),
}
_SIGNATURE = [(Maybe(str), Maybe(int), int)]  # name, offset, type
_TYPE = {
    "type": str,
    "size": int,
    "kind": str,
    "pointee": Maybe((str, int, int, bool)),  # kind, size, alignment, const
    "members": Maybe([(Maybe(str), int, int, Maybe((int, int)))]),  # name, offset, type, bits
    "element": Maybe(int),
    "layout": Maybe(int),  # the type that it points to
}


class EncodedImage(NamedTuple):
    """One image as it is stored."""

    table: bytes
    fatbin: bytes
    host: bytes = b""  # a shared object, if it has host code


def encode_table(arch: Arch, least_driver: int, fatbin: bytes, host: bytes, slots: Iterable[Facts]) -> bytes:
    """Return the table of an image that has this code, and a slot for each of `slots`."""
    encoder = _SlotEncoder()
    lines = [encoder.encode(facts) for facts in slots]
    table: dict[str, object] = {
        "arch": str(arch),
        "driver": least_driver,
        "fatbin": digest(fatbin),
        "kernels": [],
        "signatures": list(encoder.signatures),
        "types": [dict(fields) for fields in encoder.types],
    }
    if host:
        table["host"] = digest(host)
    kernels = _BEFORE_SLOTS + _BETWEEN_SLOTS.join(lines) + _AFTER_SLOTS
    return to_json(table).replace(b'"kernels":[]', kernels, 1)


class _SlotEncoder:
    """Encodes the slots of one table, and numbers the distinct signatures and types that they refer to."""

    def __init__(self) -> None:
        self.signatures: dict[tuple[object, ...], int] = {}  # by their rows
        self.types: dict[tuple[tuple[str, object], ...], int] = {}  # by their fields
        self._signature_of: dict[tuple[Param, ...], int] = {}  # for speed: most slots repeat an earlier signature

    def encode(self, facts: Facts) -> bytes:
        """Return the line for one function's slot."""
        slot = {name: getattr(facts, name) for name in ("symbol", "constants", "globals", *RESOURCES)}
        slot["signature"] = self._signature_index(facts.params)
        if facts.variables:
            variables = sorted(facts.variables.items())
            slot["variables"] = {name: self._type_index(variable) for name, variable in variables}
        if facts.launcher:
            slot["launcher"] = facts.launcher._asdict()
            if facts.launcher.units is None:
                del slot["launcher"]["units"]
            if not any(facts.launcher.references):
                del slot["launcher"]["references"]
            if facts.launcher.result:
                slot["launcher"]["result"] = self._type_index(facts.launcher.result)
        if facts.unit_kernels is not None:
            slot["unit_kernels"] = facts.unit_kernels
        if facts.state is not None:
            slot["state"] = facts.state
        if facts.effects is not None:
            slot["effects"] = {name: value for name, value in facts.effects._asdict().items() if value}
        return to_json(slot)

    def _signature_index(self, params: tuple[Param, ...]) -> int:
        """Return the index of the signature with these parameters, which is added if it is new."""
        index = self._signature_of.get(params)
        if index is None:
            rows = tuple((param.name, param.offset, self._type_index(param)) for param in params)
            index = self.signatures.setdefault(rows, len(self.signatures))
            self._signature_of[params] = index
        return index

    def _type_index(self, param: Param) -> int:
        """Return the index of the type of `param`. A new type is added after those that it holds."""
        fields: dict[str, object] = {"type": param.type, "size": param.size, "kind": param.kind}
        if param.pointee:
            pointee = param.pointee
            fields["pointee"] = (pointee.kind, pointee.size, pointee.align, pointee.const)
            if pointee.layout:
                fields["layout"] = self._type_index(pointee.layout)
        if param.members is not None:
            fields["members"] = tuple(
                (member.name, member.offset, self._type_index(member), member.bits) for member in param.members
            )
        if param.element:
            fields["element"] = self._type_index(param.element)
        return self.types.setdefault(tuple(fields.items()), len(self.types))


def checked_type(param: Param) -> Param:
    """Return `param` as its users see it, with library types recognised. Raise `Malformed` unless its parts fit."""
    if not 0 < param.size <= _VARIABLE_BYTES_LIMIT or not _fits_its_kind(param):
        raise Malformed("a type has an unknown kind or an impossible size")
    for member in param.members or ():
        offset = member.offset or 0
        shift, width = member.bits or (0, 8 * member.size)
        end_bit = 8 * offset + shift + width
        if offset < 0 or shift < 0 or width < 1 or end_bit > 8 * param.size:
            raise Malformed("a field lies outside its struct")
    points_to_struct = param.kind in _POINTER_KINDS and param.pointee and param.pointee.kind in OPAQUE
    if param.kind == "struct" or points_to_struct:
        from .library_types import recognised  # a hit on a kernel with no struct need not import it

        return recognised(param)
    return param


def _fits_its_kind(param: Param) -> bool:
    """Tell whether `param` is of a known kind, and has the size and the parts that the kind needs."""
    if param.kind in _POINTER_KINDS:
        return param.size == 8 and param.pointee is not None and param.pointee.align > 0
    if param.kind == "array":
        return param.element is not None and param.element.size != 0 and param.size % param.element.size == 0
    if param.kind == "enum":
        return param.size <= 16
    if param.kind in ("struct", "union"):
        return True
    return param.size == SIZES.get(param.kind)


def _effects(stored: object) -> Effects | None:
    """Return the effects that a slot has, or None if it has no record of them."""
    if stored is None:
        return None
    fields = expect(stored, _EFFECTS)
    return Effects(
        calls=tuple(fields.get("calls") or ()),
        uncapturable=tuple(fields.get("uncapturable") or ()),
        reads_indirectly=bool(fields.get("reads_indirectly")),
        finds_addresses=bool(fields.get("finds_addresses")),
        writes_const=bool(fields.get("writes_const")),
    )


class _NestedType(NamedTuple):
    """A decoded type, and how many levels of structs and arrays lie within it."""

    param: Param
    depth: int


class _TypeDecoder:
    """Decodes the types of one table, each when it is first needed."""

    def __init__(self, records: Sequence[object], interpret: Callable[[Param], Param]) -> None:
        self._records = records
        self._interpret = interpret
        self._decoded: dict[int, _NestedType] = {}

    def get(self, index: int, holders: int = 0) -> _NestedType:
        """Return the type with this index, which lies within `holders` others."""
        if not 0 <= index < len(self._records) or holders > DEPTH_LIMIT:  # which also ends a type that holds itself
            raise Malformed("a type is missing, or nested too deeply")
        if index not in self._decoded:
            self._decoded[index] = self.decode(self._records[index], holders)
        return self._decoded[index]

    def decode(self, stored: object, holders: int = 0) -> _NestedType:
        """Decode the record of a type that lies within `holders` others."""
        record = expect(stored, _TYPE)
        pointee = members = element = None
        depth = 0
        if record.get("pointee"):
            pointee = Pointee(*record["pointee"])
            if record.get("layout") is not None:
                layout, layout_depth = self.get(record["layout"], holders + 1)
                pointee = pointee._replace(layout=layout)
                depth = layout_depth + 1
        if record.get("members") is not None:
            decoded = []
            for name, offset, index, bits in record["members"]:
                member = self.get(index, holders + 1)
                decoded.append(member.param._replace(name=name, offset=offset, bits=Bits(*bits) if bits else None))
                depth = max(depth, member.depth + 1)
            members = tuple(decoded)
        if record.get("element") is not None:
            element, element_depth = self.get(record["element"], holders + 1)
            depth = max(depth, element_depth + 1)
        if depth > DEPTH_LIMIT:  # counting holders is not enough, since inner types may have been decoded before
            raise Malformed("a type is nested too deeply")
        param = Param(None, record["type"], record["size"], 0, record["kind"], pointee, members, element)
        return _NestedType(self._interpret(param), depth)


class Table:
    """An image's table, as `encode_table` wrote it. Any fault in it raises `Malformed`."""

    def __init__(self, data: bytes, interpret: Callable[[Param], Param] = checked_type) -> None:
        """Parse all of `data` but its slots. Each type will pass through `interpret` as it is decoded."""
        head, opening, rest = data.partition(_BEFORE_SLOTS)
        lines, closing, tail = rest.partition(_AFTER_SLOTS)
        table = parse_json(head + opening + closing + tail, _TABLE)
        try:
            self.arch = parse_arch(table["arch"])
        except ArgumentError as error:
            raise Malformed(str(error)) from None
        self.least_driver: int = table["driver"]
        self.fatbin: str = table["fatbin"]  # a digest
        self.host: str | None = table.get("host")  # a digest
        # The same JSON without those lines is a table too. Its slots have then been parsed with the rest.
        self._slots: Sequence[object] = lines.split(_BETWEEN_SLOTS) if lines else table["kernels"]
        self.size = len(self._slots)
        self._signatures: list[object] = table["signatures"]
        self._types = _TypeDecoder(table.get("types") or (), interpret)
        self._decoded_params: dict[Hashable, tuple[Param, ...]] = {}  # for speed: most slots share a signature

    def image(self, slot: int, fatbin: bytes, host: bytes, origin: str) -> Image:
        """Return the image as the function in `slot` sees it. The caller has fetched its code from `origin`."""
        return Image(self.arch, self.facts(slot), fatbin, self.fatbin, origin, host)

    def facts(self, slot: int) -> Facts:
        """Return what the table says of the function in `slot`."""
        if not 0 <= slot < self.size:
            raise Malformed("a variant names a slot that its image lacks")
        stored = self._slots[slot]
        record = parse_json(stored, _SLOT) if isinstance(stored, bytes) else expect(stored, _SLOT)
        if not 0 <= record["signature"] < len(self._signatures):
            raise Malformed("a kernel names a signature that its image lacks")
        params = self._params(record["signature"], record)
        launcher = self._launcher(record["launcher"], len(params)) if record.get("launcher") else None
        variables = record.get("variables") or {}
        return Facts(
            symbol=record["symbol"],
            params=params,
            constants=record["constants"],
            globals=record["globals"],
            variables={name: self._types.get(index).param for name, index in variables.items()},
            launcher=launcher,
            unit_kernels=record.get("unit_kernels"),
            state=record.get("state"),
            effects=_effects(record.get("effects")),
            **{name: record.get(name) for name in RESOURCES},
        )

    def _launcher(self, stored: object, parameter_count: int) -> LauncherFacts:
        """Return what only a launcher's slot has."""
        fields = expect(stored, _LAUNCHER)
        optional = fields.get("optional") or 0
        if not self.host:
            raise Malformed("a launcher lacks its host code")
        if not 0 <= optional <= parameter_count:
            raise Malformed("a launcher has more default arguments than parameters")
        result = fields.get("result")
        return LauncherFacts(
            entry_point=fields["entry_point"],
            result=None if result is None else self._types.get(result).param,
            kernels=fields["kernels"],
            optional=optional,
            enumerators=fields.get("enumerators"),
            uses_cuda=fields.get("uses_cuda") is not False,
            units=fields.get("units"),
            references=tuple(fields.get("references") or ()),
        )

    def _params(self, signature: int, slot: Mapping[str, object]) -> tuple[Param, ...]:
        """Return the parameters of `signature`. The older formats, which override this, need the `slot` too."""
        if signature not in self._decoded_params:
            rows = expect(self._signatures[signature], _SIGNATURE)
            params = [self._parameter(name, offset, self._types.get(index).param) for name, offset, index in rows]
            self._decoded_params[signature] = tuple(params)
        return self._decoded_params[signature]

    @staticmethod
    def _parameter(name: str | None, offset: int | None, of_type: Param) -> Param:
        """Return a parameter with this name, offset and type, if a kernel can have one."""
        if of_type.size > _PARAMETER_BYTES_LIMIT or not 0 <= (offset or 0) <= _PARAMETER_BYTES_LIMIT:
            raise Malformed("a parameter has an impossible size")
        return of_type._replace(name=name, offset=offset)
