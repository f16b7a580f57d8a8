"""An entry: a kernel or a launcher with named parameters, whose values make its variants."""

from __future__ import annotations

import operator
from collections.abc import Mapping

from blake3 import blake3

from ..base import ArgumentError, NamedTuple, record, record_key, record_lines, suggest
from ..cxx import canonical
from .arch import Arch
from .dtypes import SPELLINGS, dtype_name

Values = tuple[str, ...]  # canonical C++ text for each of an entry's parameters
UNDEFINED = "<undefined>"  # the value of a define that is not defined at all
MODES = ("release", "lineinfo", "debug")
_FIRST_GPU_WITH_SPECIFIC_TARGET = 90  # `sm_90a`
_SORTED_DIGITS = 24  # numbers are padded to this many, so that they sort as text


class Entry(NamedTuple):
    """A function that a manifest lists, with all that says how to compile it.

    Its parameters are its template parameters and its defines. All C++ text is canonical.
    """

    # These fields are in the variant key.
    name: str
    function: str
    template: tuple[str, ...] | None  # None for a function that is no template
    defines: tuple[str, ...]  # sorted
    options: tuple[str, ...]
    signature: str | None
    globals: tuple[str, ...]  # sorted
    constants: tuple[tuple[str, str], ...]  # sorted: a name and its expression
    snapshot: str  # the digest of its sources' listing
    launcher: bool = False  # a host function that launches kernels, not a kernel
    host: tuple[str, ...] = ()  # sorted: a launcher's parameters that point to host memory
    extension: str = ""  # the import name of the extension whose library it is, or whose source
    arch_list: tuple[Arch, ...] = ()  # for a CUDA source of one: the virtual targets that its host code was built for

    # These are not.
    defaults: Mapping[str, str] = {}  # by parameter
    spellings: Mapping[str, Mapping[str, str]] = {}  # parameter, then dtype: the listed C++ type
    archs: tuple[Arch, ...] = ()
    own_archs: bool = False  # the entry has its own list, which `--arch` leaves alone
    specific: bool = False  # JIT targets `sm_90a` rather than `sm_90`
    shard: int = 0  # the most variants in one unit; 0 leaves that to `compiler/shards.py`
    budget: Mapping[str, int] = {}  # the most of each resource that a kernel may use
    requires: tuple[Arch, ...] = ()  # if any, it exists only on GPUs that could run the PTX of one of them
    fixed_defines: Mapping[str, str] = {}  # the defines that have one value in all listed variants
    uses_variables: bool = False  # some listed variant has a variable in its state; only a build can tell

    @property
    def names(self) -> tuple[str, ...]:
        """The parameters, in the order of a variant's values."""
        return (self.template or ()) + self.defines

    @property
    def unit(self) -> str:
        """The name of its file, if it is a source of an extension."""
        return self.name.partition(":")[2] if self.extension else ""

    @property
    def is_for_host(self) -> bool:
        """Whether it is a part of an extension that has no device code, and so no targets."""
        return bool(self.extension) and not self.unit.endswith(".cu")

    @property
    def module(self) -> tuple[object, ...] | None:
        """A value that is equal for functions which plain nvcc would compile together. It is None for a template."""
        if self.template is not None or "<" in self.function or self.extension:
            return None
        return (self.snapshot, self.options, self.defines, self.launcher)

    def fields(self) -> list[tuple[str, str]]:
        """Return the part of the variant key's record that all its variants share."""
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
        if self.extension:
            fields.append(("extension", self.extension))
            fields += [("virtual target", str(arch)) for arch in self.arch_list]
        return fields

    def family(self) -> str:
        """Return one key for all the variants that this entry can have."""
        return record_key("family 1", self.fields())

    def keys(self, rows: list[Values]) -> list[str]:
        """Return the variant key of each row: the digest of the shared record, then a `value` field per parameter."""
        shared = blake3(record("variant 1", self.fields()))  # hashed once, since there can be 100,000 rows
        keys = []
        for values in rows:
            hasher = shared.copy()
            hasher.update(record_lines([("value", value) for value in values]))
            keys.append(hasher.hexdigest())
        return keys

    def label(self, values: Values) -> str:
        """Return a variant's name in messages, as in `scale(T=float, N=4)`. Defines that never vary are left out."""
        params = self.params(values)
        pairs = [f"{name}={value}" for name, value in params.items() if self.fixed_defines.get(name) != value]
        if not pairs:
            return self.name
        return f"{self.name}({', '.join(pairs)})"

    def params(self, values: Values) -> dict[str, str]:
        """Return a variant's values by the names of their parameters."""
        return dict(zip(self.names, values, strict=True))

    def targeting(self, archs: tuple[Arch, ...]) -> Entry:
        """Return this entry as it is when built for `archs`."""
        if self.is_for_host:
            return self
        arch_list = tuple(sorted({arch.virtual for arch in archs})) if self.extension else ()
        specific = any(arch.suffix for arch in (*archs, *self.requires))
        return self._replace(archs=archs, specific=specific, arch_list=arch_list)

    def exists_for(self, target: Arch) -> bool:
        """Tell whether `target` has what the entry requires."""
        return not self.requires or any(target.provides(required) for required in self.requires)

    def why_unavailable(self, gpu: int) -> str | None:
        """Say why the entry does not exist on `gpu`, or return None if it does."""
        if not self.requires:
            return None
        unmet = []
        for required in self.requires:
            reason = required.virtual.obstacle(gpu)
            if reason is None:
                return None
            unmet.append(f"{required}, which {reason}")
        return "the entry requires " + " or ".join(unmet)

    def jit_target(self, gpu: int) -> Arch:
        """Return the target for which a miss on `gpu` is compiled."""
        if self.specific and gpu >= _FIRST_GPU_WITH_SPECIFIC_TARGET:
            return Arch(ptx=False, capability=gpu, suffix="a")
        return Arch(ptx=False, capability=gpu)

    def bind(self, params: Mapping[str, object]) -> Values:
        """Return the values that a caller's keywords stand for, with defaults for those that are left out."""
        names = self.names
        for name in params:
            if name not in names:
                raise ArgumentError(f"{self.name} has no parameter '{name}'; {suggest(name, names)}")
        given = {**self.defaults, **params}
        missing = [name for name in names if name not in given]
        if missing:
            raise ArgumentError(f"{self.name} needs a value for {', '.join(missing)}")
        values = tuple([self._spell_value(name, given[name]) for name in names])
        self.check_packs(values)
        return values

    def _spell_value(self, name: str, value: object) -> str:
        """Return a caller's value for the parameter `name` as C++ text. None leaves a define undefined."""
        if value is None:
            value = UNDEFINED
        try:
            text = spell(value, self.spellings.get(name, {}))
            if text == UNDEFINED and name not in self.defines:
                raise ArgumentError("expected str, int, bool or a dtype; only a define can be None")
        except ArgumentError as error:
            raise ArgumentError(f"{self.name}, parameter {name}: {error}") from None
        return text

    def check_packs(self, values: Values) -> None:
        """Refuse an empty template argument before others, which would move them up by one place.

        That cannot happen if `function` gives each argument its place, as `f<A, B>` does.
        """
        if "" not in values or "<" in self.function:
            return
        arguments = values[: len(self.template or ())]
        if "" not in arguments:
            return
        first_empty = arguments.index("")
        if any(arguments[first_empty:]):
            name = self.names[first_empty]
            raise ArgumentError(f"{self.name}, parameter {name}: only a pack at the end can be empty")


class Scope(NamedTuple):
    """What variants must have in common to share a variable. Under plain nvcc they would be in one unit."""

    snapshot: str
    options: tuple[str, ...]
    defines: tuple[tuple[str, str], ...]  # those that are defined, with their values


class Variant(NamedTuple):
    """An entry with one value for each of its parameters."""

    entry: Entry
    values: Values
    key: str
    skipped: tuple[Arch, ...] = ()  # targets that `exclude` leaves out

    def __str__(self) -> str:
        return self.entry.label(self.values)

    @property
    def scope(self) -> Scope:
        """Its sources, options and defines."""
        entry = self.entry
        pairs = zip(entry.defines, self.values[len(entry.template or ()) :], strict=True)
        return Scope(entry.snapshot, entry.options, tuple(pair for pair in pairs if pair[1] != UNDEFINED))

    @property
    def archs(self) -> tuple[Arch, ...]:
        """The targets that it is built for: its entry's, but for those that are excluded or lack what it requires."""
        entry = self.entry
        if not self.skipped and not entry.requires:  # for speed, since this is so for most
            return entry.archs
        return tuple(arch for arch in entry.archs if arch not in self.skipped and entry.exists_for(arch))


def spell(value: object, listed_types: Mapping[str, str]) -> str:
    """Return `value` as canonical C++ text. A dtype becomes its type in `listed_types`, or else the usual one."""
    if isinstance(value, str):
        return canonical(str.__str__(value))  # a subclass, such as an enum, may print as something else
    if isinstance(value, bool) or dtype_name(type(value)) == "bool":
        return "true" if value else "false"
    dtype = dtype_name(value)
    if dtype:
        if dtype not in listed_types and dtype not in SPELLINGS:
            raise ArgumentError(f"the dtype {dtype} has no usual C++ type; pass the type's name")
        return listed_types.get(dtype) or SPELLINGS[dtype][0]
    try:
        return str(operator.index(value))  # type: ignore[arg-type]
    except (TypeError, ValueError):
        raise ArgumentError(
            f"expected str, int, bool or a dtype, got {type(value).__name__}; pass C++ text as a str"
        ) from None


def as_keywords(params: Mapping[str, str]) -> dict[str, str | None]:
    """Return parameters as a caller passes them, with None for a define that is undefined."""
    return {name: None if value == UNDEFINED else value for name, value in params.items()}


def natural_order(variant: Variant) -> tuple[str, list[str]]:
    """Return a key that sorts variants by entry and then by values, with 64 before 128."""
    values = [value.zfill(_SORTED_DIGITS) if value.isdigit() else value for value in variant.values]
    return variant.entry.name, values
