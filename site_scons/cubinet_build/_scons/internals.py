"""All that the tool takes from SCons's internals. `tests/scons/test_internals.py` says so when one of them changes."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterator
from typing import Any

import SCons.Node
import SCons.Node.Alias
import SCons.Node.FS
import SCons.Script

# SCons has no annotations.
Environment = Any
SConsNode = Any


class Step(SCons.Node.Alias.Alias):  # type: ignore[misc]
    """A node that is no file. Subclasses override the methods down to `known_children`, and SCons calls the rest."""

    def __init__(self, env: Environment, name: str) -> None:
        super().__init__(name)
        self.env_set(env)
        self.builder_set(SCons.Script.Builder(action=SCons.Script.Action(lambda target, source, env: 0, None)))
        self.set_noclean()

    def is_done(self) -> bool:
        """Is asked once, when its children are up to date."""
        return True

    def do(self) -> None:
        """Runs on one of SCons's threads, even under `-n`."""

    def reason(self) -> str:
        """Why it is not done, for `--debug=explain`."""
        return "it is out of date"

    def find_children(self) -> None:
        """May add to `known_children`. It is called again when those are up to date."""

    def forget(self) -> None:
        """Is called between two builds of `scons --interactive`."""

    @functools.cached_property
    def known_children(self) -> list[SConsNode]:
        return []

    def set_state(self, state: int) -> None:
        super().set_state(state)
        if state == SCons.Node.no_state:
            self.forget()

    def is_up_to_date(self) -> bool:
        return self.is_done()

    def build(self, **_: object) -> None:
        self.do()

    def explain(self) -> str:
        return f"rebuilding `{self}' because {self.reason()}\n"

    def children(self, scan: bool = True) -> list[SConsNode]:
        self.find_children()
        return self.known_children

    def all_children(self, scan: bool = True) -> list[SConsNode]:
        return self.known_children

    def get_csig(self) -> str:
        self.get_ninfo().csig = "checked by content"
        return "checked by content"


def rebuild(node: SConsNode) -> None:
    """`AlwaysBuild`, once the build is under way."""
    node.set_always_build()


def rename(file: SConsNode, name: str) -> None:
    """Gives a target another name in its folder, before it is built."""
    if name != file.name:
        file.dir.entries[name] = file.dir.entries.pop(file.name)
        file.name = name
        file.clear_memoized_values()


def is_ready(node: SConsNode) -> bool:
    """Whether this run has built `node`, or found it up to date."""
    return node.get_state() in (SCons.Node.up_to_date, SCons.Node.executed)


def has_builder(node: SConsNode) -> bool:
    return bool(node.has_explicit_builder())


def ordered_before(node: SConsNode) -> list[SConsNode]:
    """What `Depends` and `Requires` name for `node`."""
    return [*node.depends, *(node.prerequisites or ())]


def declared_nodes(beside: SConsNode) -> Iterator[SConsNode]:
    """Every file and folder that SCons knows of."""

    def below(folder: SConsNode) -> Iterator[SConsNode]:
        for name, node in folder.entries.items():
            if name not in (".", "..") and node is not folder:
                yield node
                if isinstance(node, SCons.Node.FS.Dir):
                    yield from below(node)

    return below(beside.dir.root)


def source_folder(node: SConsNode) -> SConsNode | None:
    """The folder of which `node` is a variant dir, if it is one."""
    return node.srcdir if isinstance(node, SCons.Node.FS.Dir) else None


def repositories(node: SConsNode) -> tuple[str, list[str]]:
    """The top folder, and the folders that `-Y` and `Repository` lay under it, in order."""
    top = node.fs.Top
    return top.abspath, [folder.abspath for folder in top.getRepositories()]


def path_to_read(node: SConsNode) -> str:
    """Where a file is: here, or in a repository that has it. A generated one must be ready."""
    own = isinstance(node, SCons.Node.FS.Dir) or os.path.exists(node.abspath)
    return str(node.abspath if own else node.rfile().abspath)


def is_under(node: SConsNode, folder: SConsNode) -> bool:
    return bool(node.is_under(folder))


def literal_file(env: Environment, path: str) -> SConsNode:
    """Unlike `env.File`, this expands no `$`."""
    return env.fs.File(path)


def literal_folder(env: Environment, path: object) -> SConsNode:
    return env.fs.Dir(path)


def unsigned_action(function: Callable[[], None]) -> object:
    """SCons hashes an action's closure, which here holds live objects, so it is given a constant signature."""
    action = SCons.Script.Action(
        lambda target, source, env: function(), lambda target, source, env: f"write {target[0]}"
    )
    action.gc = lambda target, source, env: b"cubinet"
    return action
