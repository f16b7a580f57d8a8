"""A compiler's wrapper is known by the flags that it adds, wherever it gets them."""

import pytest

from cubinet.compiler import find_toolchain
from cubinet.store import LocalStore


@pytest.mark.parametrize(
    ("variable", "script"),
    [
        ("CUBINET_CXX", 'exec g++ $(cat {flags}) "$@"'),
        ("CUBINET_CXX", 'case " $* " in *" -c "*) exec g++ @{flags} "$@";; esac; exec g++ "$@"'),
        ("CUBINET_CXX", 'exec g++ -Wl,--defsym=$(cut -c3- {flags}) "$@"'),
        ("CUBINET_NVCC", 'exec {nvcc} $(cat {flags}) "$@"'),
        ("CUBINET_NVCC", 'exec {nvcc} -Xcompiler @{flags} "$@"'),
    ],
)
def test_the_flags_that_a_wrapper_reads_are_in_every_key(ws, monkeypatch, variable, script):
    nvcc = find_toolchain(LocalStore()).nvcc
    monkeypatch.setenv(variable, str(ws.script("bin/wrapper", script.format(flags=ws / "flags", nvcc=nvcc))))
    monkeypatch.setattr("cubinet.store.memo._LONGEST_TICK_SECONDS", -1)  # so that the process keeps its toolchain

    def fields_with(flags):
        ws.write({"flags": flags})
        return find_toolchain(LocalStore()).fields

    first = fields_with("-DSITE=1")
    assert fields_with("-DSITE=2") != first
    assert fields_with("-DSITE=1") == first
