"""`CUBINET_DEBUG`: tracing through the `cubinet.FLAG` loggers. `logging` is imported only when it is set."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator

from . import settings
from .wording import suggest

FLAGS = ("cc", "ld", "asm", "exec", "phases", "force-recomp", "flush-cache")
STARTED = time.time()  # when this process imported cubinet
flags: frozenset[str] = frozenset()  # as of the last `configure`


def configure() -> None:
    """Read the variable, and turn on the loggers. Every entry point calls this, so that no hot path has to."""
    global flags
    words = settings.debug_flags()
    for word in words.difference(FLAGS):
        import warnings

        warnings.warn(f"CUBINET_DEBUG: unknown flag '{word}'; {suggest(word, FLAGS)}", stacklevel=3)
    flags = words
    if flags:
        _enable_logger()


def _enable_logger() -> None:
    """Let cubinet's debug messages through. They go to stderr, unless the application has set up logging."""
    import logging

    logger = logging.getLogger("cubinet")
    logger.setLevel(logging.DEBUG)
    if not logger.hasHandlers():
        handler = logging.StreamHandler()
        handler.setFormatter(logging.Formatter("%(name)s: %(message)s"))
        logger.addHandler(handler)


def log(flag: str, message: str, *args: object) -> None:
    """Log `message % args` if `flag` is set."""
    if flag in flags:
        import logging

        logging.getLogger(f"cubinet.{flag}").debug(message, *args)


@contextlib.contextmanager
def phase(name: str) -> Iterator[None]:
    """Log how long the block took, if the flag `phases` is set."""
    start = time.perf_counter()
    yield
    log("phases", "%s: %.1f ms", name, (time.perf_counter() - start) * 1000)
