"""A model that holds a bundle, a kernel and a launcher, through `torch.save` and `torch.load`."""

import copy
import gc
import pickle

import pytest
import torch

from .support import ones, ramp


class Model(torch.nn.Module):
    def __init__(self, bundle):
        super().__init__()
        self.bundle = bundle
        self.axpy = bundle.kernel("axpy", T=torch.float32)
        self.run = bundle.launcher("run", R="void")

    def forward(self, x, y):
        self.axpy.launch(1, 32, x, y, 2.0, 4)
        self.run(x, y, 4)
        self.bundle.kernel("add", N=4).launch(1, 4, y)
        return y


def test_a_model_that_has_run_is_saved_loaded_and_copied(built, tmp_path):
    model = Model(built.open(jit="off"))
    assert model(ramp(), ones()).tolist() == [5, 8, 11, 14]
    assert copy.deepcopy(model).axpy is model.axpy
    torch.save(model, tmp_path / "model.pt")
    del model
    gc.collect()
    loaded = torch.load(tmp_path / "model.pt", weights_only=False)
    assert loaded(ramp(), ones()).tolist() == [5, 8, 11, 14]
    assert torch.compile(loaded, fullgraph=True, backend="aot_eager")(ramp(), ones()).tolist() == [5, 8, 11, 14]


def test_weights_only_opens_no_bundle(axpy, tmp_path):
    """A bundle can hold host code, so a file that nobody trusts must not be able to name one."""
    torch.save({"kernel": axpy}, tmp_path / "state.pt")
    with pytest.raises(pickle.UnpicklingError, match=r"cubinet\.api\.pickling"):
        torch.load(tmp_path / "state.pt", weights_only=True)
