"""An entry: a kernel with named parameters, whose values make its variants."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from typing import Any, NamedTuple

from blake3 import blake3

from . import _record
from ._arch import Arch, parse_arch
from ._dtypes import SPELLINGS, dtype_name
from ._errors import ArgumentError, suggest
from ._shape import Malformed, Maybe, expect
from ._tokens import canonical

Values = tuple[str, ...]
DEFAULT_SHARD = 128

_SHAPE = {
    "function": str,
    "template": Maybe([str]),
    "defines": [str],
    "options": [str],
    "signature": Maybe(str),
    "globals": [str],
    "constants": [(str, str)],
    "snapshot": str,
    "defaults": {str: str},
    "spellings": {str: {str: str}},
    "archs": [str],
    "own_archs": bool,
    "specific": bool,
    "shard": int,
    "budget": {str: int},
}


class Entry(NamedTuple):
    """All C++ text is canonical. The fields down to `snapshot` are in the variant key; the rest are not."""

    name: str
    function: str
    template: tuple[str, ...] | None  # None for a function that is no template
    defines: tuple[str, ...]  # sorted
    options: tuple[str, ...]
    signature: str | None
    globals: tuple[str, ...]  # sorted
    constants: tuple[tuple[str, str], ...]  # sorted
    snapshot: str
    defaults: Mapping[str, str] = {}
    spellings: Mapping[str, Mapping[str, str]] = {}  # parameter, then dtype: the listed C++ type
    archs: tuple[Arch, ...] = ()
    own_archs: bool = False  # the entry has its own list, which `--arch` leaves alone
    specific: bool = False  # JIT targets `sm_90a` rather than `sm_90`
    shard: int = DEFAULT_SHARD
    budget: Mapping[str, int] = {}

    @property
    def names(self) -> tuple[str, ...]:
        """The parameters, in the order of a variant's values."""
        return (self.template or ()) + self.defines

    def fields(self) -> list[tuple[str, str]]:
        """The part of the variant key's record that all variants share."""
        fields = [("name", self.name), ("function", self.function), ("snapshot", self.snapshot)]
        if self.template is not None:
            fields.append(("template", ",".join(self.template)))
        if self.signature is not None:
            fields.append(("signature", self.signature))
        fields += [("define", name) for name in self.defines]
        fields += [("option", option) for option in self.options]
        fields += [("global", name) for name in self.globals]
        fields += [("constant", f"{name}={text}") for name, text in self.constants]
        return fields

    def family(self) -> str:
        return _record.key("family 1", self.fields())

    def keys(self, rows: list[Values]) -> list[str]:
        """The variant key of each row: the shared record, then one `value` field per parameter."""
        shared = blake3(_record.record("variant 1", self.fields()))
        keys = []
        for values in rows:
            hasher = shared.copy()
            hasher.update(_record.lines([("value", value) for value in values]))
            keys.append(hasher.hexdigest())
        return keys

    def label(self, values: Values) -> str:
        pairs = ", ".join(f"{name}={value}" for name, value in self.params(values).items())
        return f"{self.name}({pairs})" if pairs else self.name

    def params(self, values: Values) -> dict[str, str]:
        return dict(zip(self.names, values, strict=True))

    def targeting(self, archs: tuple[Arch, ...]) -> Entry:
        return self._replace(archs=archs, specific=any(arch.suffix for arch in archs))

    def jit_target(self, gpu: int) -> Arch:
        return Arch(False, gpu, "a" if self.specific and gpu >= 90 else "")

    def bind(self, params: Mapping[str, object]) -> Values:
        """The values that a caller's keywords stand for."""
        names = self.names
        for name in params:
            if name not in names:
                raise ArgumentError(f"{self.name} has no parameter '{name}'; {suggest(name, names)}")
        if missing := [name for name in names if name not in params and name not in self.defaults]:
            raise ArgumentError(f"{self.name} needs a value for {', '.join(missing)}")
        values = []
        for name in names:
            try:
                given = params[name] if name in params else self.defaults[name]
                values.append(spell(given, self.spellings.get(name, {})))
                if not values[-1] and name not in self.defines:
                    raise ArgumentError("a template argument cannot be empty")
            except ArgumentError as error:
                raise ArgumentError(f"{self.name}, parameter {name}: {error}") from None
        return tuple(values)

    def to_json(self) -> dict[str, Any]:
        fields = self._replace(archs=())._asdict()
        del fields["name"]
        return {**fields, "archs": [str(arch) for arch in self.archs]}

    @classmethod
    def from_json(cls, name: str, data: Any) -> Entry:
        expect(data, _SHAPE)
        fields = {field: tuple(data[field]) if type(data[field]) is list else data[field] for field in _SHAPE}
        fields["constants"] = tuple(map(tuple, data["constants"]))
        fields["archs"] = tuple(map(parse_arch, data["archs"]))
        if data["shard"] < 1:
            raise Malformed("a shard size is not positive")
        return cls(name, **fields)  # type: ignore[arg-type]


class Variant(NamedTuple):
    entry: Entry
    values: Values
    key: str
    skipped: tuple[Arch, ...] = ()  # targets that `exclude` leaves out

    def __str__(self) -> str:
        return self.entry.label(self.values)

    @property
    def archs(self) -> tuple[Arch, ...]:
        archs = self.entry.archs
        return tuple(arch for arch in archs if arch not in self.skipped) if self.skipped else archs


def spell(value: Any, own: Mapping[str, str]) -> str:
    """`value` as canonical C++ text. `own` has the entry's spellings of dtypes."""
    if isinstance(value, str):
        return canonical(value)
    if isinstance(value, bool) or dtype_name(type(value)) == "bool":
        return "true" if value else "false"
    if dtype := dtype_name(value):
        if dtype not in SPELLINGS:
            raise ArgumentError(f"the dtype {dtype} has no usual C++ type; pass the type's name")
        return own.get(dtype, SPELLINGS[dtype][0])
    try:
        return str(operator.index(value))
    except (TypeError, ValueError):
        raise ArgumentError(
            f"expected str, int, bool or a dtype, got {type(value).__name__}; pass C++ text as a str"
        ) from None
