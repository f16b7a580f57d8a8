"""An entry: a kernel or a launcher with named parameters, whose values make its variants."""

from __future__ import annotations

import operator
from collections.abc import Mapping

from blake3 import blake3

from ..base import ArgumentError, NamedTuple, record, record_key, record_lines, suggest
from ..cxx import canonical
from .arch import Arch
from .dtypes import SPELLINGS, dtype_name

Values = tuple[str, ...]
UNDEFINED = "<undefined>"  # the value of a define that is not defined at all
MODES = ("release", "lineinfo", "debug")


class Entry(NamedTuple):
    """All C++ text is canonical. The fields down to `host` are in the variant key; the rest are not."""

    name: str
    function: str
    template: tuple[str, ...] | None  # None for a function that is no template
    defines: tuple[str, ...]  # sorted
    options: tuple[str, ...]
    signature: str | None
    globals: tuple[str, ...]  # sorted
    constants: tuple[tuple[str, str], ...]  # sorted
    snapshot: str
    launcher: bool = False  # a host function that launches kernels, not a kernel
    host: tuple[str, ...] = ()  # sorted: a launcher's parameters that point to host memory
    defaults: Mapping[str, str] = {}
    spellings: Mapping[str, Mapping[str, str]] = {}  # parameter, then dtype: the listed C++ type
    archs: tuple[Arch, ...] = ()
    own_archs: bool = False  # the entry has its own list, which `--arch` leaves alone
    specific: bool = False  # JIT targets `sm_90a` rather than `sm_90`
    shard: int = 0  # the most variants in one unit; 0 leaves that to `compiler/shards.py`
    budget: Mapping[str, int] = {}
    requires: tuple[Arch, ...] = ()  # if any, it exists only on GPUs that could run the PTX of one of them
    fixed_defines: Mapping[str, str] = {}  # the defines that have one value in all listed variants

    @property
    def names(self) -> tuple[str, ...]:
        """The parameters, in the order of a variant's values."""
        return (self.template or ()) + self.defines

    @property
    def module(self) -> tuple[object, ...] | None:
        """Equal for functions that are no templates, and that plain nvcc would compile together. Else None."""
        is_plain = self.template is None and "<" not in self.function
        return (self.snapshot, self.options, self.defines, self.launcher) if is_plain else None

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
        if self.launcher:
            fields.append(("launcher", ",".join(self.host)))
        return fields

    def family(self) -> str:
        """A key for all the variants that this entry can have."""
        return record_key("family 1", self.fields())

    def keys(self, rows: list[Values]) -> list[str]:
        """The variant key of each row: the shared record, then one `value` field per parameter."""
        shared = blake3(record("variant 1", self.fields()))
        keys = []
        for values in rows:
            hasher = shared.copy()
            hasher.update(record_lines([("value", value) for value in values]))
            keys.append(hasher.hexdigest())
        return keys

    def label(self, values: Values) -> str:
        """A variant's name in messages, as in `scale(T=float, N=4)`."""
        varying = {name: value for name, value in self.params(values).items() if self.fixed_defines.get(name) != value}
        pairs = ", ".join(map("=".join, varying.items()))
        return f"{self.name}({pairs})" if pairs else self.name

    def params(self, values: Values) -> dict[str, str]:
        return dict(zip(self.names, values, strict=True))

    def targeting(self, archs: tuple[Arch, ...]) -> Entry:
        """This entry, built for `archs`."""
        return self._replace(archs=archs, specific=any(arch.suffix for arch in (*archs, *self.requires)))

    def exists_for(self, target: Arch) -> bool:
        return not self.requires or any(map(target.provides, self.requires))

    def why_unavailable(self, gpu: int) -> str | None:
        """Why it does not exist on `gpu`, or None if it does."""
        reasons = [required.virtual.obstacle(gpu) for required in self.requires]
        if not reasons or not all(reasons):
            return None
        return "the entry requires " + " or ".join(map("{}, which {}".format, self.requires, reasons))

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
                values.append(spell(UNDEFINED if given is None else given, self.spellings.get(name, {})))
                if name not in self.defines and values[-1] == UNDEFINED:
                    raise ArgumentError("expected str, int, bool or a dtype; only a define can be None")
            except ArgumentError as error:
                raise ArgumentError(f"{self.name}, parameter {name}: {error}") from None
        self.check_packs(tuple(values))
        return tuple(values)

    def check_packs(self, values: Values) -> None:
        """An empty value before others would move them up, unless `function` gives each its place."""
        if "" in values and "<" not in self.function:
            arguments = values[: len(self.template or ())]
            if "" in arguments and any(arguments[(at := arguments.index("")) :]):
                raise ArgumentError(f"{self.name}, parameter {self.names[at]}: only a pack at the end can be empty")


class Variant(NamedTuple):
    """An entry with one value for each of its parameters."""

    entry: Entry
    values: Values
    key: str
    skipped: tuple[Arch, ...] = ()  # targets that `exclude` leaves out

    def __str__(self) -> str:
        return self.entry.label(self.values)

    @property
    def archs(self) -> tuple[Arch, ...]:
        entry = self.entry
        if not self.skipped and not entry.requires:
            return entry.archs
        return tuple(arch for arch in entry.archs if arch not in self.skipped and entry.exists_for(arch))


def spell(value: object, own: Mapping[str, str]) -> str:
    """`value` as canonical C++ text. `own` has the entry's spellings of dtypes."""
    if isinstance(value, str):
        return canonical(str.__str__(value))  # a subclass, such as an enum, may print as something else
    if isinstance(value, bool) or dtype_name(type(value)) == "bool":
        return "true" if value else "false"
    if dtype := dtype_name(value):
        if dtype not in own and dtype not in SPELLINGS:
            raise ArgumentError(f"the dtype {dtype} has no usual C++ type; pass the type's name")
        return own.get(dtype) or SPELLINGS[dtype][0]
    try:
        return str(operator.index(value))  # type: ignore[arg-type]
    except (TypeError, ValueError):
        raise ArgumentError(
            f"expected str, int, bool or a dtype, got {type(value).__name__}; pass C++ text as a str"
        ) from None


def natural_order(variant: Variant) -> tuple[str, list[str]]:
    """Sorts 64 before 128."""
    return variant.entry.name, [value.zfill(24) if value.isdigit() else value for value in variant.values]
