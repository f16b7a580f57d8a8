"""The `cubinet` command: its exit status, and how results and errors are printed. Each command has a module."""

from __future__ import annotations

import importlib
import json
import os
import signal
import sys
from collections.abc import Sequence

import cubinet
from cubinet.base import debug

from .parser import make_parser as _parser

__all__ = ["main"]


def _print_json(data: object) -> None:
    """A list gets one line for each item, so that a large one is never held as text."""
    if not isinstance(data, list):
        print(json.dumps(data, indent=1))
        return
    print("[")
    for number, item in enumerate(data, 1):
        print(json.dumps(item), end=",\n" if number < len(data) else "\n")
    print("]")


def main(argv: Sequence[str] | None = None) -> int:
    """Runs one command, and returns its exit status."""
    arguments = _parser().parse_args(argv)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that compilers are ended with us
    for stream in sys.stdout, sys.stderr:
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    module, _, function = arguments.handler.partition(".")
    try:
        debug.configure()
        result = getattr(importlib.import_module(f".{module}", __package__), function)(arguments)
        if arguments.json:
            _print_json(result.data)
        else:
            print(result.text())
        sys.stdout.flush()
        return 0 if result.passed else 1
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (cubinet.Error, OSError, MemoryError) as error:
        message = str(error) or "out of memory"
        print(f"cubinet: error: {message}", file=sys.stderr)
        if arguments.json:
            _print_json({"error": message})
        return 2 if isinstance(error, cubinet.ManifestError | cubinet.ArgumentError) else 1
    except KeyboardInterrupt:
        print("cubinet: interrupted", file=sys.stderr)
        return 128 + signal.SIGINT
