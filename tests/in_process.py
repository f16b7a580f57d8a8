"""Runs the `cubinet` command inside the test's own process.

A new interpreter spends a third of a second on imports and on asking the toolchain what it is, which is as long as
a small compile takes. The command run here is the same `main`, with the folder, the environment and the output streams
that a process would have had.
"""

import contextlib
import io
import os
import signal
import subprocess
import sys
import threading
import warnings

from cubinet_build._cli import main

# The variables that cubinet reads each time it needs them. Any other may be read only when a process starts.
_READ_WHEN_NEEDED = {
    "CUBINET_CACHE",
    "CUBINET_CACHE_SIZE",
    "CUBINET_CXX",
    "CUBINET_JIT",
    "CUBINET_MISSES",
    "CUBINET_NVCC",
    "CUBINET_REMOTE",
    "CUBINET_REMOTE_KEY",
    "CUBINET_REMOTE_READONLY",
    "LD_LIBRARY_PATH",  # tests set it for the driver, and a command that needs no driver only hands it to nvcc
}


def can_run(arguments, environment):
    """Return whether the command would do here just what it does in a process with this environment."""
    if threading.current_thread() is not threading.main_thread():
        return False  # the folder and the environment belong to all threads
    if "doctor" in arguments or "--dask" in arguments or "native" in arguments:
        return False  # these ask about the process's own driver, or leave threads behind
    if "CUBINET_DEBUG" in environment or "://" in environment.get("CUBINET_REMOTE", ""):
        return False  # a log handler or a server's connections would outlast the command
    changed = {name for name, _ in environment.items() ^ os.environ.items()}
    return changed <= _READ_WHEN_NEEDED


def run(arguments, folder, environment):
    """Run the command, and return its status and output as `subprocess.run` would."""
    with _environment(environment), _working_folder(folder), _captured_output() as (stdout, stderr):
        status = main(arguments)
    if status == 128 + signal.SIGINT:
        raise KeyboardInterrupt  # the Ctrl-C that the command caught was meant for pytest
    return subprocess.CompletedProcess(arguments, status, _text_of(stdout), _text_of(stderr))


@contextlib.contextmanager
def _environment(variables):
    before = dict(os.environ)
    _set_environment(variables)
    try:
        yield
    finally:
        _set_environment(before)


def _set_environment(variables):
    for name in os.environ.keys() - variables.keys():
        del os.environ[name]
    os.environ.update(variables)


@contextlib.contextmanager
def _working_folder(folder):
    before = os.getcwd()
    os.chdir(folder)
    try:
        yield
    finally:
        os.chdir(before)


@contextlib.contextmanager
def _captured_output():
    """Replace the standard streams, and print Python's warnings there, where pytest would keep them for itself."""
    stdout = io.TextIOWrapper(io.BytesIO(), encoding="utf-8")
    stderr = io.TextIOWrapper(io.BytesIO(), encoding="utf-8", errors="backslashreplace")
    with contextlib.redirect_stdout(stdout), contextlib.redirect_stderr(stderr), warnings.catch_warnings():
        warnings.showwarning = _print_warning
        yield stdout, stderr


def _print_warning(message, category, filename, lineno, file=None, line=None):
    sys.stderr.write(warnings.formatwarning(message, category, filename, lineno, line))


def _text_of(stream):
    stream.seek(0)
    stream.reconfigure(errors="replace")
    return stream.read()
