"""answers.py BUNDLE N...: prints, as JSON, what each of the soak's entries gives for the variants N, by key."""

from __future__ import annotations

import hashlib
import json
import sys

import cubinet
from cubinet.model import Param

REQUESTS = [("plain", 80), ("plain", 90), ("linked", 90), ("launcher", 90)]  # an entry and a GPU


def ask(bundle: cubinet.Bundle, entry: str, gpu: int, value: str) -> tuple[str, dict[str, object], str]:
    """The question, the answer, and where the image came from. A launcher is also called, on the stand-in driver."""
    if entry == "launcher":
        handle = bundle.launcher(entry, N=value)
        image, result = next(iter(handle._look_up(gpu, None))), handle({"value": 100, ...: 0})
    else:
        handle = bundle.kernel(entry, N=value)
        image, result = handle.image(f"sm_{gpu}"), None
    answer = {
        "symbol": image.symbol,
        "code": hashlib.sha256(image.fatbin).hexdigest(),
        "host code": hashlib.sha256(image._host).hexdigest() if image._host else None,
        "layout": list(map(_layout, image.params)),
        "result": result,
    }
    return f"{entry} {gpu} {value} {handle.key}", answer, image.origin


def _layout(param: Param) -> list[object]:
    return [param.name, param.type, param.offset, param.size, *map(_layout, param.fields)]


if __name__ == "__main__":
    opened = cubinet.open(sys.argv[1], jit="on", driver="libcuda")
    print(json.dumps(dict(ask(opened, *request, value)[:2] for request in REQUESTS for value in sys.argv[2:])))
