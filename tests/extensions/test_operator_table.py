"""The table of operators, against the schemas that it is made from and the signatures that PyTorch makes of them."""

import importlib.util
import re
from pathlib import Path

import pytest
from torchgen.api.types import CppSignatureGroup
from torchgen.context import native_function_manager
from torchgen.model import Variant

from cubinet.compiler.extension import schemas, wrappers

from . import support

TOOL = Path(__file__).parents[2] / "tools" / "operator_table.py"

pytestmark = support.on_that_release


@pytest.fixture(scope="module")
def tool():
    spec = importlib.util.spec_from_file_location("operator_table", TOOL)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def test_the_table_is_current(tool):
    stale = [path.name for path, text in tool.texts().items() if path.read_text() != text]
    assert not stale, "run tools/operator_table.py"


def test_no_schema_is_skipped_without_a_reason(tool):
    skipped = dict(re.findall(r"^# ([\w.]+): (.+)$", tool.TABLE.read_text(), re.MULTILINE))
    generated = [schema.name for schema in schemas.all_schemas()]
    assert sorted([*generated, *skipped]) == [str(function.func.name) for function in tool.native_functions()]
    assert len(skipped) < 100


def plain(declaration):
    """Return a declaration without what C++ takes no notice of. `at` uses the namespace `c10`."""
    declaration = re.sub(r"c10::SymInt\((-?\d+)\)", r"\1", declaration)
    return declaration.replace("c10::", "at::").replace(" ", "").removesuffix("const")


def test_every_signature_is_pytorchs(tool):
    by_name = {schema.name: schema for schema in schemas.all_schemas()}
    for function in tool.native_functions():
        if tool.why_skipped(function):
            continue
        schema = by_name[str(function.func.name)]
        assert schema.is_function == (Variant.function in function.variants)
        assert schema.is_method == (Variant.method in function.variants)
        assert set(schema.names()) == {signature.name for signature in schema.signatures()}
        for variant in function.variants:
            is_method = variant == Variant.method
            with native_function_manager(function):
                group = CppSignatureGroup.from_native_function(function, method=is_method)
                theirs = [plain(signature.decl()) for signature in group.signatures()]
            ours = [plain(wrappers.declaration(schema, each, is_method=is_method)) for each in schema.signatures()]
            assert ours == theirs


def test_every_operator_can_be_found():
    from cubinet.pytorch.extensions.callees import find_operator

    for schema in schemas.all_schemas():
        names = " ".join(parameter.name for parameter in schema.parameters())
        assert find_operator(schema.name, names).function.__name__ != "call", f"{schema.name} had to be adapted"
