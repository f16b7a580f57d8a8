"""Asking a bundle for kernels, and which image each GPU gets."""

import enum
import inspect
import weakref

import numpy as np
import pytest

import cubinet
from forgery import Forgery
from workspace import SCALE, Workspace

TARGETS = {
    "ampere": "sm_80",
    "portable": "[sm_80, compute_80]",
    "exact": "sm_100a",
    "family": "[sm_100f, sm_80, sm_86, compute_90, compute_80]",
}
MANIFEST = "kernels:\n" + "".join(
    f"  {name}: {{source: k.cu, function: scale, archs: {archs}, template: {{T: [float, half], N: {n}}}}}\n"
    for n, (name, archs) in enumerate(TARGETS.items(), 1)
)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    ws = Workspace(
        tmp_path_factory.mktemp("selection"), {"kernels.yaml": MANIFEST, "k.cu": "#include <cuda_fp16.h>\n" + SCALE}
    )
    ws.build()
    return ws


@pytest.mark.parametrize(
    ("name", "gpu", "arch", "origin"),
    [
        ("exact", "12.1", "sm_121a", "jit"),
        ("ampere", "8.6", "sm_80", "bundle"),
        ("ampere", "9.0", "sm_90", "jit"),
        ("portable", "8.7", "compute_80", "bundle"),
        ("family", "8.9", "sm_86", "bundle"),
        ("family", "10.3", "sm_100f", "bundle"),
        ("family", "12.0", "compute_90", "bundle"),
    ],
)
def test_the_best_image_is_chosen_and_the_driver_takes_it(built, driver, name, gpu, arch, origin):
    driver.configure(gpus=[gpu], driver=99000)
    kernel = built.open().kernel(name, T="float")
    image = kernel.image(gpu)
    assert (image.arch, image.origin) == (arch, origin)
    kernel.launch(1, 1, None, 1.0, 1)
    assert (driver.launches[0].arch.rstrip("af"), driver.load_attempts) == (arch.rstrip("af"), 1)


def test_with_jit_off_each_image_has_its_reason(built):
    with pytest.raises(cubinet.KernelNotFound) as caught:
        built.open(jit="off").kernel("family", T="float").image("7.5")
    assert str(caught.value).splitlines() == [
        "no image of family(T=float, N=4) for a 7.5 GPU:",
        "  sm_100f needs 10.0 or newer; sm_86 needs 8.6 or newer; sm_80 needs 8.0 or newer",
        "  compute_90 needs 9.0 or newer; compute_80 needs 8.0 or newer; JIT is off",
        "To fix it: build the bundle again with the target sm_75",
    ]


def test_ptx_newer_than_the_driver_is_passed_over(built, driver, tmp_path):
    """No kernel here needs a later PTX than that of CUDA 13.0, so the bundle is made to claim 13.5."""
    forgery = Forgery(built.bundle)
    for image in forgery.root["images"]:
        if image[0].startswith("compute"):
            image[1] = 13050
    path = forgery.save(tmp_path / "newer.cubinet")
    with pytest.raises(cubinet.KernelNotFound, match=r"compute_80 needs a driver for CUDA 13\.5, not 13\.0"):
        cubinet.open(path, jit="off").kernel("portable", T="float").function()
    cubinet.open(path, jit="on").kernel("portable", T="float").launch(1, 1, None, 1.0, 1)
    assert (driver.launches[0].arch, driver.load_attempts) == ("sm_90", 1)


def test_requests_are_compared_as_tokens(built):
    bundle = built.open()
    kernel = bundle.kernel("ampere", T="float")
    assert bundle.kernel("ampere", N=np.int64(1), T=" float ") is kernel
    assert bundle.kernel("ampere", T=np.float32, N="1") is kernel
    assert bundle.kernel("ampere", T=np.dtype("f2")).params == {"T": "half", "N": "1"}
    assert bundle.kernel("ampere", T=np.uint8).params["T"] == "unsigned char"
    assert [bundle.kernel("ampere", T="float", N=n).params["N"] for n in (1, True, "0x1")] == ["1", "true", "0x1"]
    assert built.open().by_key(kernel.key).image("sm_80").fatbin == kernel.image("sm_80").fatbin
    unlisted = bundle.kernel("ampere", T="long")
    assert bundle.by_key(unlisted.key) is unlisted


@pytest.mark.parametrize(
    ("request_", "error", "message"),
    [
        (lambda b: b.kernel("amper"), cubinet.KernelNotFound, "has no entry 'amper'; did you mean 'ampere'"),
        (lambda b: b.kernel("ampere"), cubinet.ArgumentError, "ampere needs a value for T"),
        (lambda b: b.kernel("ampere", t="int"), cubinet.ArgumentError, "no parameter 't'; did you mean 'T'"),
        (lambda b: b.kernel("ampere", T="int", N=1.0), cubinet.ArgumentError, "parameter N: expected str, int, bool"),
        (lambda b: b.kernel("ampere", T=["int"]), cubinet.ArgumentError, "got list"),
        (lambda b: b.kernel("ampere", T="int").image("ada"), cubinet.ArgumentError, "'ada' is no architecture"),
        (lambda b: b.by_key("0" * 64), cubinet.KernelNotFound, "no variant with the key"),
        (lambda b: b.by_key("xyz"), cubinet.KernelNotFound, "no variant with the key"),
    ],
)
def test_bad_requests(built, request_, error, message):
    with pytest.raises(error, match=message):
        request_(built.open())


def test_a_hit_starts_no_process_writes_nothing_and_imports_little(built, store):
    code = """
        import sys
        seen = []
        def watch(event, args):
            if event.startswith(("subprocess", "os.mkdir", "fcntl", "ctypes.dlopen")) and args[0] is not None:
                seen.append(event)
        sys.addaudithook(watch)
        import cubinet
        assert cubinet.open("out.cubinet").kernel("ampere", T="float").image("sm_80").origin == "bundle"
        heavy = {"SCons", "yaml", "numpy", "pycuda", "logging", "subprocess", "cubinet.compiler", "cubinet_build"}
        print(seen, heavy & set(sys.modules))
    """
    assert built.python(code, env={"CUBINET_NVCC": "none", "PYTHONDONTWRITEBYTECODE": 1}).stdout == "[] set()\n"
    assert not store.exists()


def test_a_hit_imports_no_part_of_the_api_that_it_does_not_use(built):
    code = """
        import sys, cubinet
        cubinet.open("out.cubinet").kernel("ampere", T="float").image("sm_80")
        print(*sorted(name for name in sys.modules if name.startswith(("cubinet.api.", "cubinet.pytorch."))))
    """
    assert built.python(code).stdout.split() == [
        "cubinet.api.bundle",
        "cubinet.api.kernel",
        "cubinet.api.lookup",
        "cubinet.pytorch.tracing",
    ]


def test_a_bundle_and_its_kernel_go_with_their_last_reference(built):
    bundle = built.open()
    kernel = bundle.kernel("ampere", T="float")
    kernel.image("sm_80")
    references = [weakref.ref(bundle), weakref.ref(kernel)]
    del bundle, kernel
    assert [reference() for reference in references] == [None, None]


def test_the_public_docstrings_explain_each_parameter_and_result():
    functions = [cubinet.open, cubinet.jit, cubinet.strided, cubinet.tensor_map, cubinet.Launcher.__call__]
    for kind in cubinet.Bundle, cubinet.Kernel:
        functions += [method for name, method in vars(kind).items() if not name.startswith("_")]
    for function in functions:
        if not callable(function):  # a property
            assert function.__doc__, function
            continue
        signature = inspect.signature(function)
        for name in signature.parameters.keys() - {"self"}:
            assert f"{name}: " in function.__doc__, (function, name)
        assert ("Returns:" in function.__doc__) == (signature.return_annotation != "None"), function


def test_a_parameter_means_the_same_whatever_its_subclass_or_its_past(ws):
    class Name(str, enum.Enum):
        entry, type = "scale", "int"

    class Counter:
        n = 1

        def __index__(self):
            return self.n

    ws.build()
    bundle = ws.open()
    counter = Counter()
    assert bundle.kernel(Name.entry, T=Name.type, N=counter).key == ws.open().kernel("scale", T="int", N=1).key
    counter.n = 2
    assert bundle.kernel(Name.entry, T=Name.type, N=counter).params == {"T": "int", "N": "2"}
