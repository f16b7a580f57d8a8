"""How the commands of a compile_commands.json are read, however they are wrapped. Nothing is compiled."""

import json

import pytest

from cubinet.base import ArgumentError
from cubinet_build._scan import read_sources


def read(ws, command, file="k.cu"):
    """Return the settings that `command` gives its file."""
    key = "command" if isinstance(command, str) else "arguments"
    files = {
        "db.json": json.dumps([{"directory": ".", "file": file, key: command}]),
        "flags.rsp": "-DV=2\n-Iinclude\n",
        "outer.rsp": "-x cu \\\r\n@flags.rsp".encode("utf-16"),
        "loop.rsp": "@loop.rsp",
        "include/a.h": "",
        file: "",
    }
    [source] = read_sources([str(ws.write(files) / "db.json")], "", (), [])
    return source.settings


@pytest.mark.parametrize(
    "command",
    [
        "/opt/kokkos/bin/nvcc_wrapper @flags.rsp -c k.cu",
        ["nvcc", "@outer.rsp", "-c", "k.cu"],
        "nvcc -Xcompiler @flags.rsp -c k.cu",
        "cd include && nvcc -DV=2 -I. -c ../k.cu 2>&1 | tee log",
        "mkdir -p out;nvcc -DV=2 -Iinclude -c k.cu&&echo -DV=3",
        "env -u G -C include A=1 nice -n 5 ccache /usr/bin/nvcc-12.4 -DV=2 -I. -c ../k.cu",
        "cmake -E env CUDACXX=/usr/bin/nvcc sccache nvcc @flags.rsp -c k.cu",
        ["/bin/bash", "-ec", "cd . && nvcc '-DV=2' -Iinclude -c k.cu"],
        "NVCC_APPEND_FLAGS='-DV=2' CPATH=include:$CPATH nvcc -c k.cu",
        "export NVCC_PREPEND_FLAGS=-DV=2; nvcc -Iinclude -c k.cu",
        "nvcc --version && nvcc @flags.rsp -c k.cu",
    ],
)
def test_a_wrapped_command_gives_the_compilers_own_options(ws, command):
    settings = read(ws, command)
    assert settings.defines == (("V", "2"),)
    assert [folder.path for folder in settings.include_dirs] == [str((ws / "include").resolve())]
    assert settings.words == ()


@pytest.mark.parametrize("command", ["nvcc_wrapper @flags.rsp -c k.cpp", "nvcc @outer.rsp -c k.cpp"])
def test_a_cpp_file_is_cuda_where_a_wrapper_or_a_response_file_says_so(ws, command):
    assert read(ws, command, "k.cpp").defines == (("V", "2"),)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("nvcc @gone.rsp -c k.cu", "item 1, .*k.cu: the response file .*gone.rsp is missing"),
        ("nvcc @loop.rsp -c k.cu", "over the limit of 64 response files"),
        ("nvcc $(cat flags.rsp) -c k.cu", r"leaves '\$\(cat' to a shell"),
        ("nvcc $FLAGS -c k.cu", r"leaves '\$FLAGS' to a shell"),
        ("clang++ -I /opt/nvcc -c k.cu", "no command in which nvcc compiles"),
    ],
)
def test_a_command_that_cannot_be_read_is_an_error(ws, command, message):
    with pytest.raises(ArgumentError, match=message):
        read(ws, command)
