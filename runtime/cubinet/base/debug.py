"""`CUBINET_DEBUG`: tracing through the `cubinet.FLAG` loggers. `logging` is imported only when it is set."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator

from . import settings
from .wording import suggest

_FLAGS = ("cc", "ld", "asm", "exec", "phases", "force-recomp", "flush-cache")
STARTED = time.time()
flags: frozenset[str] = frozenset()


def configure() -> None:
    """Reads the variable. Every entry point calls this, so that no hot path has to."""
    global flags
    words = settings.debug_flags()
    for word in words.difference(_FLAGS):
        import warnings

        warnings.warn(f"CUBINET_DEBUG: unknown flag '{word}'; {suggest(word, _FLAGS)}", stacklevel=3)
    flags = words
    if flags:
        import logging

        logger = logging.getLogger("cubinet")
        logger.setLevel(logging.DEBUG)
        if not logger.hasHandlers():
            handler = logging.StreamHandler()
            handler.setFormatter(logging.Formatter("%(name)s: %(message)s"))
            logger.addHandler(handler)


def log(flag: str, message: str, *args: object) -> None:
    if flag in flags:
        import logging

        logging.getLogger(f"cubinet.{flag}").debug(message, *args)


@contextlib.contextmanager
def phase(name: str) -> Iterator[None]:
    """Logs how long the block took."""
    start = time.perf_counter()
    yield
    log("phases", "%s: %.1f ms", name, (time.perf_counter() - start) * 1000)
