"""Host code that cannot name `std` is spared the special functions of `<cmath>`, and compiles to the same."""

import re
from pathlib import Path

import pytest

from cubinet.compiler import HostJob, ProjectFiles, Runner, find_toolchain, scan
from cubinet.compiler.instances import Instance
from cubinet.compiler.sources.special_functions import INDEPENDENT_HEADERS, OMISSION, can_omit
from cubinet.compiler.toolchain import Workspace
from cubinet.store import LocalStore

PLAIN = """
__global__ void kernel(float* x, __half* y) {
  for (int step : {1, 2}) x[step] = isnan(x[0]) ? FLT_MAX : max(sinf(x[0]), pow(x[1], 2.0f)) + __half2float(*y);
}
void run(float* x, __half* y, double z) { kernel<<<(int)hypot(z, abs(z)), 1>>>(x, y); }
"""


def snapshot_of(folder, source):
    for name, text in {"k.cu": source, "own.h": "", "inc/listed.h": "", "uses.h": "using namespace std;"}.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    return scan(ProjectFiles(), str(folder / "k.cu"), [str(folder / "inc")])


def omits(folder, source="", defines=(), options=(), mode="release", expression="run", constants=()):
    instance = Instance(expression, (), (), (), constants, (), launcher=True)
    return OMISSION in HostJob(snapshot_of(folder, source), defines, options, mode, (instance,)).prelude()


@pytest.mark.parametrize(
    "source",
    [
        '#include "own.h"\n#include <listed.h>\n#include <cstdint>\n#include "cuda_fp16.h"',
        "// std::max\n/* ## std */ float std_dev;",
        "#if __has_include(<vector>)\n#endif",
    ],
)
def test_a_source_that_cannot_name_them_does_without(tmp_path, source):
    assert omits(tmp_path, source, options=("-std=c++20",))


@pytest.mark.parametrize(
    "job",
    [
        {"source": "int most = std::numeric_limits<int>::max();"},
        {"source": '#include "uses.h"'},
        {"source": 'auto url = "a//b"; using namespace std;'},
        {"source": 'auto text = R"("//)"; using namespace std;'},
        {"source": "using namespace s\\\ntd;"},
        {"source": "#define JOIN(a, b) a##b"},
        {"source": "#ifdef __cpp_lib_math_special_functions\n#endif"},
        {"source": "#include <cub/cub.cuh>"},
        {"source": "#include <own.h>"},
        {"source": "#include_next <listed.h>"},
        {"source": "#include WHICH"},
        {"defines": (("MOST", "std::max(1, 2)"),)},
        {"defines": (("__STDCPP_WANT_MATH_SPEC_FUNCS__", "1"),)},
        {"expression": "run<1-std::max(1,2)>"},
        {"constants": (("most", "std::max(1, 2)"),)},
        {"mode": "debug"},
    ],
    ids=str,
)
def test_any_other_keeps_them(tmp_path, job):
    assert not omits(tmp_path, **job)


@pytest.mark.slow
@pytest.mark.recipe
@pytest.mark.parametrize("standard", ["-std=c++17", "-std=c++20"])
def test_the_compilers_make_the_same_code_and_lose_only_macros_that_are_looked_for(tmp_path, standard):
    toolchain = find_toolchain(LocalStore())
    source = "".join(f"#include <{name}>\n" for name in sorted(INDEPENDENT_HEADERS)) + PLAIN
    outcomes = []
    for prelude in "", OMISSION:
        with toolchain.workspace() as folder:
            work = Workspace(toolchain, Runner(), Path(folder))
            work.write("prelude.h", prelude)
            work.write("k.cu", source)
            options = [standard, "-arch=compute_80", "-Xcompiler", "-include,prelude.h", "k.cu"]
            assert work.nvcc("-c", "--keep", *options) == (0, "")
            _, definitions = work.nvcc("-E", "-Xcompiler", "-dM", *options)
            outcomes.append((work.read("k.ptx"), set(re.findall(r"(?m)^#define (\w+)", definitions))))
    (whole_ptx, all_macros), (ptx, macros) = outcomes
    assert ptx == whole_ptx
    lost = {name for name in all_macros - macros if not re.fullmatch(r"_[A-Z]\w+_(H|TRAITS)", name)}  # include guards
    assert "__cpp_lib_math_special_functions" in lost
    empty = snapshot_of(tmp_path, "")
    assert [name for name in lost if can_omit(empty, [name])] == []
