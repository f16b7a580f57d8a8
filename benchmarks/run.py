"""Runs cubinet and its peers on the same kernels, and prints both figures, their ratio and the bar.

A full run, or one with --save, updates benchmarks/results.json and docs/speed.svg. It takes about half an hour
on two cores, which should be otherwise idle. A missed bar is a result: the exit status is 1 only if something
could not be measured, or the soak failed.
"""

from __future__ import annotations

import argparse
import sys
import textwrap
import time

import application
import builds
import edit_loop
import extension
import farm
import host_code
import jit
import launches
import many_files
import pytorch_projects
import results
import scaling
import soak
from bench import ROOT, Bench, Failure, open_bench

# A benchmark's docstring is its method, in --help and in the saved results.
BENCHMARKS = {
    "cold": builds.cold,
    "cold-each": builds.cold_each,
    "light": builds.light,
    "cutlass": builds.cutlass,
    "cutlass-each": builds.cutlass_each,
    "layouts": builds.layouts,
    "launchers": host_code.launchers,
    "load": edit_loop.load,
    "one-ptx": builds.one_ptx,
    "edits": builds.edits,
    "warm": builds.warm,
    "noop": scaling.noop,
    "added": scaling.added,
    "scale": scaling.scale,
    "tenfold": scaling.tenfold,
    "first-image": application.first_image,
    "jit-hit": jit.hit,
    "nvrtc": jit.nvrtc,
    "open": application.open_bundle,
    "open-large": application.open_large,
    "import": application.imports,
    "launch": launches.launch,
    "farm": farm.farm,
}
ON_REQUEST = {
    "pytorch": pytorch_projects.pytorch,
    "extension": extension.extension,
    "many-files": many_files.many_files,
    "tensors": launches.tensors,
    "soak": soak.soak,
}
ALL = BENCHMARKS | ON_REQUEST


def method(name: str) -> str:
    """Return how a benchmark measures: its docstring, on one line."""
    return " ".join(ALL[name].__doc__.split())


def parse_arguments() -> argparse.Namespace:
    """Parse the command line. Its help lists each benchmark with its method."""
    listing = [textwrap.fill(f"  {name:12}{method(name)}", 100, subsequent_indent=" " * 14) for name in ALL]
    parser = argparse.ArgumentParser(
        prog="./dev bench",
        description=__doc__,
        epilog="\n".join(["benchmarks:", *listing]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"what to run (default: all but {', '.join(ON_REQUEST)})"
    )
    kind = parser.add_mutually_exclusive_group()
    kind.add_argument("--quick", action="store_true", help="use small sizes, to try the benchmarks; saves nothing")
    kind.add_argument("--save", action="store_true", help="save the named benchmarks' figures, and keep the others")
    arguments = parser.parse_args()
    for name in arguments.names:
        if name not in ALL:
            parser.error(f"there is no benchmark '{name}'; choose from {', '.join(ALL)}")
    return arguments


def measure(bench: Bench, names: list[str], save: bool) -> bool:
    """Run the benchmarks, print their table, and return whether all could be measured.

    It saves as it goes and carries on after a failure, so that a long run is never lost.
    """
    all_rows = []
    passed = True
    for name in names:
        print(f"{name}: ", end="", file=sys.stderr, flush=True)
        start = time.monotonic()
        try:
            rows = ALL[name](bench)
        except Failure as failure:
            print(f"FAILED: {failure}", file=sys.stderr)
            passed = False
            continue
        print(f"took {time.monotonic() - start:.0f} s", file=sys.stderr)
        all_rows += rows
        if save:
            results.save(name, method(name), results.machine(bench), rows)
    if all_rows:
        print(results.table(all_rows))
    return passed


def main() -> int:
    """Run the benchmarks that the command line names, and return the exit status."""
    arguments = parse_arguments()
    names = list(dict.fromkeys(arguments.names or BENCHMARKS))  # each once, in the order given
    is_full_run = not arguments.names and not arguments.quick
    save = arguments.save or is_full_run
    with open_bench(arguments.quick) as bench:
        passed = measure(bench, names, save)
    if arguments.quick:
        print("These are quick sizes. The bars are meant for the full ones.")
    if save:
        import chart  # only now: a child's peak memory is never reported as less than this process's

        saved = results.load()
        chart.draw([saved[name] for name in ALL if name in saved], ROOT / "docs" / "speed.svg")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
