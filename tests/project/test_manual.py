"""The manual's examples run, its links lead somewhere, and its reference agrees with the code."""

import importlib
import os
import re
import runpy

import numpy as np
import pytest

import cubinet
import standin
from cubinet.base import debug
from cubinet.compiler import IGNORED_VARIABLES
from cubinet_build import cpp_extension
from launch.support import DeviceArray
from manual import DOCS, blocks, follow
from test_frozen import surface
from workspace import ROOT, Workspace

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(DOCS.rglob("*.md"))]
PORTING = "tutorials/porting.md"
EXTENSION = "tutorials/extension.md"  # tests/extensions follows it
WITH_EXAMPLES = [
    name
    for name in (os.path.relpath(page, DOCS) for page in PAGES)
    if name not in (PORTING, EXTENSION) and (blocks(name, "sh") or blocks(name, "python"))
]


def reference(name):
    return (DOCS / "reference" / name).read_text()


@pytest.mark.parametrize("page", WITH_EXAMPLES)
def test_examples_run(tmp_path, page):
    """Each page starts from the starter project, unless it makes that itself."""
    ws = Workspace(tmp_path / "project")
    (ws / "kernels.yaml").unlink()
    ws.env = {"LD_LIBRARY_PATH": str(standin.build().parent)}
    if "cubinet init" not in "".join(blocks(page, "sh")):
        ws.cli("init")
    follow(page, ws)
    for program in blocks(page, "python"):
        ws.python(program)


def test_the_pages_with_examples_are_found():
    assert {"../README.md", "tutorials/first-kernel.md", "how-to/ship.md", "reference/python.md"} <= set(WITH_EXAMPLES)


def test_the_first_tutorial_shows_the_starters_kernel(ws):
    ws.cli("init", "starter")
    [kernel] = blocks("tutorials/first-kernel.md", "cpp")
    assert kernel in (ws / "starter/scale.cuh").read_text()


def test_the_extensions_tutorial_shows_the_examples_bindings():
    [bindings] = blocks(EXTENSION, "cpp")
    assert bindings in (ROOT / "examples/extension/csrc/bindings.cpp").read_text()


def test_the_reference_of_setup_has_every_name_of_the_builder():
    page = reference("setup.md")
    assert [name for name in cpp_extension.__all__ if f"`{name}`" not in page] == []


def test_the_tutorials_wheel_gives_numpys_results(ws, driver, monkeypatch):
    """tests/pytorch runs the tutorial's last step as it is written."""
    follow(PORTING, ws)
    monkeypatch.syspath_prepend(ws / "site")
    bundle = importlib.import_module("rms_kernels").open(jit="off")
    driver.execute(True)
    driver.create_context()
    for dtype, cols in ("f4", 100), ("f2", 1000):
        host = np.random.default_rng(0).normal(size=(3, cols)).astype(dtype)
        x, y = DeviceArray(driver, host), DeviceArray(driver, np.zeros_like(host))
        rms_norm = bundle.launcher("rms_norm", T=x.dtype)
        rms_norm(x, y, 3, cols, 1e-6)
        wanted = host / np.sqrt(np.mean(host.astype(float) ** 2, axis=1, keepdims=True) + 1e-6)
        np.testing.assert_allclose(y.get().reshape(host.shape), wanted, rtol=1e-3, atol=1e-6)
    assert [launch.block[0] for launch in driver.launches] == [32, 256]
    with pytest.raises(cubinet.LauncherError, match="at least one column"):
        rms_norm(x, y, 3, 0, 1e-6)


def anchors(page):
    """Return the anchor that GitHub gives to each of a page's headings."""
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def links(page):
    """Return the file and the anchor of each of a page's links within the project."""
    targets = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text())
    return [((page.parent / (name or page.name)).resolve(), anchor) for name, anchor in targets]


def test_links_lead_somewhere():
    for page in PAGES:
        for path, anchor in links(page):
            assert path.exists(), (page.name, path)
            assert not anchor or anchor in anchors(path), (page.name, path.name, anchor)


def test_the_index_lists_every_page():
    index = DOCS / "README.md"
    assert {path for path, _ in links(index)} == set(DOCS.rglob("*.md")) - {index}


def test_the_pages_that_the_code_names_exist():
    sources = [path for top in ("runtime", "site_scons", "tests", "tools") for path in (ROOT / top).rglob("*.py")]
    named = {page for source in sources for page in re.findall(r"docs/[\w/-]+\.md", source.read_text())}
    assert named
    assert [page for page in named if not (ROOT / page).exists()] == []


def test_the_reference_of_commands_is_up_to_date():
    """If it is not, run tools/command_reference.py."""
    tool = runpy.run_path(str(ROOT / "tools" / "command_reference.py"))
    assert reference("commands.md") == tool["page_text"]()


def test_the_reference_of_python_has_every_name_with_its_signature():
    spans = set(re.findall(r"`([^`\n]+)`", reference("python.md")))
    missing = []
    for line in surface():
        if not line.startswith(("cubinet.", "cubinet_build.", "env.")):
            continue
        # The page writes `kernel.launch(grid, ...)` for `cubinet.Kernel.launch(self, grid, ...)`.
        written = re.sub(r"^cubinet\.([A-Z]\w+)\.", lambda owner: f"{owner[1].lower()}.", line)
        written = written.replace("entryinfo.", "info.")
        written = re.sub(r"\(self(, )?|(?<=Bundle|lWheel)\(env, ", "(", written)
        a_class = re.fullmatch(r"cubinet\.([A-Z]\w+)\(.*\)", line)
        spellings = {a_class[1], f"cubinet.{a_class[1]}"} if a_class else {written}
        if not spellings & spans:
            missing.append(written)
    assert missing == []


def test_the_reference_of_variables_has_just_those_that_are_read():
    page = reference("environment.md")
    rows = set(re.findall(r"(?m)^\| `([\w-]+)` \|", page))
    variables = {line for line in surface() if line.startswith("CUBINET_")}
    assert rows == variables | set(debug.FLAGS)
    assert [name for name in IGNORED_VARIABLES if f"`{name}`" not in page] == []


def test_the_reference_of_manifests_has_every_key():
    code = " ".join(re.findall(r"`([^`\n]+)`", reference("manifests.md")))
    keys = {line.split()[-1] for line in surface() if line.startswith("manifest ")}
    assert keys - set(re.findall(r"\w+", code)) == set()
