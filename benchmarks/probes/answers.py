"""answers.py BUNDLE ARCHS N...: prints, as JSON, the symbol and fatbin of each variant N by key and architecture."""

from __future__ import annotations

import json
import sys

import cubinet

if __name__ == "__main__":
    bundle = cubinet.open(sys.argv[1], jit="on")
    answers = {}
    for kernel in (bundle.kernel("tiny0", N=value) for value in sys.argv[3:]):
        images = {arch: kernel.image(arch) for arch in sys.argv[2].split(",")}
        answers[kernel.key] = {arch: [image.symbol, image.fatbin.hex()] for arch, image in images.items()}
    print(json.dumps(answers))
