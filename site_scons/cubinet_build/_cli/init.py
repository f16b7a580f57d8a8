"""`cubinet init`: copies the starter project."""

from __future__ import annotations

import shlex
from argparse import Namespace
from importlib.resources import files
from pathlib import Path

from cubinet.base import ArgumentError, abbreviate

from .result import Result

_NAMES = ("kernels.yaml", "scale.cuh", "run.py", "SConstruct", "manifest.schema.json")


def init(arguments: Namespace) -> Result:
    folder = Path(arguments.folder)
    paths = [folder / name for name in _NAMES]
    if taken := [path for path in paths if path.exists() or path.is_symlink()]:
        raise ArgumentError(f"will not overwrite {abbreviate(taken)}; name another folder")
    folder.mkdir(parents=True, exist_ok=True)
    for path in paths:
        path.write_bytes((files("cubinet_build") / "starter" / path.name).read_bytes())
    steps = [f"cd {shlex.quote(str(folder))}"] * (folder != Path()) + [
        "cubinet build kernels.yaml -o build/kernels.cubinet",
        "python run.py",
    ]
    return Result({"files": list(map(str, paths))}, lambda: "\n  ".join([f"wrote {', '.join(_NAMES)}. Next:", *steps]))
