"""Finds NVIDIA's disassembler, and has it print some kernels of a cubin."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Collection, Iterator

from cubinet.base import ToolchainError, settings
from cubinet.compiler import find_toolkits
from cubinet.model import elf_sections, elf_symbols

_PROGRAM = "nvdisasm"
_INSTALL = "pip install nvidia-cuda-nvdisasm"
_NAMED_IN_CODE = r"\(([\w$]+)"  # as in CALL.ABS.NOINC `(twice), and MOV R4, 32@lo(twice)
_INSTRUCTION = r"(?m)^ +(/\*[0-9a-f]+\*/) +(@!?\w+ )?"  # up to its operation
_PREDICATE_WIDTH = 6


def find_disassembler() -> str:
    """Return the path of nvdisasm, or raise an error that says how to get it."""
    for folder in _folders():
        path = shutil.which(_PROGRAM, path=folder)
        if path:
            return path
    raise ToolchainError(
        f"--sass needs NVIDIA's disassembler, {_PROGRAM}, which is in no wheel or toolkit here. Install it with:\n"
        f"  {_INSTALL}"
    )


def _folders() -> Iterator[str]:
    """Yield where to look, in the order in which nvcc is looked for."""
    nvcc = shutil.which(os.path.expanduser(settings.chosen_nvcc()))
    if nvcc:
        yield os.path.dirname(nvcc)
    for toolkit in find_toolkits():
        yield os.path.join(toolkit.root, "bin")
    yield from os.get_exec_path()


def disassemble(program: str, cubin: bytes, kernels: Collection[str], with_lines: bool) -> str:
    """Return the code of those `kernels` that `cubin` has, and of the functions that they call. Raise `Malformed`."""
    sections = elf_sections(cubin)
    numbers = {}  # of the symbol of each function that has a section of its own
    for number, symbol in enumerate(elf_symbols(sections)):
        if symbol.section < len(sections) and sections[symbol.section].name == f".text.{symbol.name}":
            numbers[symbol.name] = number

    text = ""
    shown: set[str] = set()
    wanted = numbers.keys() & set(kernels)
    with tempfile.NamedTemporaryFile(prefix="cubinet-", suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        while wanted != shown:  # all are printed again, since each run numbers its labels anew
            shown = wanted
            text = _run(program, file.name, sorted(numbers[name] for name in shown), with_lines)
            wanted = shown | (numbers.keys() & set(re.findall(_NAMED_IN_CODE, text)))
    # nvdisasm indents an instruction by 35 columns, which leaves little of 80 for it.
    return re.sub(_INSTRUCTION, lambda match: f"  {match[1]} {match[2] or '':>{_PREDICATE_WIDTH}}", text).strip("\n")


def _run(program: str, path: str, symbol_numbers: list[int], with_lines: bool) -> str:
    """Return what the disassembler prints for these functions."""
    command = [program, "--print-code", "--cuda-function-index", ",".join(map(str, symbol_numbers)), path]
    if with_lines:
        command.append("--print-line-info")
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    if result.returncode:
        raise ToolchainError(
            f"{program} cannot read this code; it must be of a toolkit that knows the target, and no older than "
            f"the one that built it. It says:\n{result.stderr.strip()}"
        )
    return result.stdout
