"""Sorts a user's nvcc options by what they mean. nvcc runs its steps through a shell, so only plain words reach it."""

from __future__ import annotations

import itertools
import os
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from ...base import ArgumentError
from ...cxx import canonical, tokens
from ..sources.search import ForcedInclude, IncludeDir
from .table import HOST_DROPPED, HOST_FOLDERS, HOST_KEPT, HOST_VALUED, PLAIN, RULES
from .targets import TargetOptions, parse_target_option
from .words import Option, Word, group_options, split_commas, split_words

DEFINE_NAME = re.compile(r"[A-Za-z_]\w*(?:\([\w, .]*\))?", re.ASCII)
_USUAL_HOST_COMPILER = re.compile(r"(/usr/bin/)?(g\+\+|gcc|c\+\+|cc)|/usr/bin/?")
_FILE_DEPTH = 15  # of options files that name others, as in nvcc
_FILE_BYTES = 1 << 20
_REMARKS_SHOWN = 50
_STRAY_WORDS = {  # what a pasted word that is no option is likely to be, and the way out
    r"\$": "variables and generator expressions are not expanded, so write what it stands for",
    r"\.(cu|cpp|cc)$": "list the file under 'source' or 'link'",
    "": "join a value to its option with '=', and quote an option that has commas",
}


class Remark(NamedTuple):
    """What there is to say of the option in item number `item`."""

    item: int
    text: str


class Options(NamedTuple):
    """A list of options, sorted by where each goes. Paths are as they were typed."""

    words: tuple[str, ...]  # for the entry's key and for nvcc, in order
    defines: dict[str, str | None]  # None for -U
    include_dirs: list[IncludeDir]
    forced: list[ForcedInclude]
    targets: TargetOptions
    notes: list[Remark]


class RefusedOptions(ArgumentError):
    """Lists every option that cannot be taken."""

    def __init__(self, refusals: Sequence[Remark]) -> None:
        self.refusals = list(refusals[:_REMARKS_SHOWN])
        if rest := refusals[_REMARKS_SHOWN:]:
            self.refusals.append(Remark(rest[0].item, f"and {len(rest):,} more"))
        super().__init__("\n".join(text for _, text in self.refusals))


def parse_options(options: str | Sequence[str], is_folder: Callable[[str], bool] = os.path.isdir) -> Options:
    """Takes a pasted flag list, as one string or as items. Raises `ArgumentError`.

    nvcc splits `-Ia,b` at the comma. That is not done if the whole `is_folder`.
    """
    words = split_words([options], one_string=True) if isinstance(options, str) else split_words(options)
    return _Parser(is_folder).parse(group_options(words))


def parse_command(command: str | Sequence[str], folder: str) -> Options:
    """Takes the `command` or `arguments` of a compile_commands.json, run in `folder`. Raises `ArgumentError`.

    Options files are read. The program, its inputs and its host compiler are left out, and paths are absolute.
    """
    arguments = _shell_words(command) if isinstance(command, str) else command
    own = itertools.takewhile(lambda word: word not in ("&&", ";", "||", "|", ">"), arguments)
    options = (one for one in _with_files(own, folder, []) if one.rule.action not in ("input", "compiler"))
    found = _Parser(lambda path: os.path.isdir(os.path.join(folder, path))).parse(options)
    return found._replace(
        include_dirs=[one._replace(path=os.path.join(folder, one.path)) for one in found.include_dirs],
        forced=[one.within(folder, os.path.isfile) for one in found.forced],
    )


def _shell_words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise ArgumentError(f"cannot split the command {text[:200]!r}: {error}") from None


def _with_files(arguments: Iterable[str], folder: str, opened: list[str]) -> Iterator[Option]:
    for option in group_options(map(Word, arguments)):
        if option.rule.action != "file":
            yield option
            continue
        for name in split_commas(option.value):
            opened.append(path := os.path.join(folder, name))
            if len(opened) > _FILE_DEPTH:
                raise ArgumentError(f"with {path}, the command is over the limit of {_FILE_DEPTH} options files")
            if not (os.path.isfile(path) and os.access(path, os.R_OK)) or os.path.getsize(path) > _FILE_BYTES:
                raise ArgumentError(f"the options file {path} is missing, unreadable or over 1 MiB; run CMake again")
            with open(path, "rb") as file:
                text = os.fsdecode(file.read())
            yield from _with_files(_shell_words(text), folder, opened)


def split_options(words: Iterable[str]) -> Iterator[tuple[str, str, list[str]]]:
    """The name, value and words of each of an entry's options."""
    for option in group_options(map(Word, words)):
        yield option.name, option.value, [word.text for word in option.words]


def effective_options(words: Iterable[str]) -> list[str]:
    """An entry's options and its mode's, for the compiler: without the linker's, and with one of -G and -lineinfo."""
    kept = [one for one in group_options(map(Word, words)) if one.rule.action not in ("inert", "linker")]
    lines = [name for name in ("-G", "-lineinfo") if any(str(one) == name for one in kept)]
    return lines[:1] + [word.text for one in kept if str(one) not in lines for word in one.words]


def links_device_code(words: Iterable[str]) -> bool:
    """Whether an entry's options turn on device linking. All its spellings have become `-rdc=true` and `-dlto`."""
    options = list(group_options(map(Word, words)))
    relocatable = [one.value for one in options if one.rule.action == "rdc"]
    return relocatable[-1:] == ["true"] or any(one.name == "dlto" for one in options)


def asks_for_statistics(words: Iterable[str]) -> bool:
    """Whether an entry's options ask for the resources that each kernel uses."""
    return any(
        name in ("res-usage", "resource-usage") or not {"-v", "--verbose"}.isdisjoint(value.split(","))
        for name, value, _ in split_options(words)
    )


def fails_on_warnings(words: Iterable[str]) -> bool:
    """Whether an entry's options make errors of warnings that a system header is spared."""
    return any(
        one.name in ("Werror", "diag-error") or (one.rule.action == "host" and "-Werror" in one.value)
        for one in group_options(map(Word, words))
    )


def parse_define(text: str) -> tuple[str, str]:
    name, assigned, value = text.partition("=")
    if "=" in tokens(value) and re.search(r"[,\s]\s*\w+=", value) and not set("({") & set(value):
        raise ArgumentError(f"'{text}' looks like several defines; give each as an item of its own")
    return define_name(name.strip()), canonical(value) if assigned else "1"


def define_name(name: str) -> str:
    if not DEFINE_NAME.fullmatch(name):
        raise ArgumentError(f"'{name}' is no macro name")
    return name.replace(" ", "")


class _Parser:
    """Has a method for each action of the table. Each raises `ArgumentError` to refuse its option."""

    def __init__(self, is_folder: Callable[[str], bool]) -> None:
        self._is_folder = is_folder
        self._found = Options((), {}, [], [], TargetOptions(), [])
        self._words: list[str] = []
        self._undefined: dict[str, None] = {}
        self._host_defines: dict[str, str | None] = {}
        self._host_waiting = ""  # a host option whose value is in the next -Xcompiler

    def parse(self, options: Iterable[Option]) -> Options:
        refusals, item = [], 0
        for option in options:
            item = option.words[0].item
            try:
                if option.rule.valued and not option.value:
                    raise ArgumentError(f"the option '{str(option).strip()}' needs a value")
                getattr(self, f"_{option.rule.action}")(option)
            except ArgumentError as error:
                refusals.append(Remark(item, str(error)))
        if self._host_waiting:
            refusals.append(Remark(item, f"the host compiler's option '{self._host_waiting}' needs a value"))
        if refusals:
            raise RefusedOptions(refusals)
        # nvcc passes on the host compiler's macros first, then each -D, and each -U last.
        defines = {**self._host_defines, **self._found.defines, **self._undefined}
        return self._found._replace(words=tuple(self._words), defines=defines)

    def _note(self, option: Option, text: str) -> None:
        self._found.notes.append(Remark(option.words[0].item, text))

    def _keep(self, option: Option, value: str | None = None) -> None:
        """With another `value`, the option is still spelled in the user's way."""
        spelled = [word.text for word in option.words]
        if value is not None:
            spelled[-1] = spelled[-1].removesuffix(option.value) + value
        if not all(map(PLAIN.fullmatch, spelled)):
            raise ArgumentError(
                f"the option {str(option)!r} may hold only letters, digits and _=.,+:- because nvcc hands it to a shell"
            )
        self._words += spelled

    def _drop(self, option: Option) -> None:
        if option.value and not option.rule.valued:
            raise ArgumentError(f"the option '{option}' takes no value")

    def _respell(self, option: Option) -> None:
        self._drop(option)
        self._words.append(option.rule.detail)

    def _inert(self, option: Option) -> None:
        """Those that released keys hold stay in them."""
        if all(word.text.startswith("-") and PLAIN.fullmatch(word.text) for word in option.words):
            self._keep(option)

    def _linker(self, option: Option) -> None:
        value = option.value.replace(" ", ",")
        if PLAIN.fullmatch(value) and not any(map(_tool_refusal, value.split(","))):
            self._keep(option, value)

    def _refuse(self, option: Option) -> None:
        raise ArgumentError(f"the option '{option}' {option.rule.detail}")

    _file = _refuse

    def _input(self, option: Option) -> None:
        if not re.fullmatch(r"[\w./+-]+\.(o|a|so[.\d]*)", option.value):
            hint = next(hint for pattern, hint in _STRAY_WORDS.items() if re.search(pattern, str(option)))
            raise ArgumentError(f"'{option}' is no option; {hint}")

    def _language(self, option: Option) -> None:
        if option.value != "cu":
            raise ArgumentError(f"the option '{option}' compiles no kernels; remove it")

    def _compiler(self, option: Option) -> None:
        if not _USUAL_HOST_COMPILER.fullmatch(option.value):
            self._refuse(option)
        self._note(option, f"'{option}' is left out: the host compiler is g++, unless CUBINET_CXX names another")

    def _rdc(self, option: Option) -> None:
        if option.value not in ("true", "false"):
            raise ArgumentError(f"the option '{option}' takes true or false")
        if option.value == "false" and len(option.words) == 1:
            self._keep(option)
        else:
            self._words.append(f"-rdc={option.value}")

    def _std(self, option: Option) -> None:
        self._keep(option, self._standard(option, option.value))

    def _standard(self, option: Option, text: str) -> str:
        newer = re.sub(r"(?<=\+\+)(98|03|0x|11)$", "14", text)
        if newer != text:
            self._note(option, f"'{option}' compiles as C++14, the oldest standard that cubinet's generated code takes")
        return newer

    def _define(self, option: Option) -> None:
        text = option.value
        try:
            found = [parse_define(text)]
        except ArgumentError:
            found = [parse_define(piece) for piece in split_commas(text) or [text]]
        self._found.defines.update(found)
        name, value = found[-1]
        if in_shell := option.words[-1].in_shell:
            self._note(
                option,
                f"{name} is defined as {value}, quotes included, but a shell would pass {in_shell}; "
                "write it that way, or under 'defines' to keep the quotes",
            )
        elif len(found) == 1 and re.fullmatch(r"[\w.]+(,[A-Za-z_]\w*)+", text.partition("=")[2]):
            self._note(option, f"{name} is defined as {value}, but nvcc would take each comma to start another define")

    def _undefine(self, option: Option) -> None:
        self._keep(option)
        self._undefined |= dict.fromkeys(option.value.split(","))

    def _folder(self, option: Option) -> None:
        if option.value == "-":
            raise ArgumentError(f"the option '{option}' splits the include path; use -Xcompiler -iquote,FOLDER")
        paths = [option.value] if self._is_folder(option.value) else _paths(option.value)
        self._found.include_dirs.extend(IncludeDir(path, option.rule.detail) for path in paths)

    def _include(self, option: Option) -> None:
        self._found.forced.extend(ForcedInclude(name, False) for name in _paths(option.value))

    def _arch(self, option: Option) -> None:
        try:
            targets = self._found.targets.then(parse_target_option(option.rule.action, option.value))
        except ArgumentError as error:
            raise ArgumentError(f"the option '{option}' names no target: {error}") from None
        self._found = self._found._replace(targets=targets)
        if "lto_" in option.value:
            self._words.append("-dlto")

    _code = _gencode = _arch

    def _tool(self, option: Option) -> None:
        """nvcc takes spaces or commas between a tool's options."""
        value = re.sub(r"""\\(?=[,"])|["']""", "", option.value).replace(" ", ",")
        value = re.sub(r"(^|,)--?split-compile[=,]\d+", "", value).removeprefix("," * (value[:1] != ","))
        if reason := next(filter(None, map(_tool_refusal, value.split(","))), None):
            raise ArgumentError(f"the option '{option}' {reason}")
        if value:
            self._keep(option, value)

    def _forward(self, option: Option) -> None:
        if kept := self._host_options(option, [word.text for word in option.words]):
            self._words.append(f"-Xcompiler={kept}")

    def _host(self, option: Option) -> None:
        if kept := self._host_options(option, _host_words(option.value)):
            self._keep(option, kept)

    def _host_options(self, option: Option, words: Iterable[str]) -> str:
        """Takes those that have a meaning here, and returns those to pass on."""
        kept, refused = [], []
        for word in (part for whole in words for part in _host_parts(whole)):
            if self._host_waiting:
                word, self._host_waiting = self._host_waiting + word, ""
            valued = HOST_VALUED.fullmatch(word)
            name, value = valued.groups() if valued else ("", "")
            if valued and not value:
                self._host_waiting = name + "=" * (name == "--param")
            elif name in HOST_FOLDERS and value != "-":
                self._found.include_dirs.append(IncludeDir(value, HOST_FOLDERS[name]))
            elif name == "-include":
                self._found.forced.append(ForcedInclude(value, True))
            elif name == "-D":
                self._host_defines.update([parse_define(value)])
            elif HOST_KEPT.fullmatch(word) and PLAIN.fullmatch(word):
                kept.append(self._standard(option, word) if word.startswith("-std") else word)
                self._host_defines |= {value: None} if name == "-U" else {}
            elif not HOST_DROPPED.fullmatch(word):
                refused.append(word)
        if refused:
            raise ArgumentError(
                f"the option '{option}' is refused for {' '.join(refused)}: the host compiler only preprocesses, and "
                "takes -W, -f, -m, -g, -O, -std, macro and include options that run no program and write no file"
            )
        return ",".join(kept)


def _paths(value: str) -> list[str]:
    return [re.sub(r'^"(.*)"$', r"\1", piece) for piece in split_commas(value)]


def _tool_refusal(word: str) -> str | None:
    """Why a tool may not have this option. It mostly means there what it means to nvcc."""
    rule = RULES.get(word.lstrip("-").partition("=")[0]) if word.startswith("-") else None
    if rule and rule.action in ("arch", "code", "gencode"):
        return "chooses the target; use archs"
    if rule and rule.action == "include":
        return "reads a file that no key would cover; give -include to nvcc itself"
    return rule.detail if rule and rule.action in ("refuse", "drop", "file", "compiler") else None


def _host_words(value: str) -> Iterator[str]:
    """nvcc splits the value at commas, and its shell at spaces. `-Wl,` and its like take the rest of their word."""
    for chunk in re.findall(r"""(?:\\.|"[^"]*"|'[^']*'|\S)+""", value, re.DOTALL):
        pieces = split_commas(chunk)
        for at, piece in enumerate(pieces):
            if piece in ("-Wl", "-Wa", "-Wp"):
                yield ",".join(pieces[at:])
                break
            if re.fullmatch(r"""(["'])-\S+( +-\S+)+\1""", piece):
                yield from piece[1:-1].split()
            else:
                yield re.sub(r"""\\(.)|["']""", lambda match: match[1] or "", piece)


def _host_parts(word: str) -> list[str]:
    """Takes apart the host options that hold commas, which nvcc would split wrongly."""
    if re.fullmatch(r"-Wp(,-[DU][^,]+)+", word):
        return word.split(",")[1:]
    if listed := re.fullmatch(r"(-f[\w-]+=)(\w[\w-]*(?:,\w[\w-]*)+)", word):
        return [listed[1] + one for one in listed[2].split(",")]
    return [word] if word.startswith(("-Wl,", "-Wa,", "-Wp,", "-D", "-I", "-i")) else word.split(",")
