"""The umbrella headers drop what a source cannot need, and nothing else."""

import re

import pytest

from cubinet.compiler.extension.headers import header_texts
from cubinet.compiler.extension.pruning import CHEAP_NAMES, STANDARD_NAMES, declared_names, pruned
from cubinet_build._manifest import load_plan
from workspace import real_nvcc

from .support import CUDA_OPTIONS, run_in, write

UMBRELLA = "#include <torch/extension.h>\n"


def headers_for(source):
    return pruned(header_texts([source]), [source])


def reached(source, header="torch/extension.h"):
    """Return all that a header includes for a source, as far as cubinet's own headers tell."""
    texts = headers_for(source)
    found, waiting = set(), [header]
    while waiting:
        name = waiting.pop()
        if name not in found:
            found.add(name)
            waiting += re.findall(r"(?m)^#include <(.+)>", texts.get(name, ""))
    return found


@pytest.mark.parametrize(
    ("source", "header"),
    [
        ("AT_DISPATCH_FLOATING_TYPES_AND_HALF", "cuda_fp16.h"),
        ("x.data_ptr<at::BFloat16>()", "cubinet/numbers/half.h"),
        ("AT_DISPATCH_FLOATING_TYPES_AND(torch::kF16)", "cubinet/numbers/half.h"),
        ("c10::polar(r, angle).real()", "cubinet/numbers/complex_math.h"),
        ("#ifdef __CUDA_FP16_TYPES_EXIST__", "cuda_fp16.h"),
        ("c10::bit_cast<int>(x)", "cubinet/numbers/narrow.h"),
        ("thrust::abs(z)", "cubinet/numbers/complex_math.h"),
        ("PYBIND11_MODULE(a, m) {}", "cubinet/python/collections.h"),
        ("py::object x;", "cubinet/pybind.h"),
        ("TORCH_LIBRARY(a, m) {}", "cubinet/library.h"),
        ("at::CUDAGeneratorImpl* x;", "cubinet/state/generators.h"),
        ("at::globalContext()", "cubinet/state/context.h"),
        ("torch::NoGradGuard guard;", "cubinet/state/modes.h"),
        ("at::parallel_reduce(a)", "cubinet/state/parallel.h"),
        ("torch::from_blob(a)", "cubinet/tensors/from_data.h"),
        ("#define CHECKED(x) at::check##x\nCHECKED(Dim)", "cubinet/tensors/checks.h"),
        ("at::MemOverlap::No", "cubinet/tensors/shapes.h"),
        ("c10::once_flag flag;", "cubinet/support/once.h"),
        ("std :: cout << 1", "iostream"),
        ("sort(v.begin(), v.end())", "algorithm"),
        ("std::normal_distribution<> x;", "random"),
        ("using namespace std;", "random"),
        ("#define STANDARD(name) std::name", "random"),
        ("#define TYPE(bits) at::kFloat##bits\nTYPE(16)", "cubinet/numbers/half.h"),
        ("#define OF(kind) c10::comp##kind\nOF(lex)", "cubinet/numbers/complex_math.h"),
        ("#define ADD(kind) __h%:%:kind", "cuda_fp16.h"),
        ("C10_CONCATENATE(TORCH_LIB, RARY)(a, m) {}", "cubinet/library.h"),
        ("#define NORMAL std::log##normal_distribution", "random"),
        ("#define ARRAY(kind) std::kind##array\nARRAY(val)", "valarray"),
    ],
)
def test_a_costly_header_is_there_only_for_a_source_that_can_need_it(source, header):
    assert header in reached(source)
    assert header not in reached("std::vector<at::Tensor> tensors;  // half of a python")


@pytest.mark.parametrize(
    ("source", "header"),
    [
        ("torch::Tensor x;", "cubinet/tensor.h"),
        ("using namespace at;", "cubinet/tensor.h"),
        ("void f() { TORCH_CHECK(true); }", "cubinet/errors.h"),
        ("void f() { LOG(INFO); }", "cubinet/support/logging.h"),
        ("#define JOIN(a, b) a##b\nJOIN(a, t)", "cubinet/tensor.h"),
        ("#if CUDA_VERSION > 12000", "cuda.h"),
        ("std::vector<int> numbers;", "vector"),
        ("void f(std::vector<int> numbers) { std::cout << numbers; }", "cubinet/support/text.h"),
    ],
)
def test_a_file_of_kernels_alone_gets_nothing_of_tensors(source, header):
    assert header in reached(UMBRELLA + source)
    assert header not in reached(UMBRELLA + "__global__ void kernel(float* x) { *x = max(*x, 0.0f); }")


def test_dropping_a_comma_pastes_no_name():
    assert "cuda_fp16.h" not in reached("#define SAY(text, ...) printf(text, ##__VA_ARGS__)")


def test_a_dispatch_on_a_pasted_type_compiles(tmp_path):
    source = (
        UMBRELLA
        + """
        #define TYPE(bits) torch::kFloat##bits
        void clear(at::Tensor x) {
            AT_DISPATCH_FLOATING_TYPES_AND(TYPE(16), x.scalar_type(), "clear", [&] { *x.data_ptr<scalar_t>() = 0; });
        }
    """
    )
    write(tmp_path, {**headers_for(source), "unit.cpp": source})
    run_in(tmp_path, "g++", "-fsyntax-only", "-std=c++17", "-I.", "unit.cpp")


def test_the_builders_own_defines_keep_nothing(tmp_path):
    manifest = "{archs: [sm_80], extensions: {m: {sources: [a.cu]}}}"
    write(tmp_path, {"a.cu": UMBRELLA + "std::vector<at::Tensor> tensors;", "kernels.yaml": manifest})
    plan = load_plan([str(tmp_path / "kernels.yaml")])
    [snapshot] = [snapshot for snapshot in plan.snapshots.values() if snapshot.mains[0].endswith("a.cu")]
    texts = {name.partition("/")[2]: snapshot.sources.content(file.digest) for name, file in snapshot.files.items()}
    assert "cubinet/numbers/half.h" not in texts
    assert b"inline" not in texts["cubinet/operators/functions.h"]


def test_what_a_header_declares_is_found():
    names = declared_names(header_texts([""])["cubinet/state/parallel.h"])
    assert names == {
        *("get_num_threads", "set_num_threads", "get_num_interop_threads", "get_thread_num", "in_parallel_region"),
        *("init_num_threads", "divup", "GRAIN_SIZE", "Chunk", "parallel_for", "parallel_reduce"),
    }


def compile_with(folder, source, texts):
    write(folder, {**texts, "unit.cu": source})
    run_in(folder, real_nvcc(), "-cuda", "-std=c++17", *CUDA_OPTIONS, "-I.", "unit.cu")


@pytest.mark.parametrize(
    ("header", "call"),
    [("torch/extension.h", "abs(-0.5f)"), ("torch/extension.h", "sqrt(0.5f)"), ("torch/types.h", "abs(-0.5f)")],
)
def test_unqualified_mathematics_keeps_floats_as_under_pytorchs_headers(tmp_path, header, call):
    source = f"#include <{header}>\nstatic_assert(std::is_same_v<decltype({call}), float>);\n"
    write(tmp_path, {**headers_for(source), "unit.cpp": source})
    run_in(tmp_path, "g++", "-fsyntax-only", "-std=c++17", "-I.", "unit.cpp")


@pytest.mark.parametrize("header", ["torch/torch.h", "torch/csrc/api/include/torch/torch.h"])
def test_torch_h_has_all_that_extension_h_has(tmp_path, header):
    source = f"""
        #include <{header}>
        static_assert(std::is_same_v<decltype(sqrt(0.5f)), float>);
        PYBIND11_MODULE(unit, m) {{ m.def("same", [](at::Tensor x) {{ return x; }}, py::arg("x")); }}
    """
    write(tmp_path, {**headers_for(source), "unit.cpp": source})
    run_in(tmp_path, "g++", "-fsyntax-only", "-std=c++17", "-I.", "unit.cpp")


@pytest.mark.parametrize(
    "header",
    [
        *("torch/python.h", "torch/serialize/tensor.h", "torch/utils.h"),
        *(f"torch/csrc/api/include/torch/{name}.h" for name in ("all", "python", "types", "utils")),
    ],
)
def test_a_header_that_has_types_h_can_dispatch(tmp_path, header):
    source = f"""
        #include <{header}>
        void clear(at::Tensor x) {{
            AT_DISPATCH_FLOATING_TYPES(x.scalar_type(), "clear", [&] {{ *x.data_ptr<scalar_t>() = 0; }});
        }}
    """
    write(tmp_path, {**headers_for(source), "unit.cpp": source})
    run_in(tmp_path, "g++", "-fsyntax-only", "-std=c++17", "-I.", "unit.cpp")


@pytest.mark.parametrize(
    "header", ["ATen/core/Tensor.h", "ATen/cuda/CUDAContext.h", "c10/cuda/CUDAGuard.h", "c10/cuda/CUDAStream.h"]
)
def test_a_narrow_header_brings_the_common_types(tmp_path, header):
    source = f"""
        #include <{header}>
        c10::ScalarType convert(c10::Half* x, c10::BFloat16* y) {{
            for (auto i : c10::irange(4)) x[i] = float(y[i]);
            return c10::kHalf;
        }}
    """
    write(tmp_path, {**headers_for(source), "unit.cu": source})
    run_in(tmp_path, real_nvcc(), "-c", *CUDA_OPTIONS, "-I.", "unit.cu")


@pytest.mark.parametrize(
    ("header", "has_them"),
    [
        *((name, False) for name in ("ATen/core/Tensor.h", "c10/cuda/CUDAStream.h", "c10/util/Exception.h")),
        *((name, True) for name in ("ATen/cuda/CUDAContext.h", "ATen/ops/empty.h", "torch/library.h")),
    ],
)
def test_a_header_has_log_and_check_only_if_pytorchs_does(header, has_them):
    source = f"#include <{header}>\nCHECK(x); TORCH_CHECK_EQ(x, y);\n"
    assert ("cubinet/support/logging.h" in reached(source, header)) == has_them
    assert "cubinet/support/comparisons.h" in reached(source, header)


RELIES_ON_PYTORCHS_INCLUDES = """
using namespace at::internal;
std::bitset<4> bits;
std::forward_list<int> list;
std::ostream_iterator<int>* writer;
std::span<int> view;
std::stack<int> pile;
std::type_index kind = typeid(int);
std::valarray<int> numbers;
auto counting = std::views::iota(0, 4);
struct stat status;
void report(int64_t count, ...) {
  va_list rest;
  va_start(rest, count);
  va_end(rest);
  timeval now;
  gettimeofday(&now, nullptr);
  printf("%" PRId64, count);
}
"""


@pytest.mark.slow
def test_a_source_may_rely_on_what_pytorchs_headers_include(tmp_path):
    source = UMBRELLA + RELIES_ON_PYTORCHS_INCLUDES
    write(tmp_path, {**headers_for(source), "unit.cpp": source})
    run_in(tmp_path, "g++", "-fsyntax-only", "-std=c++20", "-I.", "unit.cpp")


def test_a_rare_standard_header_is_there_only_for_a_source_that_names_it():
    assert "valarray" in reached("using namespace std; valarray<int> numbers;")
    assert "valarray" not in reached("using namespace std;")
    assert "stack" not in reached("std::vector<at::Tensor> all; auto joined = at::stack(all);")


def test_common_macros_of_projects_may_come_before_the_headers(tmp_path):
    macros = "".join(f"#define {name} 1\n" for name in ["DEVICE", "DTYPE", "FORMAT", "GRAD", "HOST", "LAYOUT"])
    source = f"{macros}#include <torch/types.h>\nat::Tensor x;\n"
    write(tmp_path, {**headers_for(source), "unit.cpp": source})
    run_in(tmp_path, "g++", "-fsyntax-only", "-std=c++17", "-I.", "unit.cpp")


def uses(names):
    namespaces = ("chrono", "this_thread")
    lines = [f"using namespace std::{name};" if name in namespaces else f"using std::{name};" for name in names.split()]
    return "\n".join([*lines, ""])


@pytest.mark.slow
def test_the_cheap_names_need_none_of_the_costly_headers(tmp_path):
    compile_with(tmp_path, f"{UMBRELLA}namespace own {{\n{uses(CHEAP_NAMES)}}}\n", headers_for("std::size_t"))


@pytest.mark.slow
@pytest.mark.parametrize("source", ["", "at::Tensor x;"])
def test_every_header_compiles_for_a_source_that_names_little(tmp_path, source):
    texts = headers_for(source)
    by_text = {text: name for name, text in texts.items() if not name.startswith("cubinet/")}
    compile_with(tmp_path, "".join(f"#include <{name}>\n" for name in by_text.values()), texts)


@pytest.mark.slow
def test_each_standard_name_is_in_the_header_that_it_is_listed_under(tmp_path):
    for header, names in STANDARD_NAMES.items():
        write(tmp_path, {"unit.cpp": f"#include <{header}>\n{uses(names)}"})
        run_in(tmp_path, "g++", "-fsyntax-only", "-std=c++17", "unit.cpp")
