"""The tutorial "Port a library", from its source file to its PyTorch lines."""

import pytest
import torch

import cubinet
from manual import blocks, follow


def test_the_tutorial_runs_as_it_is_written(ws, driver, monkeypatch):
    follow("tutorials/porting.md", ws)
    monkeypatch.syspath_prepend(ws / "site")
    [program], names = blocks("tutorials/porting.md", "py"), {}
    exec(program, names)  # it compares its results with PyTorch's
    with torch.cuda.stream(side := torch.cuda.Stream()):
        names["rms_norm"](torch.ones(2, 4).cuda())
    assert [launch.stream for launch in driver.launches] == [0, 0, side.cuda_stream]
    with pytest.raises(cubinet.ArgumentError):
        names["rms_norm"](torch.ones(2, 4))
