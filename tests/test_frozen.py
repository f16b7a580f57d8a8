"""What has been released must keep working. Add to `frozen/`, but never change or regenerate what is there."""

import argparse
import inspect
import json
import re
import shutil

import numpy as np
from blake3 import blake3

import cubinet
import cubinet_build
from cubinet_build import _cli, _manifest, _scons, cpp_extension
from launch.support import DeviceArray
from workspace import ROOT

FROZEN = ROOT / "tests" / "frozen"
KEYS = json.loads((FROZEN / "keys.json").read_text())
KEYS_2 = json.loads((FROZEN / "keys2.json").read_text())
KEYS_3 = json.loads((FROZEN / "keys3.json").read_text())


def described(name, function):
    """Return a function's name and parameters, without annotations."""
    signature = inspect.signature(function)
    bare = [parameter.replace(annotation=parameter.empty) for parameter in signature.parameters.values()]
    return name + str(signature.replace(parameters=bare, return_annotation=signature.empty))


def flags(parser, prefix):
    """Yield each subcommand and each option of a command."""
    for action in parser._actions:
        yield from (f"{prefix} {flag}" for flag in action.option_strings if flag not in ("-h", "--help"))
        if isinstance(action, argparse._SubParsersAction):
            for name, child in action.choices.items():
                yield f"{prefix} {name}"
                yield from flags(child, f"{prefix} {name}")


def members(path, kind):
    """Yield the methods, properties and fields that a class has from cubinet."""
    for owner in kind.__mro__:
        for name, member in vars(owner).items():
            if owner.__module__.startswith("cubinet") and not name.startswith("_"):
                yield described(f"{path}.{name}", member) if callable(member) else f"{path}.{name}"


def surface():
    """Yield each name, option, manifest key and environment variable that users can rely on."""
    for package in cubinet, cubinet_build:
        for name in package.__all__:
            value = getattr(package, name)
            path = f"{package.__name__}.{name}"
            if inspect.isclass(value):
                exception_bases = [base.__name__ for base in value.__bases__ if issubclass(base, Exception)]
                yield f"{path}({', '.join(exception_bases)})"
                yield from members(path, value)
            else:
                yield described(path, value)
    kernel = cubinet.open(FROZEN / "format1.cubinet").kernel("plain")
    for value in kernel, kernel.image("sm_80"), cubinet.open(FROZEN / "format2.cubinet").launcher("shift"):
        yield from (f"cubinet.{type(value).__name__}.{name}" for name in vars(value) if name[0] != "_")
    yield from (f"cpp_extension.{name}" for name in cpp_extension.__all__)  # their signatures are PyTorch's
    yield described("env.KernelBundle", _scons.kernel_bundle)
    yield described("env.KernelWheel", _scons.kernel_wheel)
    yield from flags(_cli.make_parser(), "cubinet")
    for place in "TOP", "ENTRY", "EXTENSION", "BUDGET", "PACKAGE":
        yield from (f"manifest {place.lower()} {key}" for key in getattr(_manifest, f"{place}_KEYS"))
    yield from (f"manifest launcher {key}" for key in set(_manifest.LAUNCHER_KEYS) - set(_manifest.ENTRY_KEYS))
    paths = [path for top in ("runtime", "site_scons") for path in (ROOT / top).rglob("*.py")]
    source = "".join(path.read_text() for path in paths if path.parent.name != "extension")  # which writes C++ macros
    yield from set(re.findall(r"CUBINET_[A-Z_]+", source))


def test_the_public_surface_is_the_listed_one():
    """A new name is a new promise, so list it. A line may change only by gaining an optional parameter."""
    assert sorted(surface()) == (FROZEN / "surface.txt").read_text().splitlines()


def test_variant_keys_never_change(ws):
    planned = ws.json("plan", FROZEN / "project" / "kernels.yaml")
    assert [{name: row[name] for name in ("name", "params", "key")} for row in planned] == KEYS


def test_a_key_can_be_made_from_the_documented_format_alone():
    source = (FROZEN / "project" / "plain.cu").read_bytes()
    files = {"0/plain.cu": [blake3(source).hexdigest(), 0]}
    listing = {"files": files, "folders": [], "include_dirs": [], "main": "0/plain.cu"}
    snapshot = blake3(json.dumps(listing, separators=(",", ":")).encode()).hexdigest()
    record = f"cubinet variant 1\nname 5:plain\nfunction 5:plain\nsnapshot 64:{snapshot}\noption 10:-std=c++17\n"
    assert blake3(record.encode()).hexdigest() == KEYS[0]["key"]


def test_a_format_1_bundle_opens_whole(ws, driver):
    ws.cli("verify", FROZEN / "format1.cubinet")
    assert [row["key"] for row in ws.json("list", FROZEN / "format1.cubinet")] == [row["key"] for row in KEYS]
    bundle = cubinet.open(FROZEN / "format1.cubinet", jit="on", driver="libcuda")
    for row in KEYS:
        assert bundle.kernel(row["name"], **row["params"]) is bundle.by_key(row["key"])
    kernel = bundle.kernel("scale", T="float", N=2)
    assert (kernel.image("sm_86").arch, kernel.image("sm_86").constants) == ("sm_80", {"bytes": 8})
    bundle.set_global("bias", b"abcd")
    kernel.launch(1, 1, 64, 1.0)
    assert (driver.launches[0].arch, driver.launches[0].args[1]) == ("compute_80", b"\0\0\x80\x3f")
    assert driver.read(*kernel.global_address("bias")) == b"abcd"
    assert bundle.kernel("scale", T="char", N=5).image("sm_80").constants == {"bytes": 5}


def test_a_format_1_miss_log_extends_a_format_1_bundle(ws):
    report = ws.json("misses", FROZEN / "misses1.jsonl", "-o", "more.yaml")
    assert [row["params"]["N"] for row in report["variants"]] == ["7"]
    assert report["archs"][0]["arch"] == "sm_75"
    assert ws.json("build", FROZEN / "format1.cubinet", "more.yaml", "-o", "out.cubinet")["variants"] == len(KEYS) + 1


def test_a_released_wheel_imports(ws):
    code = "import frozen_kernels; print(frozen_kernels.open(jit='off').kernel('plain').image(80).origin)"
    assert ws.python(code, env={"PYTHONPATH": next(FROZEN.glob("frozen_kernels*.whl"))}).stdout == "bundle\n"


def test_the_keys_of_release_0_2s_manifests_never_change(ws):
    """Release 0.2 listed a folder of `-isystem` as a plain one, so its keys are those that `-I` gives."""
    shutil.copytree(FROZEN / "project2", ws / "project2")
    ws.edit("project2/kernels.yaml", "-isystem include", "-I include")
    planned = ws.json("plan", "project2/kernels.yaml")
    assert [{name: row[name] for name in ("name", "params", "key")} for row in planned] == KEYS_2


def test_a_manifest_of_release_0_2_lists_the_same_variants(ws):
    planned = ws.json("plan", FROZEN / "project2" / "kernels.yaml")
    assert [(row["name"], row["params"]) for row in planned] == [(row["name"], row["params"]) for row in KEYS_2]


def test_a_format_2_bundle_opens_whole(ws, driver):
    ws.cli("verify", FROZEN / "format2.cubinet")
    assert [row["key"] for row in ws.json("list", FROZEN / "format2.cubinet")] == [row["key"] for row in KEYS_2]
    bundle = cubinet.open(FROZEN / "format2.cubinet", jit="off", driver="libcuda")
    driver.execute(True)
    driver.create_context()
    x = DeviceArray(driver, np.zeros(2, "f4"))
    n = DeviceArray(driver, np.ones(1, "i4"))
    total = np.zeros(1, "f4")
    fill = bundle.kernel("fill", W=2, WIDE=None)
    fill.launch(1, 1, {"data": x, "dims": [0, 1], "twice": 1}, (0, 3))
    bundle.kernel("linked").launch(1, 1, n)
    assert bundle.launcher("shift")(x, 2, 0.5, total) == 2
    assert (x.get().tolist(), n.get().tolist(), total.tolist()) == ([0.5, 10.5], [11], [1])
    field = fill.image("sm_80").params[0].fields[0]
    assert (field.name, field.type, field.size, field.offset, field.fields) == ("data", "float*", 8, 0, ())
    assert bundle.kernel("linked").image("sm_80").arch == "sm_80"
    assert bundle.kernel("count", REST="").image("sm_100").origin == "bundle"


def test_a_format_2_bundle_compiles_its_misses():
    bundle = cubinet.open(FROZEN / "format2.cubinet", jit="on")
    assert bundle.kernel("fill", W=3, WIDE=1).image("sm_80").origin == "jit"


def test_a_released_wheel_with_a_launcher_imports(ws):
    code = "import frozen_launchers; print(frozen_launchers.open(jit='off').launcher('shift').params)"
    assert ws.python(code, env={"PYTHONPATH": next(FROZEN.glob("frozen_launchers*.whl"))}).stdout == "{'T': 'float'}\n"


def test_a_manifest_of_release_0_3_lists_the_same_variants(ws):
    """An extension's keys cover cubinet's own headers, so only they may change."""
    planned = ws.json("plan", FROZEN / "project3" / "kernels.yaml")
    assert [(row["name"], row["params"]) for row in planned] == [(row["name"], row["params"]) for row in KEYS_3]
    fixed_keys = [row["key"] for row in KEYS_3 if not row["name"].startswith("frozen_all._C")]
    assert [row["key"] for row in planned if not row.get("extension")] == fixed_keys


def test_a_format_3_bundle_opens_whole(ws, driver):
    """tests/extensions runs its extension."""
    ws.cli("verify", FROZEN / "format3.cubinet")
    assert [row["key"] for row in ws.json("list", FROZEN / "format3.cubinet")] == [row["key"] for row in KEYS_3]
    bundle = cubinet.open(FROZEN / "format3.cubinet", jit="off", driver="libcuda")
    driver.execute(True)
    driver.create_context()

    total = DeviceArray(driver, np.zeros(1, "i4"))
    bundle.set_global("total", 100)
    bundle.kernel("count", BY=1).launch(1, 1, total)
    bundle.kernel("count", BY=10).launch(1, 1, total)
    assert total.get().tolist() == [111]

    x = DeviceArray(driver, np.ones(3, "f4"))
    calls = np.zeros(1, "i4")
    paint = bundle.launcher("paint")
    assert paint({"data": x, "size": 2}, calls) == 0
    assert paint((x, 0), calls, value=1.0) == 1
    assert (x.get().tolist(), calls.tolist()) == ([2.5, 2.5, 1], [2])


def test_a_format_3_bundle_compiles_its_misses():
    bundle = cubinet.open(FROZEN / "format3.cubinet", jit="on")
    assert bundle.kernel("count", BY=1).image("sm_75").origin == "jit"


def test_a_format_2_miss_log_is_read_whole(ws):
    report = ws.json("misses", FROZEN / "misses2.jsonl", "-o", "more.yaml")
    assert report["damaged"] == 0
    assert [row["params"] for row in report["variants"]] == [{"BY": "7"}]
    assert [row["arch"] for row in report["archs"]] == ["sm_75", "sm_80"]
    assert report["archs"][1]["causes"] == [{"target": "sm_80", "driver": "12.4", "needs": "13.0"}]
