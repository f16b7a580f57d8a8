"""Runs a command on a pseudo-terminal, and shows what a terminal emulator makes of its output."""

import errno
import fcntl
import os
import select
import signal
import struct
import termios

import pyte

_LOCAL_MODES = 3  # their place in a terminal's attributes
_PATIENCE_SECONDS = 600  # for any one piece of output


class Screen:
    """The `cubinet` command, running in a workspace on a terminal of its own. `with` ends it if a test does not."""

    def __init__(self, ws, *arguments, columns=80, env=None):
        self.raw = b""
        self._screen = pyte.Screen(columns, 200)
        self._stream = pyte.ByteStream(self._screen)
        self._master, terminal = os.openpty()
        fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("HHHH", 24, columns, 0, 0))
        modes = termios.tcgetattr(terminal)
        modes[_LOCAL_MODES] |= termios.NOFLSH  # else Ctrl-C discards whatever output has not been read yet
        termios.tcsetattr(terminal, termios.TCSANOW, modes)
        settings = {"TERM": "xterm", "NO_COLOR": None, "COLUMNS": None, "LINES": None, "PYTHONUTF8": 1, **(env or {})}
        streams = {"stdin": terminal, "stdout": terminal, "stderr": terminal}
        self._process = ws.start(
            "-m",
            "cubinet_build",
            *arguments,
            env=settings,
            start_new_session=True,
            preexec_fn=_take_terminal,
            **streams,
        )
        os.close(terminal)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self._process.poll() is None:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
        os.close(self._master)

    @property
    def text(self):
        """All that is on the screen now."""
        return "\n".join(line.rstrip() for line in self._screen.display).rstrip()

    @property
    def has_cursor(self):
        return not self._screen.cursor.hidden

    def colour_of(self, words):
        """Return the colour of the first place where `words` are."""
        row = next(number for number, line in enumerate(self._screen.display) if words in line)
        return self._screen.buffer[row][self._screen.display[row].index(words)].fg

    def press(self, keys):
        os.write(self._master, keys)

    def wait_for(self, condition):
        """Read on until `condition` holds for the text."""
        while not condition(self.text):
            assert self._read(), f"the command has ended:\n{self.text}"

    def finish(self, status=0):
        """Read on until the command ends with `status`, and return the text."""
        while self._read():
            pass
        assert self._process.wait() == status, self.text
        return self.text

    def _read(self):
        """Take the next piece of output, and return whether there was any."""
        assert select.select([self._master], [], [], _PATIENCE_SECONDS)[0], f"gave up waiting:\n{self.text}"
        try:
            data = os.read(self._master, 1 << 16)
        except OSError as error:
            assert error.errno == errno.EIO  # no process has the terminal open
            return False
        self.raw += data
        self._stream.feed(data)
        return bool(data)


def _take_terminal():
    """Let Ctrl-C reach the new process, even if the tests were started with that ignored."""
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
