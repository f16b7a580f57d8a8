"""The parts of ATen and c10 that are written by hand: tensors, options, scalars, guards, streams and generators."""

import difflib
import re
from pathlib import Path

import pytest
import torch

from cubinet.pytorch.extensions.helpers import generators

from . import support


def sources(name):
    return {name: Path(__file__).with_name(name).read_text()}


@pytest.fixture(scope="module")
def agree(machine):
    """A function that runs some cases against both sets of headers, and returns what both report."""
    files = sources("tensor_cases.cpp")
    modules = support.module("tensor_cases", files), support.real_module("real_tensor_cases", files)

    def run(name, *arguments):
        reports = []
        for module in modules:
            torch.manual_seed(2**63 + 5)
            reports.append(bytes(getattr(module, name)(*arguments).tolist()).decode())
        ours, real = reports
        difference = difflib.unified_diff(ours.splitlines(), real.splitlines(), "ours", "real", n=0, lineterm="")
        # PyTorch's versions differ in the spaces and the line breaks of a tensor's text.
        assert re.sub(r"\s+", " ", ours) == re.sub(r"\s+", " ", real), "\n".join(difference)
        return ours

    return run


@pytest.fixture(scope="module")
def kernels(machine):
    return support.module("tensor_kernels", sources("tensor_kernels.cu"))


TENSORS = {
    "scalar": lambda: torch.tensor(2.5),
    "too large for an int": lambda: torch.tensor([2**40]),
    "empty": lambda: torch.empty(2, 0, 3),
    "transposed": lambda: torch.ones(2, 3).t(),
    "sliced": lambda: torch.ones(4, 5, 6)[1:, :, ::2],
    "expanded": lambda: torch.ones(3, 1).expand(3, 4),
    "channels last": lambda: torch.ones(2, 3, 4, 5).to(memory_format=torch.channels_last),
    "sliced channels last": lambda: torch.ones(2, 4, 4, 5).to(memory_format=torch.channels_last)[:, ::2],
    "either format": lambda: torch.ones(2, 1, 1, 1),
    "channels last in 3d": lambda: torch.ones(2, 3, 1, 4, 5).to(memory_format=torch.channels_last_3d),
    "conjugate": lambda: torch.ones(2, dtype=torch.complex64).conj(),
    "parameter": lambda: torch.nn.Parameter(torch.ones(2, 2)),
    "sparse": lambda: torch.eye(2).to_sparse(),
    "on a GPU": lambda: torch.ones(2, 2, dtype=torch.float16, device="cuda:1"),
}


@pytest.mark.parametrize("kind", TENSORS)
def test_properties(agree, kind):
    assert "x.size(7) -> IndexError" in agree("properties", TENSORS[kind]())


PRINTED = {
    "scalar": lambda: torch.tensor(2.5),
    "empty": lambda: torch.empty(2, 0),
    "integers": lambda: torch.tensor([-1, 20, 300]),
    "fractions": lambda: torch.tensor([[0.5, -12.25], [3, float("inf")]]),
    "scaled": lambda: torch.tensor([[0.001, 0.002]]),
    "scaled vector": lambda: torch.tensor([0.001, 0.002]),
    "spread": lambda: torch.tensor([1e-8, 1e4]),
    "wide": lambda: torch.arange(60.0).reshape(2, 30),
    "stacked": lambda: torch.arange(16.0).reshape(2, 2, 2, 2) / 4,
    "sparse": lambda: torch.eye(2).to_sparse(),
}


@pytest.mark.parametrize("kind", PRINTED)
def test_printing(agree, kind):
    agree("printed", PRINTED[kind]())


@pytest.mark.parametrize("name", ["undefined", "values", "made", "modes", "gpus", "generators"])
def test_cases(agree, name):
    agree(name)


def test_settings_are_pythons(agree):
    torch.use_deterministic_algorithms(True)
    try:
        with torch.autocast("cpu"), torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
            report = agree("modes")
    finally:
        torch.use_deterministic_algorithms(False)
    assert 'alertNotDeterministic("modes") -> RuntimeError' in report
    assert [event.name for event in profile.events()].count("modes") == 2


def test_a_guard_moves_a_launch_to_the_tensors_gpu(kernels):
    x = torch.zeros(3, 4, device="cuda:1").t()
    assert kernels.enumerate(x) == 1
    assert x.tolist() == torch.arange(12).reshape(4, 3).tolist()
    assert torch.cuda.current_device() == 0


def test_a_blob_is_on_the_gpu_of_its_address(kernels):
    x = torch.arange(4.0).to("cuda:1")
    borrowed = kernels.borrow(x, -1)
    assert (borrowed.device, borrowed.data_ptr(), borrowed.tolist()) == (x.device, x.data_ptr(), [0, 1])
    with pytest.raises(ValueError, match="cuda:0 does not match device of data cuda:1"):
        kernels.borrow(x, 0)


def test_backward(kernels):
    assert kernels.differentiate(torch.ones(2, requires_grad=True)).tolist() == [3, 3]


def test_a_grid_covers_the_elements_as_far_as_the_gpu_allows(kernels):
    assert [kernels.blocks_for(count) for count in (1024, 1025, 2**60)] == [1, 2, 2**31 - 1]


def test_fields_of_bits(kernels):
    assert [kernels.get_bits(0xABCD1234, *field) for field in [(4, 8), (0, 32), (32, 4)]] == [0x23, 0xABCD1234, 0]
    assert kernels.set_bits(0x1234, 0xFAB, 4, 8) == 0x1AB4


def test_a_check_of_every_element_and_a_new_version(kernels):
    x = torch.ones(2)
    kernels.check_and_touch(x)
    assert x._version == 1
    with pytest.raises(RuntimeError, match="not positive"):
        kernels.check_and_touch(torch.tensor([1, 0]))


def test_symbolic_sizes_are_integers(kernels):
    assert kernels.count_symbolically(torch.ones(3)) == 8


@pytest.mark.parametrize("has_philox_state", [generators._HAS_PHILOX_STATE, False])
def test_a_kernel_advances_the_generator(kernels, monkeypatch, has_philox_state):
    monkeypatch.setattr(generators, "_HAS_PHILOX_STATE", has_philox_state)
    torch.manual_seed(11)
    out = torch.zeros(2, 2, dtype=torch.int64, device="cuda")
    kernels.draw(out[0])
    kernels.draw(out[1])
    assert out.tolist() == [[11, 0], [11, 8]]
    assert torch.cuda.default_generators[0].get_offset() == 16


@pytest.mark.skipif(not generators._HAS_PHILOX_STATE, reason="the stand-in does not replay PyTorch's own kernels")
def test_each_replay_draws_new_numbers(kernels):
    out = torch.zeros(2, 2, dtype=torch.int64, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        kernels.draw(out[0])
        kernels.draw(out[1])
    torch.manual_seed(11)
    for start in (0, 16):
        graph.replay()
        assert out.tolist() == [[11, start], [11, start + 8]]


def test_an_older_pytorch_draws_a_seed_for_each_captured_kernel(machine, monkeypatch):
    monkeypatch.setattr(generators, "_HAS_PHILOX_STATE", False)
    generator = generators.default(0)
    states = [generators.reserve(generator, 4, capture=1) for _ in range(2)]
    first, second = generators._keys.tensors
    assert states == [(key.data_ptr(), key.data_ptr() + 8, 0) for key in (first, second)]
    assert first[0] != second[0]
    generators.reserve(generator, 4, capture=None)
    assert not generators._keys.tensors
