"""An include dir, as an option names it. `sources/search` puts them in the order of the search."""

from __future__ import annotations

from typing import NamedTuple


class IncludeDir(NamedTuple):
    """A folder to search for headers, and the kind of option that names it.

    nvcc's `-I` is "plain", and its `-isystem` is "system". The host compiler's are "host" and "host system", its
    `-iquote` is "quote", and its `-idirafter` is "after".
    """

    path: str
    kind: str = "plain"


OWN_HEADERS = IncludeDir("/dev/null/cubinet", "system")  # an extension has cubinet's headers here, which is on no disk
