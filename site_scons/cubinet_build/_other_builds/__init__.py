"""Builds that others start: a script's, with `cubinet_build.load`, and Make's or CMake's, with a depfile."""

from typing import TYPE_CHECKING

from cubinet.base import on_demand

if TYPE_CHECKING:
    from .depfile import Depfile, NotingFiles
    from .loading import load_bundle
else:
    __getattr__ = on_demand(__name__, Depfile="depfile", NotingFiles="depfile", load_bundle="loading")

__all__ = ["Depfile", "NotingFiles", "load_bundle"]
