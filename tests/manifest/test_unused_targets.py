"""A target of `--arch` for which nothing is built draws a warning."""

import pytest

from cubinet_build._manifest import load_plan, parse_targets


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("archs: [sm_80]", "nothing is built for sm_90, which --arch names: every entry sets its own 'archs'"),
        ("requires: sm_90", "nothing is built for sm_80, which --arch names: no entry has a variant for it"),
        ("exclude: [{arch: sm_90}]", "nothing is built for sm_90, which --arch names: no entry has a variant for it"),
        ("archs: [sm_80, sm_90]", None),
        ("function: k", None),
    ],
)
def test_a_target_that_nothing_uses_is_named(ws, keys, expected):
    ws.write({"k.cu": "__global__ void k() {}", "m.yaml": f"kernels:\n  k: {{source: k.cu, {keys}}}"})
    warnings = load_plan([str(ws / "m.yaml")], parse_targets("sm_80 sm_90")).warnings
    assert [warning.startswith(expected) for warning in warnings] == ([True] if expected else [])
