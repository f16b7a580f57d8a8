"""The examples in the docs, so that tests can run them."""

import re

from workspace import ROOT

_BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
_NAME = re.compile(r"(?:#|//) ([\w/]+\.\w+|SConstruct)\n")


def blocks(page, language=None, named=False):
    """The blocks of one language; or, by name, those that open with a comment that names a file."""
    found = _BLOCK.findall((ROOT / "docs" / page).read_text())
    if named:
        return {name[1]: text for _, text in found if (name := _NAME.match(text))}
    return [text for kind, text in found if kind == language and not _NAME.match(text)]
