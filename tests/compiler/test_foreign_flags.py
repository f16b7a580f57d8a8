"""Flag lists name things of the machine that they were written for: its processor, and its folders of CUDA's."""

import os
from pathlib import Path

import pytest

from cubinet.compiler import compile_options, parse_command, parse_options
from workspace import real_nvcc


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("-march=native", ()),
        ("-Xcompiler=-mtune=native", ()),
        ("-Xcompiler -O3,-mcpu=native+nosve,-mavx2", ("-Xcompiler", "-O3,-mavx2")),
        ("--compiler-options '-Wall -march=native'", ("--compiler-options", "-Wall")),
        (r"-Xcompiler=\"-march=native\" -march=x86-64-v3", ("-Xcompiler=-march=x86-64-v3",)),
    ],
)
def test_options_for_this_processor_are_dropped_with_a_note(text, left):
    for options in parse_options(text), parse_command(f"nvcc {text} -c k.cu", "/"):
        assert options.words == left
        [note] = options.notes
        assert "=native" in note.text
        assert "is left out" in note.text


def test_a_released_bundles_option_for_its_builders_processor_is_dropped_too():
    stored = ("-Xcompiler=-march=native", "-O3", "-Xcompiler", "-Wall,-mtune=native")
    assert compile_options(stored).nvcc_words == ["-O3", "-Xcompiler=-Wall"]


@pytest.mark.parametrize(("option", "section", "function"), [("-I", "launchers", "run"), ("-isystem ", "kernels", "k")])
def test_pips_folder_of_nvidias_headers_gives_its_libraries_alone(ws, option, section, function):
    """PyTorch's has the runtime's headers, of any version, beside cuRAND's, and has no `crt`."""
    folder = ws / "wheels/include"
    folder.mkdir(parents=True)
    for name in os.listdir(Path(real_nvcc()).parent.parent / "include"):
        if name.endswith((".h", ".hpp")):
            (folder / name).write_text("#error this is another version of the runtime\n")
    ws.write(
        {
            "wheels/include/curand_kernel.h": '#include "curand.h"\n#include "cuComplex.h"\n#include <cuda_fp16.h>\n',
            "wheels/include/curand.h": "constexpr int seed = 7;\n",
            "k.cu": """\
                #include <cuda_runtime.h>
                #include <curand_kernel.h>
                static_assert(seed == 7, "");
                __global__ void k(cuComplex*, half*) {}
                void run() { k<<<1, 1>>>(nullptr, nullptr); }
                """,
            "kernels.yaml": f"""\
                archs: [80]
                options: {option}wheels/include
                {section}: {{{function}: {{source: k.cu}}}}
                """,
        }
    )
    assert "warning" not in ws.cli("build", "kernels.yaml", "-o", "out.cubinet").stderr
