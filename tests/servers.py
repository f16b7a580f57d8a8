"""Real servers on loopback, started and ended by the tests."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess

import pytest

from workspace import wait_until


def free_ports(count):
    """Return `count` different ports on which nothing listens."""
    with contextlib.ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in listeners]


def program(name, package):
    """Return the path of a server's program, or skip the test. /usr/sbin is not on an ordinary user's PATH."""
    path = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    if not path:
        pytest.skip(f"needs {package}")
    return path


def listening(port):
    """Return whether a server accepts connections on `port`."""
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def running(command, folder, port=None, **env):
    """Run a server in `folder` for the length of the block, once it listens on `port`. It logs to `server.log`."""
    with open(folder / "server.log", "ab") as log:
        process = subprocess.Popen(
            list(map(str, command)),
            cwd=folder,
            env={**os.environ, **env},
            stdout=log,
            stderr=log,
            start_new_session=True,  # so that all its processes can be ended as a group
        )
    try:
        if port:
            wait_until(lambda: process.poll() is not None or listening(port), 120)
            assert process.poll() is None, (folder / "server.log").read_text()
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
