"""reader.py BUNDLE ANSWERS SEED N...: keeps opening the bundle and checking images of the variants N.

It stops when its input closes, and prints its count of images by origin. Any error or wrong image ends it.
"""

from __future__ import annotations

import collections
import json
import random
import select
import sys
from pathlib import Path

import cubinet

_PAUSE_SECONDS = 0.1


def read(path: str, answers: dict[str, dict[str, list[str]]], seed: str, variants: list[str]) -> dict[str, int]:
    chance = random.Random(seed)
    origins: collections.Counter[str] = collections.Counter()
    print("ready", flush=True)
    while True:
        bundle = cubinet.open(path, jit="on")
        # The pause comes between opening and reading, so that builds replace bundles that are open.
        closed = select.select([sys.stdin], [], [], chance.uniform(0, 2 * _PAUSE_SECONDS))[0]
        kernel = bundle.kernel("tiny0", N=chance.choice(variants))
        if kernel.key not in answers:
            sys.exit(f"{kernel} has the key {kernel.key}, which no clean build gave")
        arch, right = chance.choice(list(answers[kernel.key].items()))
        image = kernel.image(arch)
        if [image.symbol, image.fatbin.hex()] != right:
            sys.exit(f"{kernel} got the wrong bytes: {image}")
        origins[image.origin] += 1
        if closed:
            return origins


if __name__ == "__main__":
    print(json.dumps(read(sys.argv[1], json.loads(Path(sys.argv[2]).read_text()), sys.argv[3], sys.argv[4:])))
