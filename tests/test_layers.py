"""The layout: small folders, in layers, with no import cycle. A bundle hit imports only what it uses."""

import ast
import collections
import graphlib
import importlib
import importlib.util
import inspect
import typing

import pytest

import cubinet
import cubinet_build
import standin
from workspace import ROOT

# What each layer may import, beside all that those may.
BELOW = {
    "cubinet.base": [],
    "cubinet.cxx": ["cubinet.base"],
    "cubinet.model": ["cubinet.cxx"],
    "cubinet.formats": ["cubinet.model"],
    "cubinet.store": ["cubinet.model"],
    "cubinet.compiler": ["cubinet.store", "cubinet.formats"],
    "cubinet.drivers": ["cubinet.model"],
    "cubinet.arguments": ["cubinet.drivers"],
    "cubinet.launch": ["cubinet.arguments"],
    "cubinet.pytorch": ["cubinet.launch"],
    "cubinet": ["cubinet.pytorch", "cubinet.compiler"],
    "cubinet_build._manifest": ["cubinet"],
    "cubinet_build._pack": ["cubinet"],
    "cubinet_build._terminal": ["cubinet"],
    "cubinet_build._engine": ["cubinet_build._manifest", "cubinet_build._pack", "cubinet_build._terminal"],
    "cubinet_build._scan": ["cubinet_build._manifest"],
    "cubinet_build._setup": ["cubinet_build._engine"],
    "cubinet_build._other_builds": ["cubinet_build._engine"],
    "cubinet_build._hatch": ["cubinet_build._other_builds"],
    "cubinet_build._cli": ["cubinet_build._other_builds", "cubinet_build._setup", "cubinet_build._scan"],
    "cubinet_build._scons": ["cubinet_build._engine"],
    "cubinet_build": ["cubinet_build._cli", "cubinet_build._hatch", "cubinet_build._scons"],
}
# The folders within the compiler. Each may import those before it, and the modules that lie beside them.
COMPILER_FOLDERS = ["toolchain", "options", "sources", "probes", "nvcc", "host", "extension", "nvrtc"]
MOST_MODULES = 16  # in one folder
NEEDS_PYTORCH = "cubinet.pytorch.recording"
MODULES = {
    ".".join(path.relative_to(ROOT / top).with_suffix("").parts): path
    for top in ("runtime", "site_scons")
    for path in sorted((ROOT / top).rglob("*.py"))
    if "starter" not in path.parts
}


def layer_of(module):
    return max((layer for layer in BELOW if f"{module}.".startswith(f"{layer}.")), key=len, default=None)


def layers_below(layer):
    return {lower for direct in BELOW[layer] for lower in (direct, *layers_below(direct))}


def imports(module, text):
    """Yield each module that is imported, with a name taken from it or None. Those in functions count too."""
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            yield from ((alias.name, None) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = importlib.util.resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
            yield from ((source, alias.name) for alias in node.names)


def compiler_rank(module):
    """Return the place of a module's folder in `COMPILER_FOLDERS`, or None if it is in none of them."""
    for rank, folder in enumerate(COMPILER_FOLDERS):
        if f"{module}.".startswith(f"cubinet.compiler.{folder}."):
            return rank
    return None


def wrong_imports(module, text):
    """Yield a message for each import that goes up, or that takes what a layer does not export."""
    own_layer = layer_of(module)
    for source, name in imports(module, text):
        layer = layer_of(source)
        ranks = (compiler_rank(module), compiler_rank(source))
        if None not in ranks and ranks[0] < ranks[1]:
            yield f"{module} imports {source}, which is not below it"
        elif layer in (None, own_layer):
            continue
        elif layer not in layers_below(own_layer):
            yield f"{module} imports {source}, which is not below it"
        elif source != layer or (name and name not in importlib.import_module(layer).__all__):
            yield f"{module} takes {name} from {source}, which {layer} does not export"


def import_cycle(texts):
    """Return the modules on a cycle of imports, if there is one. `texts` has each module's source."""
    graph = {module: set() for module in texts}
    for module, text in texts.items():
        for source, name in imports(module, text):
            # What is imported is a module in a package, or a name in a module, or a name in a package.
            candidates = [f"{source}.{name}", source, f"{source}.__init__"]
            if name not in ("_native", "_bridge"):  # the C modules, which import nothing
                graph[module].update([candidate for candidate in candidates if candidate in texts][:1])
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return set(error.args[1])
    return None


def test_imports_only_go_down_and_take_what_a_layer_exports():
    assert [fault for module, path in MODULES.items() for fault in wrong_imports(module, path.read_text())] == []


def test_there_is_no_import_cycle():
    assert import_cycle({module: path.read_text() for module, path in MODULES.items()}) is None


def test_a_cycle_is_seen_through_a_function_and_a_package():
    texts = {"p.__init__": "from .a import f", "p.a": "def f():\n    from . import b", "p.b": "from p import f"}
    assert import_cycle(texts) == set(texts)


def test_no_folder_is_crowded():
    counts = collections.Counter(module.rpartition(".")[0] for module in MODULES)
    assert {folder: count for folder, count in counts.items() if count > MOST_MODULES} == {}


def test_every_folder_has_its_place():
    folders = {module.removesuffix(".__init__") for module in MODULES if module.endswith(".__init__")}
    inner = {
        "cubinet.api",
        "cubinet.arguments.libraries",
        "cubinet.arguments.records",
        "cubinet.compiler.host.separate",
        "cubinet.compiler.probes.device_c",
        "cubinet.pytorch.extensions",
        "cubinet.pytorch.extensions.helpers",
        "cubinet_build._cli.show",
        "cubinet_build._scan.host",
        "cubinet_build._scan.inputs",
    }
    inner.add("cubinet_build._setup.folder")
    assert folders == {*BELOW, *inner, *(f"cubinet.compiler.{folder}" for folder in COMPILER_FOLDERS)}


@pytest.mark.parametrize(
    ("module", "line", "fault"),
    [
        ("cubinet.model.x", "def f():\n    from ..store import Stores", "not below it"),
        ("cubinet.store.x", "from ..formats import BundleReader", "not below it"),
        ("cubinet.launch.x", "import cubinet_build", "not below it"),
        ("cubinet_build._cli.x", "from cubinet.formats.zip import ZipReader", "does not export"),
        ("cubinet_build._cli.x", "from cubinet.compiler import ptx", "does not export"),
        ("cubinet.compiler.probes.x", "from ..nvcc.stages import run_stages", "not below it"),
    ],
)
def test_a_wrong_import_is_seen(module, line, fault):
    [message] = wrong_imports(module, line)
    assert fault in message


@pytest.mark.parametrize("layer", BELOW)
def test_a_layer_gives_the_names_that_its_imports_promise(layer):
    """Those under `TYPE_CHECKING` are found on demand."""
    package = importlib.import_module(layer)
    for source, name in imports(f"{layer}.__init__", MODULES[f"{layer}.__init__"].read_text()):
        if name in package.__all__ and source != NEEDS_PYTORCH:
            assert getattr(package, name) is getattr(importlib.import_module(source), name)
    assert not hasattr(package, "no_such_name")


def test_public_annotations_resolve_at_run_time():
    """Documentation tools and run-time checkers cannot see what is imported under `TYPE_CHECKING`."""
    public = [getattr(package, name) for package in (cubinet, cubinet_build) for name in package.__all__]
    members = [
        getattr(member, "fget", member)
        for kind in filter(inspect.isclass, public)
        for name, member in inspect.getmembers(kind)
        if not name.startswith("_") or name == "__call__"
    ]
    for function in filter(inspect.isfunction, [*public, *members]):
        assert "return" in typing.get_type_hints(function), function


def test_every_module_says_what_it_is_for():
    assert [module for module, path in MODULES.items() if not ast.get_docstring(ast.parse(path.read_text()))] == []


def test_a_hit_imports_only_what_it_uses(ws):
    ws.build("--arch=90")
    code = """
        import sys
        before = set(sys.modules)
        import cubinet
        def report():
            print(*sorted(name for name in sys.modules if name.startswith(("cubinet.", "ctypes", "concurrent"))))
        bundle = cubinet.open("out.cubinet")
        bundle.kernel("scale", T="int", N=1).image(90)
        report()
        print(*set(sys.modules) - before)
        bundle.preload()
        bundle.kernel("scale", T="int", N=1).launch(1, 1, None, 1, 1)
        report()
    """
    lines = ws.python(code, env={"LD_LIBRARY_PATH": standin.build().parent}).stdout.splitlines()
    image, loaded, launch = (set(line.split()) for line in lines)
    lower = {"cubinet", "cubinet.base", "cubinet.cxx", "cubinet.model", "cubinet.formats", "cubinet.pytorch"}
    assert set(map(layer_of, image)) == lower
    assert not loaded & {"typing", "threading", "cubinet.api.jit", "cubinet.api.arrays"}
    assert not loaded & {"cubinet.model.elf", "cubinet.model.wrappers", "cubinet.model.library_types"}
    launch = {name for name in launch if not name.startswith("ctypes")}
    assert set(map(layer_of, launch)) == lower | {"cubinet.launch", "cubinet.arguments", "cubinet.drivers"}
    assert not launch & {"cubinet.formats.listing", "cubinet.formats.misses", "cubinet.base.atomic"}
