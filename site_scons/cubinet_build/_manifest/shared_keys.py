"""The keys that can stand both at the top of a manifest and in an entry, where they add to those at the top."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from cubinet.base import ArgumentError, ManifestError, abbreviate
from cubinet.compiler import (
    IncludeDir,
    Options,
    RefusedOptions,
    TargetOptions,
    cut_at_commas,
    parse_options,
)
from cubinet.formats import ForcedInclude
from cubinet.model import Arch

from .basis import PlanInputs
from .nodes import Node
from .paths import ManifestPaths
from .targets import split_targets
from .values import ListedValues, define_values, likely_mistakes, whole_number

SHARED_KEYS = ("archs", "include_dirs", "options", "defines", "headers", "shard")
LIST_LIMIT = 512  # of the include dirs, the options and the defines of one entry


class SharedSettings(NamedTuple):
    """What the shared keys say, at the top of a manifest or, together with those, in one entry."""

    archs: tuple[Arch, ...] | None = None  # None without an `archs` key
    option_targets: TargetOptions = TargetOptions()  # the targets that options name
    option_targets_node: Node | None = None  # the last `options` that name any
    include_dirs: tuple[IncludeDir, ...] = ()
    forced: tuple[ForcedInclude, ...] = ()
    options: tuple[str, ...] = ()
    defines: tuple[tuple[str, ListedValues | None], ...] = ()  # None for -U; the last of each name counts
    headers: tuple[str, ...] = ()
    shard: int = 0


class SharedKeyReader:
    """Reads the shared keys of one manifest. Its methods raise `ManifestError`, and add their warnings to `notes`."""

    def __init__(self, basis: PlanInputs, paths: ManifestPaths, notes: list[str], archs_overridden: bool) -> None:
        """If `--arch` has overridden the top-level targets, names such as `native` among those are not expanded."""
        self._basis = basis
        self._paths = paths
        self._notes = notes
        self._archs_overridden = archs_overridden
        self._parsed_options: dict[Node, Options] = {}

    def parse_all_options(self, owners: Iterable[Node]) -> None:
        """Parse the `options` of the manifest and its entries first, so that one error names all that are refused."""
        mappings = [owner.value for owner in owners if isinstance(owner.value, dict)]
        self.parse_options_at(mapping["options"].value for mapping in mappings if "options" in mapping)

    def parse_options_at(self, nodes: Iterable[Node]) -> None:
        """Parse these lists of options, so that `read` can take them."""
        refusals = []
        for node in nodes:
            if not node.is_null and node not in self._parsed_options:  # an alias gives several owners one node
                refusals += self._parse_options(node)
        if refusals:
            raise ManifestError("\n".join(dict.fromkeys(refusals)))

    def _parse_options(self, node: Node) -> list[str]:
        """Parse one list of options, and return a line for each that is refused."""
        items = _option_items(node)
        flags = node.value if isinstance(node.value, str) else [item.value for item in items]
        try:
            options = parse_options(flags, self._paths.is_folder)
        except RefusedOptions as error:
            return [f"{items[refusal.item].place}: {refusal.text}" for refusal in error.refusals]
        except ArgumentError as error:
            raise node.error(error) from None
        self._parsed_options[node] = options
        self._notes += [f"{items[note.item].place}: {note.text}" for note in options.notes]
        return []

    def read(self, fields: dict[str, Node], top: SharedSettings | None = None) -> SharedSettings:
        """Return the settings of a manifest's own `fields`, or of an entry's together with those at the `top`."""
        settings = top or SharedSettings()
        if "include_dirs" in fields:
            folders = [IncludeDir(self._paths.include_dir(item)) for item in fields["include_dirs"].items()]
            settings = settings._replace(include_dirs=(*settings.include_dirs, *folders))
        if "defines" in fields:
            defines = define_values(fields["defines"])
            self._notes += likely_mistakes(fields["defines"], dict(defines))
            settings = settings._replace(defines=(*settings.defines, *defines))
        if "options" in fields:
            settings = self._with_options(settings, fields["options"])
        if "headers" in fields:
            headers = [path for item in fields["headers"].items() for path in self._paths.headers(item)]
            settings = settings._replace(headers=(*settings.headers, *headers))
        if "archs" in fields:
            if not fields["archs"].items():
                raise fields["archs"].error("archs is empty; list targets such as sm_80 and compute_80")
            is_replaced = top is None and self._archs_overridden
            settings = settings._replace(archs=self._archs(fields["archs"], self._notes, resolve=not is_replaced))
        _check_lengths(settings, fields)
        if "shard" in fields:
            settings = settings._replace(shard=whole_number(fields["shard"], "shard", least=1))
        return settings

    def with_presets(self, top: SharedSettings) -> SharedSettings:
        """Return a manifest's `top` settings with what the surrounding build adds."""
        presets = self._basis.presets
        folders = [IncludeDir(path) for path in presets.include_dirs if self._basis.is_folder(path)]
        defines = [(name, ListedValues([value], is_default=True)) for name, value in presets.defines]
        return top._replace(include_dirs=(*top.include_dirs, *folders), defines=(*defines, *top.defines))

    def _with_options(self, settings: SharedSettings, node: Node) -> SharedSettings:
        """Return `settings` with all that the options at `node` add."""
        options = self._parsed_options[node]
        include_dirs = self._existing_folders(node, options.include_dirs)
        forced = [header.within(self._paths.folder, self._basis.locate) for header in options.forced]
        defines = list(settings.defines)
        for name, text in options.defines.items():
            defines.append((name, None if text is None else ListedValues([text], is_default=True)))
        if options.targets != TargetOptions():
            targets = settings.option_targets.then(options.targets)
            settings = settings._replace(option_targets=targets, option_targets_node=node)
        return settings._replace(
            include_dirs=(*settings.include_dirs, *include_dirs),
            forced=(*settings.forced, *forced),
            options=options.words_after(settings.options),
            defines=tuple(defines),
        )

    def _existing_folders(self, node: Node, include_dirs: list[IncludeDir]) -> list[IncludeDir]:
        """Return the include dirs of the options at `node` that exist, by absolute path.

        A missing one is only a warning, since nvcc passes over it, and pasted lists name those of other machines.
        """
        existing = []
        for text, kind in include_dirs:
            path = self._paths.absolute(node, text)
            if self._basis.is_folder(path):
                existing.append(IncludeDir(path, kind))
            else:
                missing = self._basis.missing(path)
                self._notes.append(f"{node.place}: an include option has no effect: there is no folder {missing}")
        return existing

    def targets(self, settings: SharedSettings, are_entrys_own: bool) -> tuple[Arch, ...]:
        """Return an entry's targets: those of `archs`, or else those that its options ask for."""
        node = settings.option_targets_node
        if node is None:
            return settings.archs or ()
        try:
            all_names = settings.option_targets.names()
            explicit_names = settings.option_targets.names(implied=False)
        except ArgumentError as error:
            raise node.error(error) from None
        is_replaced = self._archs_overridden and not are_entrys_own
        if settings.archs is None:
            return self._archs(Node(node.file, node.line, " ".join(all_names)), self._notes, resolve=not is_replaced)
        listed_names = {str(arch) for arch in settings.archs}
        if not is_replaced and not set(explicit_names) <= listed_names <= set(all_names):
            self._notes.append(
                f"{node.place}: the options ask for {abbreviate(all_names, 16)}, but archs has "
                f"{abbreviate(settings.archs, 16)}; archs is used, so remove one of the two"
            )
        return settings.archs

    def condition_archs(self, node: Node) -> tuple[Arch, ...]:
        """Read the targets of a `requires` or an `exclude`. These build nothing, so they give no notes."""
        return self._archs(node, notes=[], resolve=True)

    def _archs(self, node: Node, notes: list[str], resolve: bool) -> tuple[Arch, ...]:
        """Read a list of targets. `notes` and `resolve` are as for `split_targets`."""
        archs = set()
        for item in node.items():
            expansions: list[str] = []
            try:
                archs.update(split_targets(item.text("an architecture"), expansions, resolve))
            except ArgumentError as error:
                raise item.error(error) from None
            if expansions:
                self._basis.mark_incomplete()
                notes += [f"{item.place}: {expansion}" for expansion in expansions]
        return tuple(sorted(archs))


def _option_items(node: Node) -> list[Node]:
    """Return the items of `options`, mending those such as `[-Xptxas=-v,-O0]` that YAML has split at a comma."""
    items = node.items()
    continues = cut_at_commas([item.text("an option") for item in items], [item.tight for item in items])
    groups: list[list[Node]] = []
    for item, is_rest in zip(items, continues, strict=True):
        if is_rest:
            groups[-1].append(item)
        else:
            groups.append([item])
    return [Node(node.file, group[0].line, ",".join(item.value for item in group)) for group in groups]


def _check_lengths(settings: SharedSettings, fields: dict[str, Node]) -> None:
    """Refuse `fields` that have made one of the lists in `settings` too long."""
    lists = {"include_dirs": settings.include_dirs, "options": settings.options, "defines": settings.defines}
    for key, items in lists.items():
        if len(items) > LIST_LIMIT:
            node = fields.get(key) or fields["options"]  # which can add to all three
            raise node.error(f"{key} is over the limit of {LIST_LIMIT} items")
