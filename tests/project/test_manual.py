"""The docs' examples run, their links lead somewhere, and they name the whole public surface."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import standin
from manual import blocks
from test_frozen import surface
from workspace import ROOT, Workspace

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    "page", ["../README.md", "manifests.md", "building.md", "runtime.md", "arguments.md", "shipping.md"]
)
def test_examples_run(tmp_path, page):
    """Each page starts from the starter project. `console` blocks are the ones that cannot run here."""
    ws = Workspace(tmp_path / "project")
    (ws / "kernels.yaml").unlink()
    ws.env = {
        "LD_LIBRARY_PATH": str(standin.build().parent),
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
    }
    if page != "../README.md":
        ws.cli("init")
    if page == "runtime.md":
        ws.cli("build", "kernels.yaml", "-o", "build/kernels.cubinet")
    ws.write(blocks(page, named=True))
    scripts, programs = blocks(page, "sh"), blocks(page, "python")
    assert scripts or programs
    for script in scripts:
        result = subprocess.run(
            ["sh", "-exc", script], cwd=ws.root, env=os.environ | ws.env, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stdout + result.stderr
    for program in programs:
        ws.python(program)


def test_links_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), (page.name, target)
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", path.read_text())
                assert anchor in [heading.lower().replace(" ", "-") for heading in headings], (page.name, anchor)


def test_every_public_name_is_in_the_docs():
    code = " ".join(span for page in PAGES for _, span in re.findall(r"(?s)(```|`)(.+?)\1", page.read_text()))
    words = {re.findall(r"[\w-]+", line.partition("(")[0])[-1] for line in surface()}
    long_forms = {"--output", "--jobs", "--keep-going"}
    assert sorted(word for word in words - long_forms if not re.search(rf"(?<![\w-]){word}(?![\w-])", code)) == []
