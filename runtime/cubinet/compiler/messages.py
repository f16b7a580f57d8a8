"""Puts a compiler's log to the user: with their own file names, their variant, their manifest's line, and a hint."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Iterator

from ..base import CompileError, abbreviate, count, regex
from ..cxx import bare_name
from ..model import Arch, Variant
from .diagnostics import Message, errors_in, split_log
from .failure import Rejected
from .job import Job
from .probes.unit import DEFINES, UNIT, instances_on
from .shards import Shard
from .sources.snapshot import FORCED, Snapshot

# In characters.
_LOG_LIMIT = 40_000
_MESSAGE_LIMIT = 6000
_LINE_LIMIT = 1500
_ALIKE_SHOWN = 100  # variants

_NOT_A_FUNCTION = regex.lazy(
    rf'{UNIT}\(\d+\): error: (no instance of function template "cubinet_(signature|shape_of)"'
    "|expression preceding parentheses)"
)

# A pattern in a log, and the advice that goes with it, in which {} stands for the function.
_HINTS = {
    r"cannot deduce \"auto\"|cannot determine which instance|more than one instance": (
        "{} is not one function: check its template arguments, or if it is overloaded, pick one with 'signature'"
    ),
    rf"{UNIT}\(\d+\): error: identifier .* is undefined\n": (
        "names in {} are looked up from the global namespace, after the source and what it includes"
    ),
    rf"{UNIT}.* is undefined in device code": "{} must be declared __global__, or be listed under 'launchers'",
    rf"{UNIT}\(\d+\): error: a __global__ function call must be configured": "{} is a kernel; list it under 'kernels'",
    _NOT_A_FUNCTION.pattern: "{} is not a function",
    r"Undefined reference to|Unresolved extern": (
        "{} uses a device function or variable that its source only declares; list the file that has it under 'link'"
    ),
    r"requires separate compilation|calling a __global__ function.*from a __global__": "add -rdc=true to 'options'",
    r"No such file or directory|file not found|(?:cannot|could not) open source file": (
        "add the header's folder to 'include_dirs'; if a macro computes the #include, list the file in 'headers'"
    ),
}
_EXTENSION_HINTS = {
    r"Unresolved extern|requires separate compilation": (
        "each source of an extension has device code of its own, as without -rdc; move what {} needs into a header"
    ),
    r"No such file or directory|file not found": (
        "add the header's folder to 'include_dirs'; if a macro computes the #include, list the file in 'headers'"
    ),
}
_FUNCTION_NAME = regex.lazy(r"(?<![.\w])(\w+)[<(]")  # as in `k<2>` and `k(int)`, but not in `k.cu(3)`
_ERROR_IN_TOOLKIT = regex.lazy(r"/include/\S*\(\d+\): error")

# From what may be `0/k.cu`, or clang's `./0/k.cu`, to the end of its line.
_STAGED_NAME = regex.lazy(r"(?<![\w/.-])(?:\./)?\d+/[^\n]{1,300}")
_AFTER_A_NAME = "():,\"' "
_GENERATED_FILE = rf"(?:cubinet_(?:unit|linked\w*|layouts)\.[\w.]*\w|cubinet_host/[\w/]+\.h|{DEFINES}|{FORCED})"
_GENERATED_PLACE = regex.lazy(  # as in `cubinet_unit.cu(12)` and `at line 12 of cubinet_unit.cu`
    rf"(?P<at_line>at line \d+ of )?(?<![^\s\"])[^\s\"]{{0,300}}?{_GENERATED_FILE}(\(\d+\)|(:\d+)+)?"
)
_GENERATED_NAME = regex.lazy(r"\bcubinet_[a-zA-Z]")
_UNIT_LINE = regex.lazy(rf"{UNIT}[(:](\d+)|at line (\d+) of \S*{UNIT}")
_BEFORE_A_PLACE = regex.lazy(r"(?<=\n)(?=\S)")  # the start of each line that is not indented
_QUOTED_SOURCE = regex.lazy(r"(?m)^.*\n[ \t~]*\^[ ~]*\n|^ *\d* \|.*\n")  # above a caret, or in gcc's margin
_EMPTY_CONTEXT = regex.lazy(r"(?m)^ +detected during:\n(?! )")
# On a generated line, any other error but the first only follows from that one.
_STANDS_ALONE = regex.lazy(r"static assertion|static_assert|identifier .* is undefined")


class Explainer:
    """Words the rejections of one build, and each error only once, however many shards and targets have it.

    `where` gives the manifest line of a variant, if it has one.
    """

    def __init__(self, where: Callable[[Variant], str | None]) -> None:
        self.errors: set[str] = set()  # the main line of each that was explained
        self._where = where
        self._explained: set[tuple[str | None, str]] = set()  # with the key of each one's variant, if it has one
        self._room = _LOG_LIMIT

    def explain(self, error: Rejected, shard: Shard, arch: Arch) -> str:
        """Return what to show for a rejection, which is "" if all of it was shown before."""
        sections = [self._unowned_section(error, shard, arch), *self._fault_sections(error, shard, arch)]
        return "\n\n".join(filter(None, sections))

    def _unowned_section(self, error: Rejected, shard: Shard, arch: Arch) -> str:
        """Word the errors of the source itself, and those of a variant that the log does not tell."""
        errors = error.unowned_errors()
        if error.faults and not any(each.severity for each in errors):  # they only comment on the faults
            return ""
        if not self._are_news(None, errors):
            return ""
        if len(shard.variants) == 1:
            return self._variant_section(errors, shard, 0, arch, error.general)
        if error.instance is not None and not error.general and not error.faults:
            return self._variant_section(errors, shard, error.instance, arch)
        suspects = [group[0] for group in shard.variants] if error.general else _named_variants(errors, shard)
        entries = abbreviate(dict.fromkeys(variant.entry.name for variant in suspects))
        subject = entries if error.general else f"some variant of {entries}"
        hints = _hints(errors, subject, shard, error.general)
        return self._section(self._heading(subject, suspects[0], arch), errors, shard, suspects[0], hints)

    def _fault_sections(self, error: Rejected, shard: Shard, arch: Arch) -> Iterator[str]:
        """Word each variant's own errors. Those that fail alike get one line each, after the first."""
        alike: dict[tuple[str, ...], list[tuple[int, list[Message]]]] = {}
        for index, log in sorted(error.faults.items()):
            errors = _without_consequences(errors_in(log))
            if self._are_news(shard.variants[index][0].key, errors):
                alike.setdefault(tuple(map(_identity, errors)), []).append((index, errors))
        for (first, errors), *others in alike.values():
            lines = [self._variant_section(errors, shard, first, arch)]
            for index, _ in others[:_ALIKE_SHOWN]:
                variant = shard.variants[index][0]
                lines.append(f"{self._heading(str(variant), variant, arch)} the same error")
            if len(others) > _ALIKE_SHOWN:
                lines.append(f"and {count(len(others) - _ALIKE_SHOWN, 'more variant')} with the same error")
            yield "\n".join(lines)

    def _are_news(self, variant_key: str | None, errors: list[Message]) -> bool:
        """Tell whether any of these errors has yet to be explained, and count them as explained from now on."""
        identities = {(variant_key, _identity(error)) for error in errors}
        are_news = not identities <= self._explained
        self._explained |= identities
        self.errors.update(identity for _, identity in identities)
        return are_news

    def _heading(self, subject: str, variant: Variant, arch: Arch) -> str:
        place = self._where(variant)
        heading = f"cannot compile {subject} for {arch}:"
        return f"{place}: {heading}" if place else heading

    def _variant_section(
        self, errors: list[Message], shard: Shard, index: int, arch: Arch, general: bool = False
    ) -> str:
        """Word the errors of the instance `index`."""
        variant = shard.variants[index][0]
        hints = _hints(errors, shard.job.instances[index].expression, shard, general)
        return self._section(self._heading(str(variant), variant, arch), errors, shard, variant, hints)

    def _section(self, heading: str, errors: list[Message], shard: Shard, variant: Variant, hints: list[str]) -> str:
        """Return a heading, the errors, and hints. The manifest line of `variant` stands for generated code."""
        texts = []
        for error in errors:
            # Once there is more than anyone reads, each error still gets its main line.
            shown = error if self._room > 0 else error._replace(text=error.line + "\n")
            text = _for_user(shown, shard.job.snapshot, self._where(variant))
            self._room -= len(text)
            texts.append(text)
        lines = [heading, "".join(dict.fromkeys(texts)).strip()]
        return "\n".join([*filter(None, lines), *(f"hint: {hint}" for hint in hints)])


def _named_variants(errors: list[Message], shard: Shard) -> list[Variant]:
    """Return a variant for each instance whose function the errors name, or for all if they name none."""
    words = set(_FUNCTION_NAME.findall("".join(error.text for error in errors)))
    pairs = zip(shard.job.instances, shard.variants, strict=True)
    named = [group[0] for instance, group in pairs if bare_name(instance.expression) in words]
    return named or [group[0] for group in shard.variants]


def _hints(errors: list[Message], function: str, shard: Shard, general: bool) -> list[str]:
    """Return the advice for some errors of `function`, which is one function's C++ or a phrase for several."""
    log = "".join(error.text[:_MESSAGE_LIMIT] for error in errors)
    known_hints = _EXTENSION_HINTS if shard.variants[0][0].entry.extension else _HINTS
    hints = [hint.format(function) for pattern, hint in known_hints.items() if re.search(pattern, log)]
    name = function.partition("<")[0]
    if re.search(rf'{UNIT}\(\d+\): error: identifier "{re.escape(name)}" is undefined\n', log):
        hints.append(f"if {name} is in a namespace, give its full name under 'function'")
    if general and _ERROR_IN_TOOLKIT.search(log):
        hints += _hints_about_defines(shard.job)
    return hints


def explain(error: Rejected, shard: Shard, arch: Arch, where: Callable[[Variant], str | None]) -> CompileError:
    """Return the error to show for a rejection. `where` gives the manifest line of a variant, if it has one."""
    return CompileError(Explainer(where).explain(error, shard, arch))


def warnings_for_user(log: str, shard: Shard, where: Callable[[Variant], str | None]) -> str:
    """Return the warnings of a shard's compile. One that points to a variant's generated line gets its manifest's."""
    unit = shard.job.unit_text() if UNIT in log else ""
    texts = []
    for message in split_log(log):
        lines = [int(direct or instantiated) for direct, instantiated in _UNIT_LINE.findall(message.text)]
        [index, *_] = instances_on(lines, unit, len(shard.variants)) or [0]
        texts.append(_for_user(message, shard.job.snapshot, where(shard.variants[index][0])))
    return "".join(texts)


def with_user_paths(log: str, snapshot: Snapshot, manifest: str | None = None) -> str:
    """Return the errors in `log`, with the user's names for staged files, and `manifest` for the generated ones."""
    return "".join(dict.fromkeys(_for_user(error, snapshot, manifest) for error in errors_in(log)))


def _identity(error: Message) -> str:
    """Return what is equal for the same error in any unit and any variant."""
    return _GENERATED_PLACE.sub("", _shortened(error.line, _LINE_LIMIT))


def _without_consequences(errors: list[Message]) -> list[Message]:
    """Return one instance's errors, less those that only follow from an earlier one."""
    later = [
        error for error in errors[1:] if not _GENERATED_PLACE.match(error.line) or _STANDS_ALONE.search(error.line)
    ]
    return errors[:1] + later


def _for_user(message: Message, snapshot: Snapshot, manifest: str | None) -> str:
    """Return a message that speaks of the user's files and the `manifest`'s line, and not of generated code."""
    place = manifest or "<generated>"

    def with_place(text: str) -> str:
        return _GENERATED_PLACE.sub(lambda match: f"at {place}" if match["at_line"] else place, text)

    main_line = _shortened(message.line, _LINE_LIMIT)
    is_about_generated_code = _GENERATED_PLACE.match(main_line) and _GENERATED_NAME.search(with_place(main_line))
    if is_about_generated_code and message.severity == "warning":
        return ""
    if _NOT_A_FUNCTION.match(main_line):  # a hint says it better
        return ""

    kept = []
    text = "\n".join(_shortened(line, _LINE_LIMIT) for line in message.text.split("\n"))
    for part in _BEFORE_A_PLACE.split(text):  # the main line, each note and each context, with what is indented below
        is_main = part.startswith(main_line)
        is_generated = _GENERATED_PLACE.match(part)
        first, *indented = with_place(_QUOTED_SOURCE.sub("", part) if is_generated else part).splitlines(keepends=True)
        is_of_use = not is_generated or "required from here" in first
        if is_main or (is_of_use and not _GENERATED_NAME.search(first)):
            kept += [first, *(line for line in indented if not _GENERATED_NAME.search(line))]
    return _rename_staged(_shortened(_EMPTY_CONTEXT.sub("", "".join(kept)), _MESSAGE_LIMIT), snapshot)


def _shortened(text: str, limit: int) -> str:
    """Return `text`, without its middle if it is longer than `limit`. Its end often names the instance."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]} [... {len(text) - 2 * half:,} more characters] {text[-half:]}"


def _rename_staged(log: str, snapshot: Snapshot) -> str:
    """Replace the name of each of the snapshot's files."""

    def rename(match: re.Match[str]) -> str:
        text = match[0]
        for end in range(len(text), 0, -1):  # a name can hold any character, so try the longest first
            if end == len(text) or text[end] in _AFTER_A_NAME:
                name = posixpath.normpath(text[:end])
                if name in snapshot.files:
                    return snapshot.place(name) + _rename_staged(text[end:], snapshot)
        return text

    return _STAGED_NAME.sub(rename, log)


def _hints_about_defines(job: Job) -> list[str]:
    """Return a hint for each define whose name is short, or not in capitals, and so may be a name in a header."""
    return [
        f"the define {name} also applies to CUDA's own headers, which may use that name; rename it"
        for name, _ in job.defines
        if len(name) <= 2 or not name.isupper()
    ]
