"""Carries out each action of `nvcc_table`, and so sorts a list of options by where each goes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from ...base import ArgumentError, regex
from ...formats import listing
from .defines import parse_define
from .host_options import HostOptionReader, split_host_value
from .include_dirs import IncludeDir
from .nvcc_table import PLAIN, RULES, Action
from .targets import TargetOptions, parse_arch_option, parse_code_option, parse_gencode_option
from .words import Option, Word, group_options, split_commas

_REMARKS_SHOWN = 50
_TARGET_PARSERS = {Action.ARCH: parse_arch_option, Action.CODE: parse_code_option, Action.GENCODE: parse_gencode_option}

_USUAL_HOST_COMPILER = regex.lazy(r"(/usr/bin/)?(g\+\+|gcc|c\+\+|cc)|/usr/bin/?")
_OBJECT_OR_LIBRARY = regex.lazy(r"[\w./+-]+\.(o|a|so[.\d]*)")  # `build/k.o`, `libm.so.6`
_SOURCE_SUFFIX = regex.lazy(r"\.(cu|cpp|cc)$")
_OLD_STANDARD = regex.lazy(r"(?<=\+\+)(98|03|0x|11)$")  # the `11` in `c++11`
_VALUE_THEN_NAMES = regex.lazy(r"[\w.]+(,[A-Za-z_]\w*)+")  # the `1,B` in `-DA=1,B`
_FALSE_IN_QUOTES = regex.lazy(r'"(false|[0.]*0[0.]*[fFuUlL]*)"')
_TOOL_QUOTING = regex.lazy(r"""\\(?=[,"])|["']""")  # quotes, and the backslashes that escape a comma or a quote
_SPLIT_COMPILE = regex.lazy(r"(^|,)--?split-compile[=,]\d+")  # only sets a tool's number of threads
_IN_DOUBLE_QUOTES = regex.lazy(r'^"(.*)"$')


class Remark(NamedTuple):
    """A note on, or a refusal of, an option in item number `item` of the user's list."""

    item: int
    text: str


class Options(NamedTuple):
    """A list of options, sorted by where each goes. Paths are as they were typed."""

    words: tuple[str, ...]  # for the entry's key and for nvcc, in order
    defines: dict[str, str | None]  # None for -U
    include_dirs: list[IncludeDir]
    forced: list[listing.ForcedInclude]
    targets: TargetOptions
    notes: list[Remark]
    sets_relocatable: bool  # it has an -rdc, which leaves no word if it is false

    def words_after(self, earlier: tuple[str, ...]) -> tuple[str, ...]:
        """Return the words of an `earlier` list followed by this list's. As in nvcc, only the last -rdc counts."""
        words: list[str] = []
        for option in group_options(map(Word, earlier)):
            if not (self.sets_relocatable and option.rule.action is Action.RELOCATABLE):
                words += option.spelling
        return (*words, *self.words)


class RefusedOptions(ArgumentError):
    """Lists every option that cannot be taken."""

    def __init__(self, refusals: Sequence[Remark]) -> None:
        self.refusals = list(refusals[:_REMARKS_SHOWN])
        hidden = refusals[_REMARKS_SHOWN:]
        if hidden:
            self.refusals.append(Remark(hidden[0].item, f"and {len(hidden):,} more"))
        super().__init__("\n".join(refusal.text for refusal in self.refusals))


class OptionSorter:
    """Sorts one list of options. It has a method for each action, which raises `ArgumentError` to refuse an option."""

    def __init__(self, is_folder: Callable[[str], bool]) -> None:
        self._is_folder = is_folder
        self._host = HostOptionReader()
        self._kept: list[tuple[str, ...]] = []  # the words of each option
        self._defines: dict[str, str | None] = {}
        self._undefined: list[str] = []
        self._include_dirs: list[IncludeDir] = []
        self._forced: list[listing.ForcedInclude] = []
        self._targets = TargetOptions()
        self._notes: list[Remark] = []
        self._relocatable: bool | None = None  # what the last -rdc says
        self._relocatable_position = 0  # where it stands among the kept options

    def sort(self, options: Iterable[Option]) -> Options:
        """Apply each option's action. Raise `RefusedOptions`, which lists all that are refused."""
        refusals = []
        item = 0
        for option in options:
            item = option.words[0].item
            try:
                if option.rule.takes_value and not option.value:
                    raise ArgumentError(f"the option '{str(option).strip()}' needs a value")
                _METHODS[option.rule.action](self, option)
            except ArgumentError as error:
                refusals.append(Remark(item, str(error)))
        if self._host.pending:
            refusals.append(Remark(item, f"the host compiler's option '{self._host.pending}' needs a value"))
        if refusals:
            raise RefusedOptions(refusals)
        if self._relocatable:
            self._kept.insert(self._relocatable_position, ("-rdc=true",))
        return Options(
            words=tuple(word for spelling in self._kept for word in spelling),
            # nvcc passes on the host compiler's macros first, then each -D, and each -U last.
            defines=self._host.defines | self._defines | dict.fromkeys(self._undefined),
            include_dirs=self._include_dirs,
            forced=self._forced,
            targets=self._targets,
            notes=self._notes,
            sets_relocatable=self._relocatable is not None,
        )

    def _note(self, option: Option, text: str) -> None:
        """Add a warning about `option`."""
        self._notes.append(Remark(option.words[0].item, text))

    def keep(self, option: Option, value: str | None = None) -> None:
        """Keep `option` as the user spelled it, with another `value` if one is given."""
        words = list(option.spelling)
        if value is not None:
            words[-1] = words[-1].removesuffix(option.value) + value
        if not all(PLAIN.fullmatch(word) for word in words):
            raise ArgumentError(
                f"the option {str(option)!r} may hold only letters, digits and _=.,+:- because nvcc hands it to a shell"
            )
        self._kept.append(tuple(words))

    def respell(self, option: Option) -> None:
        """Keep the one spelling of `option` that the rest of cubinet knows."""
        _refuse_stray_value(option)
        self._kept.append((option.rule.detail,))

    def ignore(self, option: Option) -> None:
        """Leave `option` out."""
        _refuse_stray_value(option)

    def refuse(self, option: Option) -> None:
        """Refuse `option`, for the reason in its rule."""
        raise ArgumentError(f"the option '{option}' {option.rule.detail}")

    def check_input(self, option: Option) -> None:
        """Leave out an object file or a library, and refuse any other word that is no option."""
        word = option.value
        if _OBJECT_OR_LIBRARY.fullmatch(word):
            return
        if "$" in word:
            hint = "variables and generator expressions are not expanded, so write what it stands for"
        elif _SOURCE_SUFFIX.search(word):
            hint = "list the file under 'source' or 'link'"
        else:
            hint = "join a value to its option with '=', and quote an option that has commas"
        raise ArgumentError(f"'{word}' is no option; {hint}")

    def check_language(self, option: Option) -> None:
        """Leave out `-x cu`, and refuse any other language."""
        if option.value != "cu":
            raise ArgumentError(f"the option '{option}' compiles no kernels; remove it")

    def check_host_compiler(self, option: Option) -> None:
        """Leave out a -ccbin that names the compiler that is used anyway, and refuse any other."""
        if not _USUAL_HOST_COMPILER.fullmatch(option.value):
            self.refuse(option)
        self._note(option, f"'{option}' is left out: the host compiler is g++, unless CUBINET_CXX names another")

    def set_relocatable(self, option: Option) -> None:
        """Take an -rdc or a -dc. The last one counts, and false is the default, so at most `-rdc=true` is kept."""
        _refuse_stray_value(option)
        value = option.value or "true"  # -dc has none
        if value not in ("true", "false"):
            raise ArgumentError(f"the option '{option}' takes true or false")
        self._relocatable = value == "true"
        self._relocatable_position = len(self._kept)

    def set_standard(self, option: Option) -> None:
        """Keep a -std."""
        self.keep(option, self._at_least_cxx14(option, option.value))

    def _at_least_cxx14(self, option: Option, text: str) -> str:
        """Return `text`, which ends in the name of a standard, with C++14 in place of an older one."""
        newer = _OLD_STANDARD.sub("14", text)
        if newer != text:
            self._note(option, f"'{option}' compiles as C++14, the oldest standard that cubinet's generated code takes")
        return newer

    def define(self, option: Option) -> None:
        """Take the macros of a -D, and warn where nvcc, run from a shell, would have read it in another way."""
        defines = _parse_defines(option.value)
        self._defines.update(defines)
        name, value = defines[-1]
        in_shell = option.words[-1].in_shell
        if in_shell and _FALSE_IN_QUOTES.fullmatch(value):  # as a string it would compile too, and be true
            raise ArgumentError(
                f"the option '{option}' defines {name} as a string, but a shell would pass {in_shell}; "
                "write it that way, or under 'defines' to keep the quotes"
            )
        if in_shell:
            self._note(
                option,
                f"{name} is defined as {value}, quotes included, but a shell would pass {in_shell}; "
                "write it that way, or under 'defines' to keep the quotes",
            )

    def undefine(self, option: Option) -> None:
        """Cancel the defines that a -U names. It is kept too, since it may name one of the compiler's own macros."""
        self.keep(option)
        self._undefined += option.value.split(",")

    def add_include_dirs(self, option: Option) -> None:
        """Take the folders of an -I or an -isystem."""
        if option.value == "-":
            raise ArgumentError(f"the option '{option}' splits the include path; use -Xcompiler -iquote,FOLDER")
        paths = [option.value] if self._is_folder(option.value) else _split_paths(option.value)
        self._include_dirs += [IncludeDir(path, option.rule.detail) for path in paths]

    def add_forced_includes(self, option: Option) -> None:
        """Take the headers of an -include."""
        self._forced += [listing.ForcedInclude(name, early=False) for name in _split_paths(option.value)]

    def add_targets(self, option: Option) -> None:
        """Take the targets of an -arch, a -code or a -gencode. One such as `lto_80` also turns on -dlto."""
        parse = _TARGET_PARSERS[option.rule.action]
        try:
            self._targets = self._targets.then(parse(option.value))
        except ArgumentError as error:
            raise ArgumentError(f"the option '{option}' names no target: {error}") from None
        if "lto_" in option.value:
            self._kept.append(("-dlto",))

    def pass_to_tool(self, option: Option) -> None:
        """Keep the options for ptxas or another tool, joined by commas. nvcc takes spaces between them too."""
        listed = _TOOL_QUOTING.sub("", option.value).replace(" ", ",")
        value = _SPLIT_COMPILE.sub("", listed)
        if not listed.startswith(","):
            value = value.removeprefix(",")  # which is left if -split-compile came first
        for word in value.split(","):
            reason = _tool_refusal(word)
            if reason:
                raise ArgumentError(f"the option '{option}' {reason}")
        if value:
            self.keep(option, value)

    def pass_to_host(self, option: Option) -> None:
        """Take an -Xcompiler."""
        value = self._take_host_words(option, split_host_value(option.value))
        if value:
            self.keep(option, value)

    def forward_to_host(self, option: Option) -> None:
        """Take an option of the host compiler's as if it were in an -Xcompiler."""
        value = self._take_host_words(option, option.spelling)
        if value:
            self._kept.append((f"-Xcompiler={value}",))

    def _take_host_words(self, option: Option, words: Iterable[str]) -> str:
        """Take the host compiler's folders and headers. Return the options to pass on, as a value for -Xcompiler."""
        host = self._host.read(words)
        if host.refused:
            raise ArgumentError(
                f"the option '{option}' is refused for {' '.join(host.refused)}: the host compiler may only get "
                "-W, -f, -m, -g, -O, -std, macro and include options that run no program and write no file"
            )
        for word in host.for_this_processor:
            self._note(
                option,
                f"'{word}' is left out, since a bundle runs on other processors than the one that built it; "
                "if all of yours have some instructions, name those, as with -march=x86-64-v3",
            )
        self._include_dirs += host.include_dirs
        self._forced += host.forced
        return ",".join(self._at_least_cxx14(option, word) if word.startswith("-std") else word for word in host.kept)


_METHODS: dict[Action, Callable[[OptionSorter, Option], None]] = {
    Action.KEEP: OptionSorter.keep,
    Action.RESPELL: OptionSorter.respell,
    Action.IGNORE: OptionSorter.ignore,
    Action.OUTPUT: OptionSorter.ignore,
    Action.REFUSE: OptionSorter.refuse,
    Action.TOOL: OptionSorter.pass_to_tool,
    Action.HOST: OptionSorter.pass_to_host,
    Action.FORWARD: OptionSorter.forward_to_host,
    Action.RELOCATABLE: OptionSorter.set_relocatable,
    Action.STANDARD: OptionSorter.set_standard,
    Action.DEFINE: OptionSorter.define,
    Action.UNDEFINE: OptionSorter.undefine,
    Action.INCLUDE_DIR: OptionSorter.add_include_dirs,
    Action.FORCED_INCLUDE: OptionSorter.add_forced_includes,
    Action.ARCH: OptionSorter.add_targets,
    Action.CODE: OptionSorter.add_targets,
    Action.GENCODE: OptionSorter.add_targets,
    Action.LANGUAGE: OptionSorter.check_language,
    Action.HOST_COMPILER: OptionSorter.check_host_compiler,
    Action.OPTIONS_FILE: OptionSorter.refuse,
    Action.INPUT: OptionSorter.check_input,
}


def _refuse_stray_value(option: Option) -> None:
    """Refuse an option such as `-G=false`, which would otherwise count as -G."""
    if option.value and not option.rule.takes_value:
        raise ArgumentError(f"the option '{option}' takes no value")


def _parse_defines(value: str) -> list[tuple[str, str]]:
    """Parse the value of a -D as one define if it can be one, and otherwise as a list of them, as nvcc does."""
    if _VALUE_THEN_NAMES.fullmatch(value.partition("=")[2]):
        return [parse_define(piece) for piece in split_commas(value)]
    try:
        return [parse_define(value)]
    except ArgumentError:
        pieces = split_commas(value) or [value]
        return [parse_define(piece) for piece in pieces]


def _split_paths(value: str) -> list[str]:
    """Return the paths in a list such as `a,"b,c"`."""
    return [_IN_DOUBLE_QUOTES.sub(r"\1", piece) for piece in split_commas(value)]


def _tool_refusal(word: str) -> str | None:
    """Return why a tool may not get this option, or None if it may. It mostly means there what it means to nvcc."""
    rule = RULES.get(word.lstrip("-").partition("=")[0])
    if rule is None or not word.startswith("-"):
        return None
    if rule.action in _TARGET_PARSERS:
        return "chooses the target; use archs"
    if rule.action is Action.FORCED_INCLUDE:
        return "reads a file that no key would cover; give -include to nvcc itself"
    if rule.action in (Action.REFUSE, Action.OUTPUT, Action.OPTIONS_FILE, Action.HOST_COMPILER):
        return rule.detail
    return None
