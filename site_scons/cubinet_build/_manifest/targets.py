"""Lists of targets, and the names such as `native` that only a driver or a toolkit can expand."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from cubinet.base import ArgumentError, Error
from cubinet.compiler import find_toolchain
from cubinet.model import ARCH_SETS, Arch, parse_archs
from cubinet.store import LocalStore

if TYPE_CHECKING:
    from .nodes import Node


class Targets(tuple[Arch, ...]):
    """Sorted targets, with notes on what names were resolved to."""

    notes: tuple[str, ...] = ()


def parse_targets(archs: str | Iterable[object] | None) -> Targets:
    """What `--arch` or `archs=` stands for."""
    texts = archs if isinstance(archs, Iterable) and not isinstance(archs, str) else [archs] if archs else []
    notes: list[str] = []
    found = Targets(sorted({arch for text in texts for arch in split_targets(str(text), notes)}))
    found.notes = tuple(notes)
    return found


def targets(node: Node, notes: list[str] | None = None, resolve: bool = True) -> list[Arch]:
    """Without `resolve`, names such as `native` are passed over."""
    found = []
    for item in node.items():
        own: list[str] = []
        try:
            found += split_targets(item.text("an architecture"), own, resolve)
        except ArgumentError as error:
            raise item.error(error) from None
        if notes is not None:
            notes += [f"{item.place}: {note}" for note in own]
    return found


def split_targets(text: str, notes: list[str] | None = None, resolve: bool = True) -> list[Arch]:
    """Takes a list in one string too, as in `8.0;8.6 9.0+PTX`."""
    found: list[Arch] = []
    for word in text.replace(",", " ").replace(";", " ").split() or [text]:
        if word.lower() not in ARCH_SETS:
            found += parse_archs(word)
        elif resolve:
            found += (members := _members(word.lower()))
            if notes is not None:
                notes.append(f"'{word}' stands for {', '.join(map(str, members))} on this machine")
    return found


def _members(name: str) -> list[Arch]:
    try:
        if name != "native":
            return find_toolchain(LocalStore()).targets(name)
        from cubinet.drivers import cuda

        if found := sorted({Arch(False, cuda.capability(device)) for device in cuda.devices()}):
            return found
        reason = "this machine has no GPU"
    except Error as error:
        reason = str(error)
    raise ArgumentError(f"cannot tell what '{name}' stands for: {reason}; list targets such as sm_80 instead")
