"""The shared object by which Python imports an extension. A small `cubinet` shows what it asks for."""

import subprocess

import pytest

from cubinet_build._setup.importer import remove_shadows, write_importer

CUBINET = """
    import os, types
    loaded = []
    class open:
        def __init__(self, path):
            self.path = os.path.relpath(os.fsdecode(path))
        def extension(self, name):
            if os.environ.get("BROKEN"):
                raise ImportError("it needs PyTorch")
            loaded.append((self.path, name))
            module = types.ModuleType(name, "Its own words.")
            module.answer = 42
            return module
"""


@pytest.fixture
def package(ws):
    ws.write({"cubinet.py": CUBINET, "pkg/__init__.py": ""})
    write_importer("pkg._C", str(ws / "pkg/_C.so"))
    return ws


def test_an_import_gives_the_bundles_module(package):
    package.python("""
        import cubinet, pkg._C
        assert cubinet.loaded == [("pkg/_C.cubinet", "pkg._C")]
        assert (pkg._C.answer, pkg._C.__doc__) == (42, "Its own words.") and pkg._C.__file__.endswith("pkg/_C.so")
    """)


def test_ctypes_loads_it_on_any_thread(package):
    start = "import ctypes, cubinet, threading; load = lambda: ctypes.CDLL('pkg/_C.so')"
    package.python(f"{start}; load(); assert len(cubinet.loaded) == 1")
    package.python(f"{start}; thread = threading.Thread(target=load); thread.start(); thread.join(); cubinet.loaded[0]")


@pytest.mark.parametrize("statement", ["import pkg._C", "import ctypes; ctypes.CDLL('pkg/_C.so')"])
def test_a_failure_reaches_the_caller(package, statement):
    result = package.python(f"try: {statement}\nexcept ImportError as error: print(error)", env={"BROKEN": 1})
    assert result.stdout == "it needs PyTorch\n"


def test_it_is_linked_with_nothing(package):
    text = subprocess.check_output(["readelf", "--dynamic", "--dyn-syms", "--wide", package / "pkg/_C.so"], text=True)
    assert "NEEDED" not in text and "UND Py" not in text and "GLIBC" not in text


def test_only_files_that_would_be_imported_in_its_place_are_removed(ws):
    names = ["_C.abi3.so", "_C.cpython-312-x86_64-linux-gnu.so", "_C.so", "_C2.abi3.so", "_C.pyi", "_C.old.so"]
    ws.write({f"pkg/{name}": "" for name in names})
    remove_shadows(str(ws / "pkg/_C.so"))
    assert {path.name for path in (ws / "pkg").iterdir()} == set(names[2:])
