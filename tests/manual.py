"""Reads the examples in the manual, so that tests can run them.

`sh` and `python` blocks are run. `console` and `py` blocks cannot run here. A block that opens with a comment that
names a file is written to that file.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

from workspace import ROOT

DOCS = ROOT / "docs"

_BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
_FILE_NAME = re.compile(r"(?:#|//) ([\w/]+\.\w+|SConstruct)\n")


def blocks(page, language=None, named=False):
    """Return a page's blocks of one language; or with `named`, those that are files, by name."""
    files = {}
    others = []
    for kind, text in _BLOCK.findall((DOCS / page).read_text()):
        name = _FILE_NAME.match(text)
        if name:
            files[name[1]] = text
        elif kind == language:
            others.append(text)
    return files if named else others


def follow(page, ws):
    """Write a page's files, and run its `sh` blocks. What pip installs goes to the workspace."""
    ws.env |= {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "PIP_TARGET": str(ws / "site"),
        "PIP_NO_INDEX": "1",
        "PIP_NO_DEPS": "1",
        "PYTHONPATH": os.pathsep.join(filter(None, [str(ws / "site"), os.environ.get("PYTHONPATH")])),
    }
    ws.write(blocks(page, named=True))
    for script in blocks(page, "sh"):
        done = subprocess.run(
            ["sh", "-exc", script], cwd=ws.root, env=os.environ | ws.env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
