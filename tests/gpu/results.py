"""Prints each result as it comes, and saves it, so that a run which is killed has lost nothing.

`log.txt` has all that was printed, with each failure in full. `results.jsonl` has a line for each test.
"""

import json
import time
from collections import Counter
from typing import NamedTuple

PASSED = "passed"
FAILED = "FAILED"
NOT_RUN = "not run"
PRINTED_LINES = 30  # of a failure. Some machines return only the end of a command's output.


class Result(NamedTuple):
    test: str
    outcome: str
    reason: str = ""
    detail: str = ""
    seconds: float = 0.0

    @property
    def title(self):
        return self.test.removeprefix("tests/gpu/")

    @property
    def short_reason(self):
        return self.reason.strip().partition("\n")[0][:200]


class Results:
    """The results so far, and their files in `folder`."""

    def __init__(self, folder):
        self.folder = folder
        self.all = []
        self._start = time.monotonic()
        folder.mkdir(parents=True, exist_ok=True)
        for name in "log.txt", "results.jsonl":
            (folder / name).write_text("")

    def save(self, name, text):
        with open(self.folder / name, "a", encoding="utf-8", errors="replace") as file:
            print(text, file=file)

    def say(self, text):
        """Print a line with the time since the start, and save it."""
        line = f"{time.monotonic() - self._start:4.0f} s  {text}"
        self.save("log.txt", line)
        print(line, flush=True)

    def add(self, result, quietly=False):
        self.all.append(result)
        self.save("results.jsonl", json.dumps(result._asdict()))
        if quietly:
            return
        line = f"{result.outcome:7}  {result.title}"
        if result.reason:
            line += f": {result.short_reason}"
        self.say(line)
        if result.detail:
            lines = ["        " + line for line in result.detail.splitlines()]
            self.save("log.txt", "\n".join(lines))
            print("\n".join(line[:200] for line in lines[:PRINTED_LINES]), flush=True)

    def with_outcome(self, outcome):
        return [result for result in self.all if result.outcome == outcome]

    def summarise(self, machine):
        for reason, count in Counter(result.short_reason for result in self.with_outcome(NOT_RUN)).items():
            self.say(f"{count} not run: {reason}")
        for result in self.with_outcome(FAILED):
            self.say(f"{FAILED} {result.title}: {result.short_reason}")
        self.say(f"{tally(self.all)}, on {machine}. The results are in {self.folder}")


def tally(results):
    """Return a text such as "3 passed, 1 failed, 0 not run"."""
    counts = Counter(result.outcome for result in results)
    return ", ".join(f"{counts[outcome]} {outcome.lower()}" for outcome in (PASSED, FAILED, NOT_RUN))
