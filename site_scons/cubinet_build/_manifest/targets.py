"""Lists of targets, and the names such as `native` that only a driver or a toolkit can expand."""

from __future__ import annotations

from collections.abc import Iterable

from cubinet.base import ArgumentError, Error
from cubinet.compiler import find_toolchain
from cubinet.model import ARCH_SETS, Arch, parse_archs
from cubinet.store import LocalStore


class Targets(tuple[Arch, ...]):
    """Sorted targets, with notes on what names such as `native` stood for."""

    notes: tuple[str, ...] = ()


def parse_targets(archs: str | Iterable[object] | None) -> Targets:
    """Return the targets that `--arch` or `archs=` stands for. Raise `ArgumentError`."""
    if isinstance(archs, Iterable) and not isinstance(archs, str):
        texts = [str(item) for item in archs]
    elif archs:
        texts = [str(archs)]
    else:
        texts = []
    notes: list[str] = []
    targets = Targets(sorted({arch for text in texts for arch in split_targets(text, notes)}))
    targets.notes = tuple(notes)
    return targets


def split_targets(text: str, notes: list[str] | None = None, resolve: bool = True) -> list[Arch]:
    """Return the targets in a text such as `sm_80` or `8.0;8.6 9.0+PTX`. Raise `ArgumentError`.

    A name such as `native` is expanded, with a line added to `notes`. Without `resolve`, it is passed over.
    """
    words = text.replace(",", " ").replace(";", " ").split() or [text]  # a blank text is refused as a name
    targets: list[Arch] = []
    for word in words:
        if word.lower() not in ARCH_SETS:
            targets += parse_archs(word)
        elif resolve:
            members = _members(word.lower())
            targets += members
            if notes is not None:
                notes.append(f"'{word}' stands for {', '.join(map(str, members))} on this machine")
    return targets


def _members(name: str) -> list[Arch]:
    """Return what a name such as `native` or `all-major` stands for on this machine. Raise `ArgumentError`."""
    try:
        if name == "native":
            return _native_targets()
        return find_toolchain(LocalStore()).targets(name)
    except Error as error:
        raise ArgumentError(
            f"cannot tell what '{name}' stands for: {error}; list targets such as sm_80 instead"
        ) from None


def _native_targets() -> list[Arch]:
    """Return the target of each of this machine's GPUs."""
    from cubinet.drivers import cuda  # nothing else in a build needs the driver

    targets = sorted({Arch(False, cuda.capability(device)) for device in cuda.devices()})
    if not targets:
        raise ArgumentError("this machine has no GPU")
    return targets
