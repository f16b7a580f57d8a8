"""Which GPU runs which target."""

import pytest

from cubinet.model import parse_arch, parse_gpu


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
