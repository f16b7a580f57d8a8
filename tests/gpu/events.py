"""A plugin with which pytest tells `runner.py` of each test as it goes, in lines of JSON on a pipe.

It stops after the first failure. A fault, or a capture that was cut short, spoils CUDA for the rest of a process.
"""

import json
import os
import resource

import pytest

DEFAULT_LIMIT = 60  # seconds, for a test without the mark `time_limit`


def pytest_addoption(parser):
    parser.addoption("--events", type=int, metavar="FD", help="the pipe to write to")
    parser.addoption("--only", action="append", metavar="TEST", help="run this test, and no others")


def pytest_configure(config):
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core file of PyTorch's would take minutes
    config.pluginmanager.register(Reporter(config))


class Reporter:
    def __init__(self, config):
        self._only = config.getoption("--only")
        self._pipe = config.getoption("--events")
        os.set_inheritable(self._pipe, False)
        self._session = None

    def _send(self, event, **fields):
        with open(self._pipe, "w", closefd=False) as pipe:
            print(json.dumps({"event": event, **fields}), file=pipe)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, session, items):
        self._session = session
        if self._only:
            items[:] = [item for item in items if item.nodeid in self._only]

    def pytest_collection_finish(self, session):
        if self._only:
            return
        for item in session.items:
            mark = item.get_closest_marker("time_limit")
            fixtures = set(item.fixturenames)
            if session.config.getoption("--bundle"):
                fixtures.discard("demo")  # which then builds nothing
            self._send("found", test=item.nodeid, limit=mark.args[0] if mark else DEFAULT_LIMIT, fixtures=[*fixtures])

    def pytest_runtest_logstart(self, nodeid):
        self._send("started", test=nodeid, printed=os.fstat(1).st_size)

    def pytest_runtest_logreport(self, report):
        """Tell of a failure at once, since the teardown may then hang."""
        if report.skipped:
            self._send("skipped", reason=report.longrepr[2].removeprefix("Skipped: "))
        elif report.failed:
            crash = getattr(report.longrepr, "reprcrash", None)
            message = crash.message if crash else report.longreprtext
            sections = [f"{title}: {text}" for title, text in report.sections]
            self._send("failed", reason=message, detail="\n".join([report.longreprtext, *sections]))
            self._session.shouldstop = "a test failed"
        elif report.when == "teardown":
            self._send("finished")
