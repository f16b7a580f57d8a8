"""What a plan makes of an extension's own keys, and of a setup.py that is given as a manifest."""

import pytest

import cubinet
from cubinet_build._manifest import load_plan


@pytest.mark.parametrize("option", ["-DTYPES=int,float", "-D TYPES=int,float"])
def test_a_comma_in_cxx_options_does_not_start_another_define(ws, option):
    ws.write({"a.cpp": "", "kernels.yaml": f"extensions:\n  m:\n    sources: a.cpp\n    cxx_options: {option}"})
    [source] = [entry for entry in load_plan([str(ws / "kernels.yaml")]).entries if entry.unit]
    assert source.defaults["TYPES"] == "int,float"
    assert "float" not in source.defaults


def test_a_setup_script_is_sent_to_the_command_that_builds_it(ws):
    ws.write({"setup.py": "import setuptools"})
    with pytest.raises(cubinet.ManifestError, match="is no manifest; `cubinet wheel FOLDER"):
        load_plan([str(ws / "setup.py")])
