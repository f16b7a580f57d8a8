"""All that the tool takes from SCons's internals. `tests/scons/test_internals.py` says so when one of them changes."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterator
from typing import Any

import SCons.Node
import SCons.Node.Alias
import SCons.Node.FS
import SCons.Scanner
import SCons.Script
import SCons.Subst

# SCons has no annotations.
Environment = Any
SConsNode = Any

_CONSTANT_SIGNATURE = "checked by content"


class Step(SCons.Node.Alias.Alias):  # type: ignore[misc]
    """A node that is no file, and that can find its children while the build runs."""

    def __init__(self, env: Environment, name: str) -> None:
        super().__init__(name)
        self.env_set(env)
        # SCons builds only a node that has a builder, though `build` below never runs its action.
        silent_action = SCons.Script.Action(lambda target, source, env: 0, None)
        self.builder_set(SCons.Script.Builder(action=silent_action))
        self.set_noclean()

    # For subclasses to override.

    def is_done(self) -> bool:
        """Return whether there is nothing to `do`. SCons asks once, when the children are up to date."""
        return True

    def do(self) -> None:
        """Do the step's work. This runs on one of SCons's threads, even under `-n`."""

    def reason(self) -> str:
        """Return why the step is not done, for `--debug=explain`."""
        return "it is out of date"

    def find_children(self) -> None:
        """Add any new children to `known_children`. This is called again when those are up to date."""

    def forget(self) -> None:
        """Drop what was learnt in one build of `scons --interactive`, before the next."""

    @functools.cached_property
    def known_children(self) -> list[SConsNode]:
        """The nodes that must be up to date before this one."""
        return []

    # What SCons calls.

    def set_state(self, state: int) -> None:
        """Notice when SCons resets the node for another build."""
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
        """Return a signature that never changes, so that SCons never rebuilds an output because of a step's."""
        self.get_ninfo().csig = _CONSTANT_SIGNATURE
        return _CONSTANT_SIGNATURE


def rebuild(node: SConsNode) -> None:
    """Do what `AlwaysBuild` does, once the build is under way."""
    node.set_always_build()


def spare_from_cleaning(node: SConsNode, is_spared: bool) -> None:
    """Do or undo what `NoClean` does, once the build is under way."""
    node.set_noclean(is_spared)


def is_spared_from_cleaning(node: SConsNode) -> bool:
    """Return whether `scons -c` leaves `node` alone."""
    return bool(node.noclean)


def rename(file: SConsNode, name: str) -> None:
    """Give a target another name in its folder, before it is built."""
    if name != file.name:
        file.dir.entries[name] = file.dir.entries.pop(file.name)
        file.name = name
        file.clear_memoized_values()


def is_ready(node: SConsNode) -> bool:
    """Return whether this run has built `node`, or found it up to date."""
    return node.get_state() in (SCons.Node.up_to_date, SCons.Node.executed)


def has_builder(node: SConsNode) -> bool:
    """Return whether an SConscript has made `node` a target."""
    return bool(node.has_explicit_builder())


def ordered_before(node: SConsNode) -> list[SConsNode]:
    """Return what `Depends` and `Requires` name for `node`."""
    return [*node.depends, *(node.prerequisites or ())]


def declared_nodes(any_file: SConsNode) -> Iterator[SConsNode]:
    """Return every file and folder that SCons knows of. `any_file` only leads to their root."""
    return _nodes_below(any_file.dir.root)


def _nodes_below(folder: SConsNode) -> Iterator[SConsNode]:
    """Yield the nodes in `folder`, at any depth."""
    for name, node in folder.entries.items():
        if name not in (".", "..") and node is not folder:
            yield node
            if isinstance(node, SCons.Node.FS.Dir):
                yield from _nodes_below(node)


def source_folder(node: SConsNode) -> SConsNode | None:
    """Return the folder of which `node` is a variant dir, if it is one."""
    return node.srcdir if isinstance(node, SCons.Node.FS.Dir) else None


def repositories(node: SConsNode) -> tuple[str, list[str]]:
    """Return the top folder, and the folders that `-Y` and `Repository` lay under it, in order."""
    top = node.fs.Top
    return top.abspath, [folder.abspath for folder in top.getRepositories()]


def path_to_read(node: SConsNode) -> str:
    """Return where a file is: here, or in a repository that has it. A generated one must be ready."""
    if isinstance(node, SCons.Node.FS.Dir) or os.path.exists(node.abspath):
        return str(node.abspath)
    return str(node.rfile().abspath)


def is_under(node: SConsNode, folder: SConsNode) -> bool:
    """Return whether `node` is `folder`, or lies in it."""
    return bool(node.is_under(folder))


def search_path(
    env: Environment, name: str, folder: SConsNode, target: SConsNode, sources: list[SConsNode]
) -> list[str]:
    """Return the folders of a variable such as `CPPPATH`, as seen from `folder`.

    A variant dir's copies may be stale, so its sources come first. For a script in a variant dir they replace it.
    """
    paths = []
    for node in SCons.Scanner.FindPathDirs(name)(env, folder, [target], sources):
        paths.append(str(node.srcnode().abspath))
        if folder.srcnode() is folder:
            paths.append(str(node.abspath))
    return list(dict.fromkeys(paths))


def command_text(env: Environment, text: str, target: SConsNode, sources: list[SConsNode]) -> str:
    """Return what SCons would give a shell for `text` in a command."""
    lines = env.subst_list(text, SCons.Subst.SUBST_CMD, target=[target], source=sources)
    return " ".join(word for line in lines for word in SCons.Subst.escape_list(line, env["ESCAPE"]))


def literal_file(env: Environment, path: str) -> SConsNode:
    """Return the node of a file. Unlike `env.File`, this expands no `$`."""
    return env.fs.File(path)


def literal_folder(env: Environment, path: object) -> SConsNode:
    """Return the node of a folder. Unlike `env.Dir`, this expands no `$`."""
    return env.fs.Dir(path)


def unsigned_action(function: Callable[[], None]) -> object:
    """Return an action that calls `function`, and whose signature is constant.

    SCons would hash the function's closure, which here holds live objects.
    """
    action = SCons.Script.Action(
        lambda target, source, env: function(), strfunction=lambda target, source, env: f"write {target[0]}"
    )
    action.gc = lambda target, source, env: b"cubinet"  # `gc` is what "gets the contents" to be hashed
    return action
