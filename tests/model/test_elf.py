"""The ELF reader, on files that the host compiler makes."""

import contextlib
import subprocess

import pytest

from cubinet.base import Malformed
from cubinet.model import Symbol, elf_sections, elf_symbols, host_requirements


def compiled(folder, language, source, *options):
    command = ["gcc", "-x", language, "-", "-o", folder / "out", *options]
    subprocess.run(command, input=source, text=True, check=True)
    return (folder / "out").read_bytes()


def test_sections_and_symbols(tmp_path):
    source = "int first = 1, second = 2; char zeros[4096]; extern int outside; int get(void) { return outside; }"
    sections = elf_sections(compiled(tmp_path, "c", source, "-c", "-fno-common"))
    symbols = {symbol.name: symbol for symbol in elf_symbols(sections)}
    second = symbols["second"]
    assert sections[second.section].name == ".data"
    assert sections[second.section].data[second.offset :][:4] == b"\2\0\0\0"
    assert sections[symbols["zeros"].section].data == b""
    assert symbols["outside"] == Symbol("outside", 0, 0)


def test_more_sections_than_16_bits_can_count(tmp_path):
    source = "".join(f'.section .s{number},"a"\n' for number in range(66000)) + "last: .byte 7\n"
    sections = elf_sections(compiled(tmp_path, "assembler", source, "-c"))
    [last] = [symbol for symbol in elf_symbols(sections) if symbol.name == "last"]
    assert (sections[last.section].name, sections[last.section].data) == (".s65999", b"\7")


def test_a_file_that_is_cut_short_or_changed_is_read_or_refused(tmp_path):
    data = compiled(tmp_path, "c", "int x = 1;", "-c")
    for position in range(len(data)):
        with pytest.raises(Malformed):
            elf_sections(data[:position])
        with contextlib.suppress(Malformed):
            elf_symbols(elf_sections(data[:position] + b"\xff" + data[position + 1 :]))


def test_what_a_shared_object_needs(tmp_path):
    source = "#include <stdio.h>\nvoid greet(const char* text) { puts(text); }"
    needs = host_requirements(compiled(tmp_path, "c", source, "-shared", "-fPIC"))
    assert "libc.so.6" in needs.libraries
    assert needs.unmet() is None
    assert "it needs glibc 9.1, and this machine has 2." in needs._replace(versions={"GLIBC": (9, 1)}).unmet()
    assert needs._replace(machine="vax").unmet().startswith("it is for vax, and this machine is ")
