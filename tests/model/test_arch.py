"""Which GPU runs which target."""

import itertools
import re

import pytest

from cubinet import ArgumentError
from cubinet.model import Arch, parse_arch, parse_gpu


@pytest.mark.parametrize(
    ("target", "runs_on"),
    [
        ("sm_80", "8.0 8.6 8.9"),
        ("sm_86", "8.6 8.9"),
        ("sm_87", "8.7"),
        ("sm_90a", "9.0"),
        ("sm_100", "10.0 10.3"),
        ("sm_100a", "10.0"),
        ("sm_100f", "10.0 10.3"),
        ("sm_110", "11.0"),
        ("sm_120f", "12.0 12.1"),
        ("compute_89", "8.9 9.0 10.0 10.1 10.3 11.0 12.0 12.1"),
        ("compute_90a", "9.0"),
        ("compute_100f", "10.0 10.3"),
    ],
)
def test_the_compatibility_table(target, runs_on):
    gpus = ["7.5", "8.0", "8.6", "8.7", "8.9", "9.0", "10.0", "10.1", "10.3", "11.0", "12.0", "12.1"]
    assert [gpu for gpu in gpus if not parse_arch(target).obstacle(parse_gpu(gpu))] == runs_on.split()


def test_every_spelling_of_a_target():
    grammar = r"(?:(sm|compute)_?)?([1-9][0-9]?\.?[0-9])([af]?)(\+ptx|-real|-virtual)?"
    kinds = ["", "sm", "sm_", "sm__", "compute", "compute_", "_"]
    numbers = ["", "9", "90", "100", "1000", "9.0", "10.3", "1.00", ".90", "090", "9.", "9..0", "9\u0660", "9_0"]
    for parts in itertools.product(kinds, numbers, ["", "a", "f", "af"], ["", "+ptx", "-real", "-virtual", "-"]):
        text = "".join(parts)
        match = re.fullmatch(grammar, text)
        if match and not (match[1] == "compute" and match[4]):
            ptx = match[1] == "compute" or match[4] == "-virtual"
            assert parse_arch(text) == Arch(ptx, int(match[2].replace(".", "")), match[3])
        else:
            with pytest.raises(ArgumentError):
                parse_arch(text)
