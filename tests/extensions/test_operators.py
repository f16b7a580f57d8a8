"""Operators, indexing and nn::functional, against PyTorch's own C++ and against its Python."""

import random
import re
import subprocess
from pathlib import Path

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

from cubinet.compiler.extension import headers, schemas

from . import support

pytestmark = pytest.mark.filterwarnings("ignore")

LINES = Path(__file__).with_name("operator_cases.txt").read_text().splitlines()
CASES = [line for line in LINES if line and not line.startswith("#")]
SOURCE = """\
#include <torch/extension.h>
namespace F = torch::nn::functional;
using namespace torch::indexing;
using torch::Tensor;

Tensor run(int64_t number, Tensor x, Tensor y, Tensor n) {{
    switch (number) {{
{cases}
    }}
    return x;
}}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {{ m.def("run", &run); }}
"""


def oracle_files():
    cases = [f"    case {number}: return {case};" for number, case in enumerate(CASES)]
    return {"cases.cpp": SOURCE.format(cases="\n".join(cases))}


def outcome(call, inputs):
    """Return what can be seen of a call: its results or the type of its exception, and what became of its inputs."""
    torch.manual_seed(0)
    try:
        returned = call()
    except Exception as error:
        return type(error), describe(inputs, inputs)
    return describe(returned, inputs), describe(inputs, inputs)


def describe(value, inputs):
    if isinstance(value, list | tuple):
        return [describe(item, inputs) for item in value]
    if not isinstance(value, torch.Tensor):
        return value
    if value.layout != torch.strided:
        return value.layout, describe(value.to_dense(), inputs)
    return {
        "values": repr(value.tolist()),  # so that NaNs are equal
        "type": value.dtype,
        "layout": (value.shape, value.stride(), value.storage_offset()),
        "is": [value is given for given in inputs],
        "aliases": [value.untyped_storage() is given.untyped_storage() for given in inputs],
        "autograd": (value._version, value.requires_grad, value.is_leaf, value._is_view()),
    }


@pytest.fixture(scope="module")
def both():
    return support.module("own_operators", oracle_files(), ["-O0"]), support.real_module("real_ops", oracle_files())


@pytest.mark.parametrize("number", range(len(CASES)), ids=[case[:60] for case in CASES])
def test_an_expression_means_what_it_does_with_pytorchs_headers(both, number):
    def run(module):
        torch.manual_seed(1)
        inputs = [torch.rand(2, 4, 6, 6), torch.randn(2, 4, 6, 6), torch.randint(1, 4, (2, 6, 6))]
        return outcome(lambda: module.run(number, *inputs), inputs)

    own, real = both
    assert run(own) == run(real)


TRANSFORMS = {
    "vmap": lambda function, x: torch.vmap(function, randomness="same")(x),
    "grad": lambda function, x: torch.func.grad(lambda y: function(y).sum())(x),
    "functionalize": lambda function, x: torch.func.functionalize(function)(x),
    "make_fx": lambda function, x: make_fx(function)(x)(x + 1),
    "trace": lambda function, x: torch.jit.trace(function, x, check_trace=False)(x + 1),
}
FIRST_TRANSFORMED = CASES.index("torch::ones_like(x) * x + torch::full_like(x, 2)")


@pytest.mark.parametrize("number", range(FIRST_TRANSFORMED, FIRST_TRANSFORMED + 4))
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_a_new_tensor_is_the_same_under_a_transform_or_a_trace(both, transform, number):
    def run(module):
        torch.manual_seed(1)
        return TRANSFORMS[transform](lambda x: module.run(number, x, x, x), torch.rand(2, 6)).tolist()

    own, real = both
    assert run(own) == run(real)


# A sample of the generated operators

SEED = 20
SAMPLE_SIZE = 300
# What to pass for each type, in C++ and in Python.
ARGUMENTS = {
    "bool": [("true", True), ("false", False)],
    "int64_t": [("int64_t(0)", 0), ("int64_t(1)", 1), ("int64_t(1)", 1)],
    "double": [("0.5", 0.5), ("0.25", 0.25)],
    "Scalar": [("at::Scalar(2)", 2), ("at::Scalar(0.5)", 0.5)],
    "IntArrayRef": [("at::IntArrayRef({1, 0})", [1, 0]), ("at::IntArrayRef({4, 4})", [4, 4])],
    "ScalarType": [("at::kDouble", torch.float64), ("at::kFloat", torch.float32)],
    "Layout": [("at::kStrided", torch.strided)],
    "Device": [("at::Device(at::kCPU)", torch.device("cpu"))],
    "MemoryFormat": [("at::MemoryFormat::Contiguous", torch.contiguous_format)],
}
ARGUMENTS["SymInt"] = [(f"c10::SymInt({text})", value) for text, value in ARGUMENTS["int64_t"]]
ARGUMENTS["SymIntArrayRef"] = ARGUMENTS["IntArrayRef"]
# These give memory that nothing has written, or trust their arguments, so that a wrong one may end the process.
UNCHECKED = re.compile(r"^_|empty|resize|set_|backward|cudnn|miopen|mkldnn|fbgemm|quantize|sparse|as_strided|_update")
SAMPLE = """\
#include <ATen/Functions.h>
#include "bridge_functions.h"

static Object python(const at::Tensor& tensor) {{ return Object(tensor.handle().value()); }}
[[maybe_unused]] static Object python(const std::vector<at::Tensor>& all) {{
    return Object(pass::Tensors(all).value());
}}
[[maybe_unused]] static Object python(const at::Scalar& number) {{ return Object(number.value()); }}
template <class... Items>
static Object python(const std::tuple<Items...>& items) {{
    return std::apply([](auto&... item) {{ return tuple({{python(item).value()...}}); }}, items);
}}

FUNCTION(run) {{
    std::vector<at::Tensor> t;
    for (int at = 1; at < given.arguments->count; at++) t.emplace_back(given.tensor(at));
    switch (given.integer(0)) {{
{cases}
    }}
    return {{}};
}}
"""


class Call:
    """A call of an operator by one of its signatures, with arguments that are often right."""

    def __init__(self, schema, chooser):
        self.schema = schema
        self.chooser = chooser
        self.tensor_types = []
        self.keywords = {}  # each is a function of the tensors
        signature = chooser.choice(list(schema.signatures()))
        parameters = list(signature.parameters)
        may_omit = not schema.name.startswith("range")  # `at::range(a, b)` is ambiguous in PyTorch too
        while may_omit and parameters and parameters[-1].default and chooser.random() < 0.6:
            parameters.pop()
        texts = {parameter.name: self.choose(parameter.kind, parameter.name) for parameter in parameters}
        is_method = schema.is_method and (not schema.is_function or chooser.random() < 0.5)
        owner = f"{texts.pop('self')}." if is_method else "at::"
        self.text = f"{owner}{signature.name}({', '.join(texts.values())})"

    def choose(self, kind, name):
        """Return the C++ for an argument, and note the Python. Raise KeyError for a type that has no samples."""
        kind = kind.removeprefix("const ").removesuffix("&")
        optional = re.fullmatch(r"optional<(.+)>|Optional(\w+)", kind)
        first = len(self.tensor_types)
        if optional:
            kind = optional[1] or optional[2]
            if name == "pin_memory" or kind not in {*ARGUMENTS, "Tensor"} or self.chooser.random() < 0.5:
                self.keywords[name] = lambda tensors: None
                return f"{schemas.qualified(optional[0])}()"
        if kind == "Tensor":
            self.tensor_types.append(torch.int64 if "ind" in name else torch.float32)
            self.keywords[name] = lambda tensors: tensors[first]
            return f"t[{first}]"
        if kind in ("TensorList", "ITensorListRef"):
            self.tensor_types += [torch.float32] * 2
            self.keywords[name] = lambda tensors: tensors[first : first + 2]
            return f"at::TensorList(&t[{first}], 2)"
        if kind == schemas.OPTIONS:
            self.keywords["dtype"] = lambda tensors: torch.float64
            return "at::TensorOptions(at::kDouble)"
        text, value = self.chooser.choice(ARGUMENTS[kind])
        self.keywords[name] = lambda tensors: value
        return text

    def inputs(self):
        torch.manual_seed(1)
        return [(torch.rand(4, 4) * (1 if kind.is_floating_point else 4)).to(kind).t() for kind in self.tensor_types]

    def in_python(self, tensors):
        packet, _, overload = self.schema.name.partition(".")
        operator = getattr(getattr(torch.ops.aten, packet, None), overload or "default", None)
        if operator is None:
            raise NotImplementedError("this PyTorch is older than the operator")
        return operator(**{name: make(tensors) for name, make in self.keywords.items()})


def sample_calls():
    chooser = random.Random(SEED)
    usable = [schema for schema in schemas.all_schemas() if schema.results() and not UNCHECKED.search(schema.name)]
    calls = []
    for schema in chooser.sample(usable, len(usable)):
        try:
            if schema.results()[0].kind not in ("ScalarType", "QScheme"):
                calls.append(Call(schema, chooser))
        except KeyError:
            continue
    # In PyTorch 2.11, lstsq gives other last digits from one call to the next.
    return [call for call in calls if "lstsq" not in call.schema.name][:SAMPLE_SIZE]


def test_a_sample_of_operators_does_what_pythons_do():
    calls = sample_calls()
    cases = [f"    case {number}: return python({call.text});" for number, call in enumerate(calls)]
    files = {
        "sample.cpp": SAMPLE.format(cases="\n".join(cases)),
        "bridge_functions.h": Path(__file__).with_name("bridge_functions.h").read_text(),
    }
    module = support.module("sample", files, ["-O0"])

    def compare(number, call):
        ours, theirs = call.inputs(), call.inputs()
        expected = outcome(lambda: call.in_python(theirs), theirs)
        assert outcome(lambda: module.run(number, *ours), ours) == expected, call.text
        return not isinstance(expected[0], type)

    succeeded = sum(compare(number, call) for number, call in enumerate(calls))
    assert SAMPLE_SIZE / 2 < succeeded < SAMPLE_SIZE


def test_every_generated_function_compiles(tmp_path):
    support.write(tmp_path, {**headers.header_texts(), "all.cpp": "#include <cubinet/operators/torch.h>\n"})
    command = ["g++", "-std=c++17", "-fsyntax-only", *support.WARNINGS.split(","), "-I.", "all.cpp"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert not result.returncode, result.stderr[:5000]


def test_the_cases_compile_as_cuda():
    source = oracle_files()["cases.cpp"].partition("PYBIND11_MODULE")[0].replace("extension.h", "nn/functional.h")
    support.compile_unit("cases.cu", {"cases.cu": f"#include <c10/util/complex.h>\n{source}"}, ["-O0"])
