"""reader.py BUNDLE ANSWERS SEED N...: keeps opening the bundle, and checks what it gives for the variants N.

It stops when its input closes, and prints its counts by entry and by origin. Any error or wrong answer ends it.
"""

from __future__ import annotations

import collections
import json
import random
import select
import sys
from pathlib import Path

from answers import REQUESTS, ask

import cubinet

_PAUSE_SECONDS = 0.4  # on average


def read(path: str, answers: dict[str, object], seed: str, variants: list[str]) -> dict[str, int]:
    """Compare random requests with a clean build's `answers` until the input closes, and return the counts."""
    chance = random.Random(seed)
    counts: collections.Counter[str] = collections.Counter()
    print("ready", flush=True)
    while True:
        bundle = cubinet.open(path, jit="on", driver="libcuda")
        # The pause comes between opening and reading, so that builds replace bundles that are open.
        pause = chance.uniform(0, 2 * _PAUSE_SECONDS)
        closed, _, _ = select.select([sys.stdin], [], [], pause)  # nothing is sent, so readable means closed
        entry, gpu = chance.choice(REQUESTS)
        question, answer, origin = ask(bundle, entry, gpu, chance.choice(variants))
        if answer != answers.get(question):
            sys.exit(f"{question}, from {origin}, gave {answer}, where a clean build gave {answers.get(question)}")
        counts.update([entry, origin])
        if closed:
            return counts


if __name__ == "__main__":
    bundle_path, answers_path, seed, *variants = sys.argv[1:]
    clean_answers = json.loads(Path(answers_path).read_text())
    print(json.dumps(read(bundle_path, clean_answers, seed, variants)))
