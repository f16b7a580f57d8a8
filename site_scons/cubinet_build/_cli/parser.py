"""The commands and their arguments. Each names its handler as `module.function`, which is imported when it runs."""

from __future__ import annotations

import argparse
from collections.abc import Callable

import cubinet
from cubinet.model import MODES

_EXIT_STATUS = "exit status: 0 fine, 1 the build or the check failed, 2 bad usage or a bad manifest"


_Add = Callable[..., object]  # a parser's `add_argument`


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="cubinet",
        description="Compile CUDA kernels ahead of time, and inspect and ship them.",
        epilog=_EXIT_STATUS,
    )
    parser.add_argument("--version", action="version", version=f"cubinet {cubinet.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(
        name: str,
        handler: str,
        summary: str,
        example: str,
        parent: argparse._SubParsersAction[argparse.ArgumentParser] = commands,
    ) -> _Add:
        sub = parent.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            epilog=f"example:\n  cubinet {example}\n\n{_EXIT_STATUS}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        sub.add_argument("--json", action="store_true", help="print the result as JSON, and nothing else")
        sub.set_defaults(handler=handler)
        return sub.add_argument

    def manifests(add: _Add) -> None:
        add("manifests", nargs="+", metavar="MANIFEST", help="YAML files; a bundle stands for its manifests")
        add("--arch", action="append", metavar="A", help="build for A instead of the top-level archs; repeatable")

    def bundle(add: _Add, name: str = "bundle") -> None:
        add(name, metavar=name.upper(), help="a file that `cubinet build` wrote")

    def jobs(add: _Add) -> None:
        add("-j", "--jobs", type=int, metavar="N", help="compiles at once (default: what cores and memory allow)")

    add = command("init", "init.init", "write a starter project", "init my-kernels")
    add("folder", nargs="?", default=".", metavar="FOLDER", help="where to write it (default: here)")

    add = command(
        "scan", "scan.scan", "write a manifest of the kernels in some sources", "scan src/*.cu -o kernels.yaml"
    )
    add("sources", nargs="+", metavar="SOURCE", help="CUDA sources or headers, or a compile_commands.json")
    add("-o", "--output", required=True, metavar="MANIFEST", help="the manifest to write; it must not exist")
    add("--arch", action="append", metavar="A", help="a target, instead of those that the options name; repeatable")
    add("--options", action="append", metavar="TEXT", help="nvcc options, as in --options='-Iinclude -std=c++17'")

    add = command(
        "build", "build.build", "compile manifests into a bundle", "build kernels.yaml -o build/kernels.cubinet"
    )
    manifests(add)
    add("-o", "--output", required=True, metavar="BUNDLE", help="the bundle to write")
    jobs(add)
    add("-k", "--keep-going", action="store_true", help="after an error, compile the rest and report every error")
    add("--mode", choices=MODES, help="lineinfo is for profilers, debug for cuda-gdb (default: release)")
    add("--no-sources", action="store_true", help="ship no sources, so no JIT")
    add("--dask", metavar="ADDRESS", help="compile on the Dask cluster with this scheduler")

    manifests(
        command("plan", "listing.plan", "show a manifest's variants and keys, with no compiler", "plan kernels.yaml")
    )
    bundle(command("list", "listing.list_", "show a bundle's variants, sizes and resource use", "list kernels.cubinet"))

    add = command("verify", "verify.verify", "check every byte of a bundle", "verify kernels.cubinet --rebuild")
    bundle(add)
    add("--rebuild", action="store_true", help="also recompile it from its own sources, and compare the bytes")
    add("--jit", choices=["nvrtc"], help="also compile one variant of each entry as a machine without nvcc would")
    jobs(add)

    add = command(
        "coverage",
        "coverage.coverage",
        "show what each GPU would run",
        "coverage kernels.cubinet --gpu 9.0 --driver 13.0",
    )
    bundle(add)
    add(
        "--gpu",
        action="append",
        metavar="A",
        help="an architecture or a name such as H100; repeatable (default: current GPUs)",
    )
    add("--driver", metavar="VERSION", help="the CUDA version that the driver supports, as nvidia-smi shows it")
    add("--native", action="store_true", help="fail for PTX too, not only for JIT")

    add = command(
        "diff", "diff.diff", "show what changed between two bundles, and its effect", "diff old.cubinet new.cubinet"
    )
    bundle(add, "old")
    bundle(add, "new")

    add = command(
        "wheel",
        "build.wheel",
        "pack a bundle as a wheel",
        "wheel kernels.cubinet --name my-kernels --version 1.0 -o dist",
    )
    bundle(add)
    add("--name", required=True, help="the distribution's name; it is imported with '_' for '-' and '.'")
    add("--version", required=True, help="the distribution's version")
    add("-o", "--output", required=True, metavar="DIR", help="the folder to write the wheel in")
    add("--arch", action="append", metavar="A", help="keep only the images for A; repeatable")

    add = command(
        "misses", "misses.misses", "turn recorded misses into an extend manifest", "misses misses.jsonl -o extra.yaml"
    )
    add("logs", nargs="+", metavar="FILE", help="logs written through CUBINET_MISSES")
    add("-o", "--output", required=True, metavar="MANIFEST", help="the manifest to write; its earlier rows are kept")

    cache = commands.add_parser("cache", help="inspect or shrink the store", description="Inspect or shrink the store.")
    actions = cache.add_subparsers(title="actions", metavar="ACTION", required=True)
    command("info", "cache.info", "show the store's folder, size and cap", "cache info", actions)
    add = command("trim", "cache.trim", "delete the least recently used entries", "cache trim --max-size 2G", actions)
    add("--max-size", metavar="SIZE", help="what may remain (default: the store's cap)")
    command("clear", "cache.clear", "delete every entry", "cache clear", actions)

    command("doctor", "doctor.doctor", "show the toolchain, driver and GPUs found, and how", "doctor")
    return parser
