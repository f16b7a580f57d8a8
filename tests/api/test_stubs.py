"""A wheel's stubs, as mypy reads them, and against the running package."""

import ast
import re
import zipfile

import pytest

import cubinet
from cubinet.formats import BundleReader
from cubinet_build._pack import stubs, wheel_files
from workspace import ROOT

# Each line that mypy must refuse says so. Those must fail when they run too, and the others must not.
CALLS = """\
import cubinet
import my_kernels

bundle = my_kernels.open(jit="off")
plain: cubinet.Bundle = my_kernels.open()
kernel: cubinet.Kernel = bundle.kernel("scale", T="float")
launcher: cubinet.Launcher = bundle.launcher("run")
values: dict[str, object] = {"T": "int"}
bundle.kernel("scale", **values)
bundle.kernel("scale", T="char", N=True)
bundle.kernel("rows")
bundle.kernel("odd name's", name=4)
bundle.kernel("odd name's", name=4, self=1, __x=2, **{"lambda": 3})
[bundle.kernel(name, **info.variants[0]) for name, info in bundle.entries.items() if info.kind == "kernel"]
plain.kernel(str("rows"))
bundle.preload
bundle.entries["scale"].params["T"][0]
kernel.signature.upper() + launcher.signature + my_kernels.__version__
bundle.kernel("scael", T="float")  # wrong
bundle.kernel("scale")  # wrong
bundle.kernel("scale", T="float", M=1)  # wrong
bundle.kernel("rows", T="float")  # wrong
bundle.kernel("run")  # wrong
bundle.launcher("rows")  # wrong
bundle.launcher("run", U=1)  # wrong
bundle.extension("rows")  # wrong
bundle.kernel("rows").lunch  # wrong
my_kernels.open(jti="off")  # wrong
"""
WRONG = {number for number, line in enumerate(CALLS.splitlines(), 1) if line.endswith("# wrong")}


@pytest.fixture(scope="module")
def site(built, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    wheel = built.json("wheel", "out.cubinet", "--name=my-kernels", "--version=1", "-o", folder)["wheel"]
    with zipfile.ZipFile(built / wheel) as archive:
        archive.extractall(folder)
    return folder


def test_just_the_marked_calls_fail_when_they_run(site, ws):
    code = f"""
        import cubinet
        for number, line in enumerate({CALLS!r}.splitlines(), 1):
            try:
                exec(line)
            except (cubinet.Error, AttributeError, TypeError):
                print(number)
    """
    assert set(map(int, ws.python(code, env={"PYTHONPATH": site}).stdout.split())) == WRONG


@pytest.mark.slow
def test_mypy_refuses_just_those_and_finds_the_stubs_sound(site, ws):
    """The copy of the stubs lets mypy report their own faults. That their methods are narrower is meant."""
    stub = (site / "my_kernels/__init__.pyi").read_text()
    ws.write({"calls.py": CALLS, "copied.pyi": stub.replace("ignore-errors", "disable-error-code=override")})
    env = {"PYTHONPATH": f"{site}:{ROOT / 'runtime'}"}
    report = ws.run("-m", "mypy", "--strict", "calls.py", "copied.pyi", env=env, status=1).stdout
    refused = {(name, int(line)) for name, line in re.findall(r"(?m)^(\S+):(\d+): error", report)}
    assert refused == {("calls.py", line) for line in WRONG}, report


def test_entries_with_the_same_keywords_share_an_overload(built):
    reader = BundleReader(str(built.bundle), "out.cubinet")
    entries = [reader.entry(name)._replace(name=f"{name}{n}") for name in ("scale", "rows") for n in range(2000)]
    tree = ast.parse(stubs.package_stub(entries))
    methods = [node.name for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    assert methods.count("kernel") == 2


def test_an_extension_in_the_package_may_have_any_attribute(built, monkeypatch):
    reader = BundleReader(str(built.bundle), "out.cubinet")
    names = {"mine._C": "mine._C", "mine._C:k.cu": "mine._C", "other._C": "other._C"}
    entries = [reader.entry("rows")._replace(name=name, extension=extension) for name, extension in names.items()]
    monkeypatch.setattr(reader, "entries", lambda: entries)
    files = wheel_files.typing_files("mine", reader)
    assert sorted(files) == ["mine/_C.pyi", "mine/__init__.pyi", "mine/py.typed"]
    assert b"name: Literal['mine._C', 'other._C']) -> ModuleType" in files["mine/__init__.pyi"]
    assert b"k.cu" not in files["mine/__init__.pyi"]
    assert list(cubinet.Bundle(reader, None, None).entries) == ["mine._C", "other._C"]
