"""What a build records of the effects of kernels and launchers. `tests/pytorch` has what follows from them."""

from pathlib import Path

import pytest

from cubinet.compiler.host.effects import judge_calls
from cubinet.model import Effects
from workspace import Workspace

HERE = Path(__file__)


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    files = {
        "test_effects.cu": HERE.with_suffix(".cu").read_text(),
        "kernels.yaml": HERE.with_suffix(".yaml").read_text(),
    }
    ws = Workspace(tmp_path_factory.mktemp("effects"), files)
    ws.build()
    return ws.open(jit="off")


@pytest.mark.parametrize(
    ("name", "effects"),
    [
        ("mix", Effects()),
        ("square", Effects()),
        ("push", Effects()),
        ("scatter", Effects()),
        ("by_struct", Effects()),
        ("chatty", Effects(calls=("vprintf",))),
        ("from_table", Effects(reads_indirectly=True)),
        ("by_table", Effects(reads_indirectly=True, finds_addresses=True)),
        ("by_integer", Effects(finds_addresses=True)),
        ("cheat", Effects(writes_const=True)),
        ("cheat_in_call", Effects(writes_const=True)),
        ("cheat_by_choice", Effects(writes_const=True)),
        ("honest_call", Effects()),
    ],
)
def test_kernels(bundle, name, effects):
    assert bundle.kernel(name).image("sm_90")._effects == effects


@pytest.mark.parametrize(
    ("name", "effects"),
    [
        ("pure", Effects()),
        ("launch_cheat", Effects(writes_const=True)),
        ("cheat_on_host", Effects(writes_const=True)),
        ("roll", Effects(calls=("rand",))),
        ("report", Effects(calls=("puts",))),
        ("staged", Effects(uncapturable=("cudaFree", "cudaMalloc", "cudaStreamSynchronize"))),
    ],
)
def test_launchers(bundle, name, effects):
    assert bundle.launcher(name)._signature(90).image._effects == effects


def test_the_statics_of_a_launch_stub_are_no_state(bundle):
    assert bundle.launcher("launch_lengthy")._signature(90).image._state == {}


@pytest.mark.parametrize(
    "symbol",
    [
        "time",
        "getenv",
        "dlsym",
        "pthread_create",
        "cudaEventRecord",
        "cudaGetDriverEntryPoint",
        "_ZSt4cout",
        "_ZNSt13random_device9_M_getvalEv",
        "_ZNSt6chrono3_V212steady_clock3nowEv",
        "_ZNSt13basic_filebufIcSt11char_traitsIcEE4openEPKcSt13_Ios_Openmode",
    ],
)
def test_a_call_that_is_not_known_to_be_pure_has_effects(symbol):
    assert judge_calls([symbol, "memcpy"], set()).with_effects == judge_calls([symbol], set()).with_effects != ()


def test_a_function_that_is_looked_up_in_the_driver_is_judged_by_its_name():
    assert judge_calls(["cudaGetDriverEntryPoint"], {"cuTensorMapEncodeTiled"}) == ((), ())
    assert judge_calls(["cudaGetDriverEntryPoint"], {"cuMemAlloc"}).with_effects == ("cuMemAlloc",)
