"""The project's files, as a scan reads them."""

from __future__ import annotations

import codecs
import glob
import os
import posixpath
from collections.abc import Iterator, Mapping

from ...base import ManifestError, digest, show_path
from ...formats import listing
from .includes import Include, includes


class ProjectFiles:
    """The project's files. SCons and `cubinet.jit` subclass it, to lay other files over those on disk."""

    def __init__(self) -> None:
        self._contents: dict[str, bytes] = {}
        self._includes: dict[str, list[Include]] = {}
        self.written: dict[str, str] = {}  # for each file from `write`, what messages call it

    def write(self, folder: str, text: str, place: str) -> str:
        """Add a source that is on no disk, and return its path. Its includes start from `folder`."""
        data = clean(text.encode("utf-8", "replace")) + b"\n"
        path = os.path.join(folder, f"code-{digest(data)[:16]}.cu")
        self._contents[path] = data
        self.written.setdefault(path, place)
        return path

    def locate(self, path: str) -> str | None:
        """Return where the file that belongs at `path` is, or None if there is none."""
        return path if os.path.isfile(path) else None

    def place(self, path: str) -> str | None:
        """Return where the user has the file that was located at `path`, or None if that is nowhere."""
        return self.written.get(path, path)

    def is_folder(self, path: str) -> bool:
        """Tell whether there is a folder at `path`."""
        return os.path.isdir(path)

    def glob(self, folder: str, pattern: str) -> list[str]:
        """Return the files that match `pattern`, which is relative to `folder` and may hold `**`."""
        return _glob(folder, pattern)

    def content(self, path: str) -> bytes:
        """Return a file's cleaned bytes. Each file is read once, so that one build sees one version of it."""
        if path not in self._contents:
            self._contents[path] = clean(_read(path))
        return self._contents[path]

    def includes(self, path: str) -> list[Include]:
        """Return the headers that a file names."""
        if path not in self._includes:
            self._includes[path] = list(includes(self.content(path)))
        return self._includes[path]


class GeneratedFiles(ProjectFiles):
    """The texts that `cubinet.jit` is given, in a folder that is on no disk, beside the files that are on one."""

    ROOT = "/dev/null/generated"

    def __init__(self, texts: Mapping[str, str]) -> None:
        """`texts` has each file's text by its path from `ROOT`."""
        super().__init__()
        for name, text in texts.items():
            self._contents[posixpath.normpath(f"{self.ROOT}/{name}")] = clean(text.encode("utf-8", "replace"))

    def locate(self, path: str) -> str | None:
        """Look among the generated files first."""
        normal = posixpath.normpath(path)
        if normal.startswith(self.ROOT) and normal in self._contents:
            return normal
        return super().locate(path)

    def place(self, path: str) -> str | None:
        """Give no place for a generated file."""
        return None if path.startswith(self.ROOT) else path

    def forget(self) -> None:
        """Free all but what `locate` needs, which a snapshot's origin goes on using."""
        self._contents = {path: b"" for path in self._contents if path.startswith(self.ROOT)}
        self._includes = {}


def clean(data: bytes) -> bytes:
    """Drop what editors and checkouts add to a text, so that it reaches neither the keys nor the compiler."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        data = data.decode("utf-16", "replace").encode()
    if b"\0" in data:  # no text
        return data
    return data.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def _read(path: str) -> bytes:
    """Return the bytes of a file that a snapshot could hold. Raise `ManifestError`."""
    try:
        if os.path.getsize(path) > listing.BYTES_LIMIT:
            raise ManifestError(f"{show_path(path)} is over a snapshot's limit of {listing.BYTES_LIMIT >> 20} MiB")
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        raise ManifestError(f"cannot read {show_path(path)}: {error.strerror}") from None


def _glob(folder: str, pattern: str) -> list[str]:
    """Return the files on disk that match `pattern`. The standard `**` would follow links that form a loop."""
    # The added slashes find a `**` at either end of the pattern too.
    before, recursive, after = f"/{pattern}/".partition("/**/")
    if not recursive:
        return [path for path in glob.glob(os.path.join(glob.escape(folder), pattern)) if os.path.isfile(path)]
    tops = sorted(glob.glob(os.path.join(glob.escape(folder), before.removeprefix("/"))))
    rest = after.removesuffix("/") or "*"
    return [path for below in _folders_below(tops) for path in _glob(below, rest)]


def _folders_below(tops: list[str]) -> Iterator[str]:
    """Yield `tops` and the folders in them that are not hidden. No link leads back into one that was entered."""
    entered = set()
    for top in tops:
        for parent, children, _ in os.walk(top, followlinks=True):
            entered.add(os.path.realpath(parent))
            visible = [name for name in children if not name.startswith(".")]
            children[:] = sorted(name for name in visible if os.path.realpath(f"{parent}/{name}") not in entered)
            yield parent
