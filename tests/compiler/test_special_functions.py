"""Host code that cannot name the special functions of `<cmath>` is spared them, and compiles to the same."""

import re
from pathlib import Path

import pytest

from cubinet.compiler import HostJob, ProjectFiles, Runner, find_toolchain, scan
from cubinet.compiler.instances import Instance
from cubinet.compiler.sources.special_functions import INDEPENDENT_HEADERS, OMISSION, THEIR_INCLUDES, mentions_of
from cubinet.compiler.toolchain import Workspace
from cubinet.store import LocalStore

PLAIN = """
#include <cfloat>
#include <cuda_fp16.h>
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


def job_of(folder, source="", defines=(), options=(), mode="release", expression="run", constants=()):
    instance = Instance(expression, (), (), (), constants, (), launcher=True)
    return HostJob(snapshot_of(folder, source), defines, options, mode, (instance,))


@pytest.mark.parametrize(
    "source",
    [
        '#include "own.h"\n#include <listed.h>\n#include <cstdint>\n#include "cuda_fp16.h"',
        "// std::max\n/* ## std */ float std_dev, beta;",
        "#if __has_include(<vector>)\n#endif",
    ],
)
def test_a_source_that_cannot_name_std_does_without_them_and_their_includes(tmp_path, source):
    job = job_of(tmp_path, source, options=("-std=c++20",))
    assert (OMISSION in job.prelude(), THEIR_INCLUDES in job.unit_text()) == (True, False)


@pytest.mark.parametrize(
    "fields",
    [
        {"source": "#include <vector>\nint most = std::numeric_limits<int>::max();"},
        {"source": '#include "uses.h"'},
        {"source": "void start(int* place) { new (place) int; }", "options": ("-std=c++20",)},
        {"source": 'auto url = "a//b"; using namespace std;'},
        {"source": 'auto text = R"("//)"; using namespace std;'},
        {"defines": (("MOST", "std::max(1, 2)"),)},
        {"expression": "run<1-std::max(1,2)>"},
        {"constants": (("most", "std::max(1, 2)"),)},
    ],
    ids=str,
)
def test_one_that_names_std_keeps_their_includes_unless_a_linked_file_would_lack_them(tmp_path, fields):
    job = job_of(tmp_path, **fields)
    assert (OMISSION in job.prelude(), job.unit_text().startswith(THEIR_INCLUDES)) == (True, True)
    job.snapshot.linked = ["0/own.h"]
    assert OMISSION not in job.prelude()


@pytest.mark.parametrize(
    "fields",
    [
        {"source": "double x = std::riemann_zeta(2.0);"},
        {"source": '#include "uses.h"\ndouble x = beta(1, 2);'},
        {"source": "double x = WAY::beta(1, 2);", "defines": (("WAY", "std"),)},
        {"source": "using namespace s\\\ntd;"},
        {"source": "#define JOIN(a, b) a##b"},
        {"source": "#ifdef __cpp_lib_math_special_functions\n#endif"},
        {"source": "#include <cub/cub.cuh>"},
        {"source": "#include <own.h>"},
        {"source": "#include_next <listed.h>"},
        {"source": "#include WHICH"},
        {"defines": (("__STDCPP_WANT_MATH_SPEC_FUNCS__", "1"),)},
        {"mode": "debug"},
    ],
    ids=str,
)
def test_any_other_keeps_them(tmp_path, fields):
    assert OMISSION not in job_of(tmp_path, **fields).prelude()


@pytest.mark.slow
@pytest.mark.recipe
def test_the_compilers_make_the_same_code_and_lose_only_macros_that_are_looked_for(tmp_path):
    toolchain = find_toolchain(LocalStore())

    def outcome(prelude, source):
        """Return the PTX of a source, and the macros that it ends with, but for include guards."""
        with toolchain.workspace() as folder:
            work = Workspace(toolchain, Runner(), Path(folder))
            work.write("prelude.h", prelude)
            work.write("k.cu", source)
            options = ["-arch=compute_80", "-Xcompiler", "-include,prelude.h", "k.cu"]
            assert work.nvcc("-c", "--keep", *options) == (0, "")
            _, definitions = work.nvcc("-E", "-Xcompiler", "-dM", *options)
            return work.read("k.ptx"), set(re.findall(r"(?m)^#define (?!_[A-Z]\w+_(?:H|TRAITS) )(\w+)", definitions))

    empty = snapshot_of(tmp_path, "")
    whole_ptx, all_macros = outcome("", PLAIN)
    ptx, macros = outcome(OMISSION, PLAIN)
    assert ptx == whole_ptx
    assert [name for name in all_macros - macros if not mentions_of(empty, [name]).std] == []

    ptx, macros = outcome(OMISSION, THEIR_INCLUDES + PLAIN + "int most = std::max(std::numeric_limits<int>::min(), 1);")
    assert ptx == whole_ptx
    assert "__cpp_lib_math_special_functions" in all_macros - macros
    assert [name for name in all_macros - macros if not mentions_of(empty, [name]).reach_them] == []

    outcome(OMISSION, "".join(f"#include <{name}>\n" for name in sorted(INDEPENDENT_HEADERS)))
