"""The commands and their arguments. The manual's reference is made from the help texts here.

Each command names its handler as `module.function`, and that module is only imported when the command runs.
"""

from __future__ import annotations

import argparse
from argparse import ArgumentParser, Namespace

import cubinet
from cubinet.model import MODES

_EXIT_STATUS = "exit status: 0 fine, 1 the build or the check failed, 2 bad usage or manifest"


class _CommandParser(ArgumentParser):
    """Takes what argparse may refuse: `NAME=VALUE` words after options, and a value of --options that starts with -."""

    def parse_known_args(  # type: ignore[override]
        self, args: list[str] | None = None, namespace: Namespace | None = None
    ) -> tuple[Namespace, list[str]]:
        """Parse the words of one command, and return those that are left over."""
        words = list(args or ())
        while "--options" in words[:-1]:
            place = words.index("--options")
            words[place : place + 2] = [f"--options={words[place + 1]}"]
        parsed, unknown = super().parse_known_args(words, namespace)
        if hasattr(parsed, "values"):
            parsed.values = [*parsed.values, *(word for word in unknown if not word.startswith("-"))]
            unknown = [word for word in unknown if word.startswith("-")]
        return parsed, unknown


class _Commands:
    """The subcommands of one parser."""

    def __init__(self, parser: ArgumentParser, title: str, metavar: str) -> None:
        self._subparsers = parser.add_subparsers(
            title=title, metavar=metavar, required=True, parser_class=_CommandParser
        )

    def add(self, name: str, handler: str, summary: str, example: str) -> ArgumentParser:
        """Add a command, with the options that all commands have, and return its parser."""
        command = self._subparsers.add_parser(
            name,
            help=summary,
            description=_as_sentence(summary),
            epilog=f"example:\n  cubinet {example}\n\n{_EXIT_STATUS}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        command.add_argument("--json", action="store_true", help="print the result as JSON, and nothing else")
        command.set_defaults(handler=handler)
        return command

    def add_group(self, name: str, summary: str) -> _Commands:
        """Add a command that only holds subcommands, and return those."""
        group = self._subparsers.add_parser(name, help=summary, description=_as_sentence(summary))
        return _Commands(group, "actions", "ACTION")


def _as_sentence(phrase: str) -> str:
    """Give `phrase` a capital and a full stop."""
    return f"{phrase[0].upper()}{phrase[1:]}."


def make_parser() -> ArgumentParser:
    """Return the parser of the whole command line."""
    parser = ArgumentParser(
        prog="cubinet",
        description="Compile CUDA kernels ahead of time, and inspect and ship them.",
        epilog=_EXIT_STATUS,
    )
    parser.add_argument(
        "--version", action="version", version=f"cubinet {cubinet.__version__}", help="show cubinet's version and exit"
    )
    commands = _Commands(parser, "commands", "COMMAND")
    _add_init(commands)
    _add_scan(commands)
    _add_build(commands)
    _add_plan(commands)
    _add_list(commands)
    _add_show(commands)
    _add_verify(commands)
    _add_coverage(commands)
    _add_diff(commands)
    _add_wheel(commands)
    _add_misses(commands)
    _add_cache(commands)
    _add_doctor(commands)
    return parser


def _take_manifests(command: ArgumentParser) -> None:
    """Add the arguments of a command that reads manifests."""
    command.add_argument(
        "manifests",
        nargs="+",
        metavar="MANIFEST",
        help="the YAML manifests to read; a bundle or a wheel stands for the manifests that it was built from",
    )
    command.add_argument(
        "--arch",
        action="append",
        metavar="A",
        help="use the target A instead of the manifests' top-level archs; may be repeated",
    )


def _take_bundle(command: ArgumentParser) -> None:
    """Add the argument of a command that reads one bundle."""
    command.add_argument("bundle", metavar="BUNDLE", help="a bundle, or a wheel that holds some")


def _take_jobs(command: ArgumentParser) -> None:
    """Add the option of a command that compiles."""
    command.add_argument(
        "-j",
        "--jobs",
        type=int,
        metavar="N",
        help="run at most N compiles at once (default: as many as the cores and the memory allow)",
    )


def _add_init(commands: _Commands) -> None:
    """Add `cubinet init`."""
    command = commands.add("init", "init.init", "write a starter project", example="init my-kernels")
    command.add_argument(
        "folder", nargs="?", default=".", metavar="FOLDER", help="the folder to write it in (default: the current one)"
    )


def _add_scan(commands: _Commands) -> None:
    """Add `cubinet scan`."""
    summary = "write a manifest of the kernels in some sources"
    command = commands.add("scan", "scan.scan", summary, example="scan src/*.cu -o kernels.yaml")
    add = command.add_argument
    add("sources", nargs="+", metavar="SOURCE", help="the CUDA sources or headers to scan, or a compile_commands.json")
    add("-o", "--output", required=True, metavar="MANIFEST", help="the manifest to write, which must not exist yet")
    add(
        "--arch",
        action="append",
        metavar="A",
        help="use the target A instead of those that the nvcc options name; may be repeated",
    )
    add(
        "--options",
        action="append",
        metavar="TEXT",
        help="compile the sources with these nvcc options, as in --options='-Iinclude -std=c++17'; may be repeated",
    )
    add("--launchers", action="store_true", help="also list the host functions that reach a launch")


def _add_build(commands: _Commands) -> None:
    """Add `cubinet build`."""
    summary = "compile manifests into a bundle"
    command = commands.add("build", "build.build", summary, example="build kernels.yaml -o build/kernels.cubinet")
    add = command.add_argument
    _take_manifests(command)
    add("-o", "--output", required=True, metavar="BUNDLE", help="the bundle to write")
    _take_jobs(command)
    add("-k", "--keep-going", action="store_true", help="after an error, compile the rest and report every error")
    add(
        "--mode",
        choices=MODES,
        help="choose how to compile: lineinfo is for profilers, and debug is for cuda-gdb (default: release)",
    )
    add("--no-sources", action="store_true", help="leave the sources out of the bundle, which rules out a JIT compile")
    add("--dask", metavar="ADDRESS", help="compile on the Dask cluster whose scheduler is at ADDRESS")
    add("--depfile", metavar="FILE", help="also write a make rule with every input to FILE, for Make, Ninja or CMake")


def _add_plan(commands: _Commands) -> None:
    """Add `cubinet plan`."""
    summary = "show a manifest's variants and keys, without running a compiler"
    _take_manifests(commands.add("plan", "listing.plan", summary, example="plan kernels.yaml"))


def _add_list(commands: _Commands) -> None:
    """Add `cubinet list`."""
    summary = "show a bundle's variants, sizes and resource use"
    _take_bundle(commands.add("list", "listing.list_", summary, example="list kernels.cubinet"))


def _add_show(commands: _Commands) -> None:
    """Add `cubinet show`."""
    summary = "show one variant's signature, layouts and resources, or its code"
    example = "show kernels.cubinet scale T=float BLOCK=256 --arch sm_90 --sass"
    command = commands.add("show", "show.show", summary, example)
    add = command.add_argument
    _take_bundle(command)
    add("entry", metavar="ENTRY", help="a kernel, a launcher or an extension; or a variant or a key as `list` shows it")
    add(
        "values",
        nargs="*",
        default=[],
        metavar="NAME=VALUE",
        help="enough template arguments and defines to choose one variant; `null` leaves a define undefined",
    )
    add("--arch", metavar="A", help="show only the target A, or else the image that such a GPU would run")
    add("--ptx", action="store_true", help="print the PTX of its kernels")
    add(
        "--sass",
        action="store_true",
        help="print their machine code, with nvdisasm from a toolkit or from the package nvidia-cuda-nvdisasm",
    )


def _add_verify(commands: _Commands) -> None:
    """Add `cubinet verify`."""
    summary = "check every byte of a bundle"
    command = commands.add("verify", "verify.verify", summary, example="verify kernels.cubinet --rebuild")
    add = command.add_argument
    _take_bundle(command)
    add("--rebuild", action="store_true", help="also build it again from its own sources, and compare the bytes")
    add("--jit", choices=["nvrtc"], help="also compile one variant of each entry, as a machine without nvcc would")
    _take_jobs(command)


def _add_coverage(commands: _Commands) -> None:
    """Add `cubinet coverage`."""
    summary = "show what each GPU would run"
    example = "coverage kernels.cubinet --gpu 9.0 --driver 580"
    command = commands.add("coverage", "coverage.coverage", summary, example)
    add = command.add_argument
    _take_bundle(command)
    add(
        "--gpu",
        action="append",
        metavar="A",
        help="check the GPU A, which is a compute capability such as 9.0 or a name such as H100; may be repeated "
        "(default: every generation from the T4 on)",
    )
    add(
        "--driver",
        metavar="VERSION",
        help="assume this driver: its release, such as 580, or its CUDA version, such as 13.0 (default: the newest)",
    )
    add(
        "--native", action="store_true", help="fail if a GPU would run PTX, and not only if it would need a JIT compile"
    )


def _add_diff(commands: _Commands) -> None:
    """Add `cubinet diff`."""
    summary = "show what changed between two bundles, and its effect"
    command = commands.add("diff", "diff.diff", summary, example="diff old.cubinet new.cubinet")
    command.add_argument("old", metavar="OLD", help="the earlier bundle or wheel")
    command.add_argument("new", metavar="NEW", help="the later bundle or wheel")


def _add_wheel(commands: _Commands) -> None:
    """Add `cubinet wheel`."""
    example = "wheel path/to/project -o dist\n  cubinet wheel kernels.cubinet --name my-kernels --version 1.0 -o dist"
    summary = "build a PyTorch extension's project as one wheel, or pack a bundle as one"
    command = commands.add("wheel", "wheel.wheel", summary, example)
    add = command.add_argument
    add("source", metavar="FOLDER|BUNDLE", help="a folder with a setup.py, or a bundle that `cubinet build` wrote")
    add("--name", help="for a bundle, the distribution's name; its module has '_' in place of each '-' and '.'")
    add("--version", help="for a bundle, the distribution's version")
    add("-o", "--output", required=True, metavar="DIR", help="the folder to write the wheel in")
    add(
        "--arch",
        action="append",
        metavar="A",
        help="build a project for the target A, or keep only a bundle's images for it; may be repeated",
    )


def _add_misses(commands: _Commands) -> None:
    """Add `cubinet misses`."""
    summary = "turn recorded misses into a manifest that adds those variants"
    command = commands.add("misses", "misses.misses", summary, example="misses misses.jsonl -o extra.yaml")
    add = command.add_argument
    add("logs", nargs="+", metavar="FILE", help="the logs that the runtime wrote where CUBINET_MISSES pointed")
    add(
        "-o",
        "--output",
        required=True,
        metavar="MANIFEST",
        help="the manifest to write; the rows that an earlier run wrote there are kept",
    )


def _add_cache(commands: _Commands) -> None:
    """Add `cubinet cache` and its actions."""
    actions = commands.add_group("cache", "inspect or shrink the store")
    actions.add("info", "cache.info", "show the store's folder, its size and its size limit", example="cache info")
    summary = "delete the store's least recently used entries"
    trim = actions.add("trim", "cache.trim", summary, example="cache trim --max-size 2G")
    trim.add_argument("--max-size", metavar="SIZE", help="leave at most SIZE (default: the store's size limit)")
    actions.add("clear", "cache.clear", "delete every entry of the store", example="cache clear")


def _add_doctor(commands: _Commands) -> None:
    """Add `cubinet doctor`."""
    summary = "show which toolchain, driver and GPUs cubinet finds, and how"
    commands.add("doctor", "doctor.doctor", summary, example="doctor")
