"""The `cubinet` command: its exit status, and how results and errors are printed. Each command has a module."""

from __future__ import annotations

import atexit
import contextlib
import gc
import importlib
import json
import os
import signal
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence

import cubinet
from cubinet.base import debug

from .._terminal import for_programs, with_severities
from .parser import make_parser
from .result import Result

__all__ = ["main", "make_parser"]

_FAILED = 1
_BAD_INPUT = 2
_SIGNALLED = 128  # as in a shell, the signal's number is added
_OBJECTS_PER_COLLECTION = 500_000  # with Python's 700, the collector keeps going over a plan that holds no garbage


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status.

    A process may call this many times. Each call uses the streams, environment and folder of that moment.
    With no `argv`, the command is the process's own, and all that it does.
    """
    if argv is None:
        gc.set_threshold(_OBJECTS_PER_COLLECTION)
        atexit.register(gc.freeze)  # which spares the collections of Python's shutdown
    try:
        arguments = make_parser().parse_args(argv)
    except SystemExit as stop:  # argparse has printed the help, the version or a usage error
        return int(stop.code or 0)
    for stream in sys.stdout, sys.stderr:
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")  # a file's name need not be valid in the stream's encoding
    try:
        with _sigterm_interrupts(), for_programs(arguments.json):
            result = _run_handler(arguments)
            _print_result(result, arguments.json)
        return 0 if result.passed else _FAILED
    except BrokenPipeError:
        _discard_output()
        return _SIGNALLED + signal.SIGPIPE
    except (cubinet.Error, OSError, MemoryError) as error:
        _print_error(error, arguments.json)
        return _BAD_INPUT if isinstance(error, cubinet.ManifestError | cubinet.ArgumentError) else _FAILED
    except KeyboardInterrupt:
        print("cubinet: interrupted", file=sys.stderr)
        return _SIGNALLED + signal.SIGINT


@contextlib.contextmanager
def _sigterm_interrupts() -> Iterator[None]:
    """Treat SIGTERM like Ctrl-C inside the block, so that running compilers are ended with this process."""
    previous = None
    with contextlib.suppress(ValueError):  # only the main thread may set a handler
        previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        if previous is not None:
            signal.signal(signal.SIGTERM, previous)


def _run_handler(arguments: Namespace) -> Result:
    """Import the module of the chosen command, and no other, and call its handler."""
    debug.configure()
    module_name, _, function_name = arguments.handler.partition(".")
    module = importlib.import_module(f".{module_name}", __package__)
    result: Result = getattr(module, function_name)(arguments)
    return result


def _print_result(result: Result, as_json: bool) -> None:
    """Print a command's result, and flush it, so that a closed pipe is noticed here and not at exit."""
    if as_json:
        _print_json(result.data)
    else:
        print(result.text())
    sys.stdout.flush()


def _print_error(error: BaseException, as_json: bool) -> None:
    """Print an error for people, and with `as_json` also for the program that reads the standard output."""
    message = str(error) or "out of memory"
    text = f"cubinet: error: {message}"
    print(text if as_json else with_severities(text, sys.stderr), file=sys.stderr)
    if as_json:
        _print_json({"error": message})


def _print_json(data: object) -> None:
    """Print `data` as JSON. A list gets one line for each item, so that a large one is never held as text."""
    if not isinstance(data, list):
        print(json.dumps(data, indent=1))
        return
    print("[")
    for number, item in enumerate(data, 1):
        print(json.dumps(item), end=",\n" if number < len(data) else "\n")
    print("]")


def _discard_output() -> None:
    """Point the standard output at /dev/null. Python flushes it at exit, and would complain of the closed pipe."""
    with open(os.devnull, "wb") as null:
        os.dup2(null.fileno(), sys.stdout.fileno())
