"""What a bundle tells of itself with no GPU: `entries`, `signature`, `repr` and `help`."""

import copy
import pickle
import pydoc
import zipfile

import pytest

import cubinet
from workspace import ROOT

FROZEN = ROOT / "tests" / "frozen"
RUN = "int run<float>(float* x, int (*callback)(int*), cudaStream_t stream, int n = ...)"


def help_of(thing):
    return pydoc.render_doc(thing, renderer=pydoc.plaintext)


def test_entries_have_their_kinds_and_listed_values(built):
    entries = built.open().entries
    assert list(entries) == ["lengthy", "odd name's", "rows", "run", "scale"]
    assert entries["rows"] == cubinet.EntryInfo("rows", "kernel", {}, {}, [{}])
    assert entries["run"] == cubinet.EntryInfo("run", "launcher", {"T": ["float"]}, {"T": "float"}, [{"T": "float"}])
    scale = entries["scale"]
    assert (scale.params, scale.defaults) == ({"T": ["float", "int"], "N": ["2", "16"]}, {"N": "2"})
    assert scale.variants == [{"T": "float", "N": "2"}, {"T": "float", "N": "16"}, {"T": "int", "N": "2"}]
    scale.variants.clear()
    assert len(entries["scale"].variants) == 3
    assert ("scal" in entries, entries.get("scal")) == (False, None)
    assert copy.deepcopy(entries) == pickle.loads(pickle.dumps(entries)) == entries
    assert not isinstance(scale, tuple)


@pytest.mark.parametrize(("name", "keys"), [("format1.cubinet", 5), ("format2.cubinet", 8)])
def test_the_entries_of_a_stored_bundle_lead_to_each_variant(name, keys):
    bundle = cubinet.open(FROZEN / name, jit="off")
    found = [getattr(bundle, info.kind)(info.name, **row) for info in bundle.entries.values() for row in info.variants]
    assert len({handle.key for handle in found}) == keys
    assert all(handle.signature in repr(handle) for handle in found)


def test_the_signatures_of_stored_bundles():
    first, second = (cubinet.open(FROZEN / f"format{number}.cubinet", jit="off") for number in (1, 2))
    assert first.kernel("plain").signature == "void plain()"
    assert first.kernel("scale", T="double", N="1 + 2").signature == "void ns::scale<double, 1+2>(double* x, double a)"
    assert second.kernel("count", REST="").signature == "void lib::count<3>(int* out)"
    assert second.kernel("fill", W=2, WIDE=None).signature == (
        "void fill<Traits<T, W*2>>(lib::View<float> view, float2 values) [with W = 2, T = float]"
    )
    assert second.launcher("shift").signature == (
        "int shift<float>(float* x, int n, float by, float* total, cudaStream_t stream)"
    )
    assert second.entries["fill"].params["WIDE"] == ["1", None]


def test_opening_a_wheel_says_to_install_it():
    with pytest.raises(cubinet.BundleError, match="this is a wheel; install it"):
        cubinet.open(FROZEN / "frozen_kernels-1.0-py3-none-any.whl")


def test_a_name_stands_where_cxx_puts_it(built):
    bundle = built.open(jit="off")
    assert bundle.kernel("rows").signature == "void rows(float (*table)[4], const int* n, Hidden)"
    assert bundle.launcher("run").signature == RUN


def test_a_repr_cuts_a_long_type_short(built):
    kernel = built.open().kernel("lengthy")
    assert repr(kernel) == "<cubinet.Kernel lengthy: void lengthy(const Pair<...>* pair)>"
    assert "most_of_a_line, int>* pair)" in kernel.signature


def test_help_shows_the_parameters_and_how_to_pass_them(built, driver):
    bundle = built.open()
    assert repr(bundle).endswith("out.cubinet: lengthy, odd name's, rows, run, scale>")
    for line in "kernel('scale', T=..., N=...)", "T: 'float', 'int'\n", "N: '2', '16' (may be left out)", RUN:
        assert line in help_of(bundle)
    text = help_of(bundle.kernel("scale", T="int"))
    assert "\n    void ns::scale<int, 2>(int* x, int a)\n" in text
    assert "grid: The blocks in the grid" in text
    launcher = bundle.launcher("run")
    assert launcher(None, None) == 7  # which may give it another class
    assert f"\n    {RUN}\n" in help_of(launcher)
    assert cubinet.Kernel.__doc__.startswith("One variant of a CUDA kernel.")
    assert "occupancy(self" in help_of(cubinet.Kernel)


def test_only_the_signature_compiles_and_nothing_starts_cuda(built):
    code = """
        import pydoc, sys, cubinet
        bundle = cubinet.open("out.cubinet", jit="on")
        kernel = bundle.kernel("scale", T="double")
        for thing in bundle, kernel, bundle.launcher("run"), bundle.launcher("run", T="int"):
            repr(thing), pydoc.render_doc(thing)
        print(repr(kernel), "cubinet.compiler" in sys.modules)
        print(kernel.signature)
        print(repr(kernel), "cubinet.drivers" in sys.modules)
    """
    assert built.python(code).stdout.splitlines() == [
        "<cubinet.Kernel scale(T=double, N=2)> False",
        "void ns::scale<double, 2>(double* x, double a)",
        "<cubinet.Kernel scale(T=double, N=2): void ns::scale<double, 2>(double* x, double a)> False",
    ]
    with pytest.raises(cubinet.KernelNotFound, match="JIT is off"):
        _ = built.open(jit="off").kernel("scale", T="char").signature


def test_a_text_has_its_signature_once_it_has_run_or_is_asked_for_it(driver):
    source = "template <class T> __global__ void shown(T* x, size_t n) {}"
    assert cubinet.jit(source, "shown", ["int"]).signature == "void shown<int>(int* x, unsigned long n)"
    driver.create_context()
    kernel = cubinet.jit(source, "shown", ["char"])
    kernel.launch(1, 1, None, 0)
    assert repr(kernel).endswith(": void shown<char>(char* x, unsigned long n)>")


def test_a_damaged_bundle_still_has_reprs(built, tmp_path):
    path = tmp_path / "damaged.cubinet"
    data = built.bundle.read_bytes()
    path.write_bytes(data)
    bundle = cubinet.open(path)
    kernel = bundle.kernel("rows")
    path.write_bytes(bytes(len(data)))  # in place, under the open bundle
    assert not zipfile.is_zipfile(path)
    assert repr(kernel) == "<cubinet.Kernel rows>"
    assert "An open bundle" in help_of(bundle)
    with pytest.raises(cubinet.BundleError):
        _ = kernel.signature


def test_the_package_lists_only_its_public_names():
    assert [name for name in dir(cubinet) if not name.startswith("__")] == cubinet.__all__
