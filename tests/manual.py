"""The examples in the docs, so that tests can run them."""

import os
import re
import subprocess
import sys
from pathlib import Path

from workspace import ROOT

_BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
_NAME = re.compile(r"(?:#|//) ([\w/]+\.\w+|SConstruct)\n")


def blocks(page, language=None, named=False):
    """The blocks of one language; or, by name, those that open with a comment that names a file."""
    found = _BLOCK.findall((ROOT / "docs" / page).read_text())
    if named:
        return {name[1]: text for _, text in found if (name := _NAME.match(text))}
    return [text for kind, text in found if kind == language and not _NAME.match(text)]


def follow(page, ws):
    """Writes a page's files and runs its `sh` blocks, which it counts. What pip installs goes to the workspace."""
    ws.env |= {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "PIP_TARGET": str(ws / "site"),
        "PIP_NO_INDEX": "1",
        "PIP_NO_DEPS": "1",
        "PYTHONPATH": os.pathsep.join(filter(None, [str(ws / "site"), os.environ.get("PYTHONPATH")])),
    }
    ws.write(blocks(page, named=True))
    for script in (scripts := blocks(page, "sh")):
        done = subprocess.run(
            ["sh", "-exc", script], cwd=ws.root, env=os.environ | ws.env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
    return len(scripts)
