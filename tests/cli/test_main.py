"""`main` can be called many times in one process, and every command explains itself."""

import argparse
import contextlib
import io
import json
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from cubinet_build._cli import main, make_parser


def run(*arguments):
    """Return the exit status and the output of a command, which gets a stream of its own."""
    with contextlib.redirect_stdout(io.StringIO()) as output:
        status = main(arguments)
    return status, output.getvalue()


def test_each_call_uses_the_stream_environment_and_folder_of_the_moment(tmp_path, monkeypatch):
    for name in "first", "second":
        (tmp_path / name).mkdir()
        monkeypatch.chdir(tmp_path / name)
        monkeypatch.setenv("CUBINET_CACHE_SIZE", f"{len(name)}K")
        assert run("init")[0] == 0
        assert (tmp_path / name / "kernels.yaml").exists()
        assert json.loads(run("cache", "info", "--json")[1])["max_size"] == len(name) * 1024


@pytest.mark.parametrize(("arguments", "status"), [(["--help"], 0), (["--version"], 0), ([], 2), (["build"], 2)])
def test_the_status_is_returned_even_where_argparse_would_exit(arguments, status):
    assert run(*arguments)[0] == status


def test_the_callers_signal_handler_is_put_back():
    handler = signal.getsignal(signal.SIGTERM)
    assert run("plan", "missing.yaml")[0] == 2
    assert signal.getsignal(signal.SIGTERM) == handler


def test_any_thread_may_run_a_command():
    with ThreadPoolExecutor() as pool:
        assert pool.submit(run, "cache", "info").result()[0] == 0


def test_every_command_and_argument_has_help():
    parsers = [make_parser()]
    for parser in parsers:
        assert parser.description
        for action in parser._actions:
            if isinstance(action, argparse._SubParsersAction):
                parsers += action.choices.values()
            else:
                assert action.help, f"{parser.prog} {action.dest}"
