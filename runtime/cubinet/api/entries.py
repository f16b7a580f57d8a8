"""`Bundle.entries`: what a bundle holds, as an application sees it."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Mapping

from ..base import abbreviate, count
from ..formats import BundleReader, ListedVariant
from ..model import Entry, as_keywords, declaration

_ENTRIES_IN_HELP = 100
_VALUES_IN_HELP = 8


@dataclasses.dataclass(frozen=True, slots=True)  # no tuple, so that it can gain attributes
class EntryInfo:
    """One entry of a bundle, as `Bundle.entries` has it. Values are C++ text, or None for a define that is undefined.

    Attributes:
        name: Its name in the manifest.
        kind: "kernel", "launcher" or "extension", which is also the method of `Bundle` that gives it.
        params: The listed values of each of its template parameters and defines, by name.
        defaults: The value of each parameter that a call may leave out.
        variants: The parameters of each listed variant. Not every combination of `params` need be among them.
    """

    name: str
    kind: str
    params: dict[str, list[str | None]]
    defaults: dict[str, str | None]
    variants: list[dict[str, str | None]]

    def __repr__(self) -> str:
        listed = f"params={self.params!r}, defaults={self.defaults!r}, variants=<{len(self.variants):,}>"
        return f"EntryInfo(name={self.name!r}, kind={self.kind!r}, {listed})"


EntryInfo.__module__ = "cubinet"


class Entries(Mapping[str, EntryInfo]):
    """A bundle's entries, sorted by name. Its variants, which may be many, are read when a value is first needed."""

    def __init__(self, reader: BundleReader) -> None:
        self._reader = reader
        self._entries = {entry.name: entry for entry in reader.entries() if not entry.unit}

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def __getitem__(self, name: str) -> EntryInfo:
        """Return a new record, so that a caller may change what it has."""
        entry = self._entries[name]
        if entry.extension:  # its defines are its build's affair, since `Bundle.extension` takes none
            return EntryInfo(name, "extension", {}, {}, [{}])
        rows = [as_keywords(entry.params(variant.values)) for variant, _ in self._variants.get(name, ())]
        params = {param: _distinct(row[param] for row in rows) for param in entry.names}
        return EntryInfo(name, _kind(entry), params, as_keywords(entry.defaults), rows)

    def __repr__(self) -> str:
        return repr(dict(self))

    def __reduce__(self) -> tuple[object, ...]:
        """Copy and pickle as a dict, which needs no file."""
        return dict, (dict(self),)

    @functools.cached_property
    def _variants(self) -> dict[str, list[ListedVariant]]:
        """The listed variants, by the name of their entry."""
        by_name: dict[str, list[ListedVariant]] = {}
        for listed in self._reader.variants():
            by_name.setdefault(listed.variant.entry.name, []).append(listed)
        return by_name

    def help_text(self) -> str:
        """Return what `help` says of the entries: how to ask for each, and the declaration of its first variant."""
        names = list(self)
        paragraphs = [self._help_of(self[name]) for name in names[:_ENTRIES_IN_HELP]]
        if len(names) > _ENTRIES_IN_HELP:
            paragraphs.append(f"`entries` has these, and {len(names) - _ENTRIES_IN_HELP:,} more.")
        return "\n\n".join(paragraphs)

    def _help_of(self, info: EntryInfo) -> str:
        """Return the lines of `help_text` for one entry."""
        keywords = [f"{name}=..." for name in info.params]
        lines = [f"{info.kind}({', '.join([repr(info.name), *keywords])})"]
        for name, values in info.params.items():
            default = " (may be left out)" if name in info.defaults else ""
            lines.append(f"{name}: {abbreviate(map(repr, values), _VALUES_IN_HELP)}{default}")
        built = [listed for listed in self._variants.get(info.name, ()) if listed.placements]
        if built and info.kind != "extension":
            variant, placements = built[0]
            facts = self._reader.facts(placements[0])
            text = declaration(variant, facts.params, facts.launcher, brief=True)
            if len(info.variants) > 1:
                text += f", and {count(len(info.variants) - 1, 'more variant')}"
            lines.append(text)
        return "\n    ".join(lines)


def _kind(entry: Entry) -> str:
    return "launcher" if entry.launcher else "kernel"


def _distinct(values: Iterable[str | None]) -> list[str | None]:
    """Return each value once, in the order in which they first come."""
    return list(dict.fromkeys(values))
