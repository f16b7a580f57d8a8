"""answers.py BUNDLE N...: prints, as JSON, what each of the soak's entries gives for the variants N, by key."""

from __future__ import annotations

import hashlib
import json
import sys
from typing import NamedTuple

import cubinet
from cubinet.model import Param

REQUESTS = [("plain", 80), ("plain", 90), ("linked", 90), ("launcher", 90), ("extension", 90)]  # an entry and a GPU


class BundleReply(NamedTuple):
    """What a bundle gave for one request."""

    question: str  # the request, with the key that tells the versions of the sources apart
    answer: dict[str, object]
    origin: str  # where the image came from


def ask(bundle: cubinet.Bundle, entry: str, gpu: int, value: str) -> BundleReply:
    """Get the image of one variant for one GPU, and describe it. A launcher is also called, on the stand-in driver."""
    if entry == "extension":
        return _ask_extension(bundle, gpu, value)
    result = None
    if entry == "launcher":
        handle = bundle.launcher(entry, N=value)
        image = next(iter(handle._look_up(gpu, None)))
        result = handle({"value": 100, ...: 0})  # `...` sets the fields that only some versions have
    else:
        handle = bundle.kernel(entry, N=value)
        image = handle.image(f"sm_{gpu}")
    answer = {
        "symbol": image.symbol,
        "code": hashlib.sha256(image.fatbin).hexdigest(),
        "host code": hashlib.sha256(image._host).hexdigest() if image._host else None,
        "layout": [_layout(param) for param in image.params],
        "result": result,
    }
    return BundleReply(f"{entry} {gpu} {value} {handle.key}", answer, image.origin)


def _ask_extension(bundle: cubinet.Bundle, gpu: int, value: str) -> BundleReply:
    """Describe the extension's library and its one image. To run it would take PyTorch."""
    reader = bundle._reader
    listed = {variant.entry.name: (variant, placements) for variant, placements in reader.variants()}
    _, [host] = listed["extension"]
    source, [device] = listed["extension:extension.cu"]
    answer: dict[str, object] = {
        "code": hashlib.sha256(reader.image(device).fatbin).hexdigest(),
        "host code": hashlib.sha256(reader.image(host)._host).hexdigest(),
    }
    return BundleReply(f"extension {gpu} {value} {source.key}", answer, "bundle")


def _layout(param: Param) -> list[object]:
    """Return a parameter's layout and that of its fields, as lists that survive JSON unchanged."""
    return [param.name, param.type, param.offset, param.size, *map(_layout, param.fields)]


def main(path: str, *values: str) -> None:
    """Print the answer to every request, for each of these values of N."""
    bundle = cubinet.open(path, jit="on", driver="libcuda")
    answers = {}
    for entry, gpu in REQUESTS:
        for value in values:
            reply = ask(bundle, entry, gpu, value)
            answers[reply.question] = reply.answer
    print(json.dumps(answers))


if __name__ == "__main__":
    main(*sys.argv[1:])
