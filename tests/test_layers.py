"""The layout: imports only go down, and through front doors. A bundle hit imports only what it uses."""

import ast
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
    "cubinet_build._engine": ["cubinet_build._manifest", "cubinet_build._pack"],
    "cubinet_build._scan": ["cubinet_build._manifest"],
    "cubinet_build._cli": ["cubinet_build._engine", "cubinet_build._scan"],
    "cubinet_build._scons": ["cubinet_build._engine"],
    "cubinet_build": ["cubinet_build._cli", "cubinet_build._scons"],
}
NEEDS_PYTORCH = "cubinet.pytorch.operators"
MODULES = {
    ".".join(path.relative_to(ROOT / top).with_suffix("").parts): path
    for top in ("runtime", "site_scons")
    for path in sorted((ROOT / top).rglob("*.py"))
    if "starter" not in path.parts
}


def layer_of(module):
    return max((layer for layer in BELOW if f"{module}.".startswith(f"{layer}.")), key=len, default=None)


def reach(layer):
    return {lower for direct in BELOW[layer] for lower in (direct, *reach(direct))}


def imports(module, text):
    """Each module that is imported, with a name taken from it or None. Those in functions count too."""
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            yield from ((alias.name, None) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = importlib.util.resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
            yield from ((source, alias.name) for alias in node.names)


def trespasses(module, text):
    own = layer_of(module)
    for source, name in imports(module, text):
        if (layer := layer_of(source)) not in (None, own):
            if layer not in reach(own):
                yield f"{module} imports {source}, which is not below it"
            elif source != layer or (name and name not in importlib.import_module(layer).__all__):
                yield f"{module} takes {name} from {source}, past the front door of {layer}"


def test_imports_only_go_down_and_through_front_doors():
    assert [fault for module, path in MODULES.items() for fault in trespasses(module, path.read_text())] == []


@pytest.mark.parametrize(
    ("module", "line", "fault"),
    [
        ("cubinet.model.x", "def f():\n    from ..store import Stores", "not below it"),
        ("cubinet.store.x", "from ..formats import BundleReader", "not below it"),
        ("cubinet.launch.x", "import cubinet_build", "not below it"),
        ("cubinet_build._cli.x", "from cubinet.formats.zip import ZipReader", "past the front door"),
        ("cubinet_build._cli.x", "from cubinet.compiler import ptx", "past the front door"),
    ],
)
def test_a_trespass_is_seen(module, line, fault):
    [found] = trespasses(module, line)
    assert fault in found


@pytest.mark.parametrize("layer", BELOW)
def test_a_front_door_gives_the_names_that_its_imports_promise(layer):
    """Those under `TYPE_CHECKING` are found on demand."""
    door = importlib.import_module(layer)
    for source, name in imports(f"{layer}.__init__", MODULES[f"{layer}.__init__"].read_text()):
        if name in door.__all__ and source != NEEDS_PYTORCH:
            assert getattr(door, name) is getattr(importlib.import_module(source), name)
    assert not hasattr(door, "no_such_name")


def test_public_annotations_resolve_at_run_time():
    """Documentation tools and run-time checkers cannot see what is imported under `TYPE_CHECKING`."""
    public = [getattr(door, name) for door in (cubinet, cubinet_build) for name in door.__all__]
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
