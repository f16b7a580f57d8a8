"""`cubinet init`: copies the starter project."""

from __future__ import annotations

import shlex
from argparse import Namespace
from importlib.resources import files
from pathlib import Path

from cubinet.base import ArgumentError, abbreviate

from .display import paint, paragraph
from .result import Result

_FILES = ("kernels.yaml", "scale.cuh", "run.py", "SConstruct", "manifest.schema.json")


def init(arguments: Namespace) -> Result:
    """Write the starter's files, unless one of them exists, and say what to do next."""
    folder = Path(arguments.folder)
    paths = [folder / name for name in _FILES]
    taken = [path for path in paths if path.exists() or path.is_symlink()]
    if taken:
        raise ArgumentError(f"will not overwrite {abbreviate(taken)}; name another folder")
    folder.mkdir(parents=True, exist_ok=True)
    starter = files("cubinet_build") / "starter"
    for path in paths:
        path.write_bytes((starter / path.name).read_bytes())

    commands = ["cubinet build kernels.yaml -o build/kernels.cubinet", "python run.py"]
    if folder != Path("."):
        commands.insert(0, f"cd {shlex.quote(str(folder))}")
    lines = [paragraph(f"wrote {', '.join(_FILES)}. Next:")]
    lines += [f"  {paint(command, 'command')}" for command in commands]
    return Result({"files": [str(path) for path in paths]}, lambda: "\n".join(lines))
