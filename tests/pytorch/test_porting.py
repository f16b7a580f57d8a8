"""The tutorial "Port a library", from its source file to its PyTorch lines."""

import pytest
import torch

import cubinet
from manual import blocks, follow


def test_the_tutorial_runs_as_it_is_written(ws, driver, monkeypatch):
    follow("tutorials/porting.md", ws)
    monkeypatch.syspath_prepend(ws / "site")
    [program] = blocks("tutorials/porting.md", "py")
    names = {}
    exec(program, names)  # it compares its results with PyTorch's
    side = torch.cuda.Stream()
    with torch.cuda.stream(side):
        names["rms_norm"](torch.ones(2, 4).cuda())
    assert [launch.stream for launch in driver.launches] == [0, 0, side.cuda_stream]
    with pytest.raises(cubinet.ArgumentError):
        names["rms_norm"](torch.ones(2, 4))
