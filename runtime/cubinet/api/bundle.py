"""A bundle as an application uses it, and `cubinet.open`."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from types import ModuleType

import cubinet.api as api  # for `api.Launcher`, which is imported on first use

from ..base import TYPE_CHECKING, Any, ArgumentError, BundleError, KernelNotFound, abbreviate, debug, settings, suggest
from ..formats import BundleReader, Placement
from ..model import Entry, Variant, dtype_name
from ..pytorch import compiling, shielded
from .kernel import Handle, InstanceHelp, Kernel, VariantHandle
from .lookup import KernelGroup

if TYPE_CHECKING:
    from typing import Protocol, TypeVar

    from .entries import Entries
    from .pickling import Reduction

    _Handle = TypeVar("_Handle", Kernel, api.Launcher)
else:
    Protocol = object

_NAMES_IN_REPR = 8
_KEY_LENGTH = 64
_HEX_DIGITS = "0123456789abcdefABCDEF"


class _Resource(Protocol):
    """A file as `importlib.resources` gives it, which may be inside a ZIP file."""

    def read_bytes(self) -> bytes: ...


def open(path: str | bytes | os.PathLike[str] | _Resource, jit: str | None = None, driver: str | None = None) -> Bundle:
    """Open a bundle. It needs no GPU and no compiler, and only an editable install's looks at the working sources.

    A file that is opened again shares the modules, the host code and so the variables of its earlier `Bundle`s.

    Args:
        path: The bundle's path, or an `importlib.resources` object.
        jit: What to do when neither the bundle nor the stores have an image. "on" compiles it, "warn" compiles it with
            a `JitWarning`, and "off" raises `KernelNotFound`. The default is `CUBINET_JIT`, or else "warn".
            `CUBINET_JIT=off` always wins.
        driver: "pycuda" or "libcuda". By default a kernel uses PyCUDA if one of its contexts is current when the kernel
            is loaded, and otherwise libcuda, which needs no binding.

    Returns:
        The `Bundle`. It goes on working if a new build replaces the file.

    Raises:
        BundleError: The file cannot be read, is damaged, or has a newer format.
        ArgumentError: An argument, or `CUBINET_JIT`, has none of these values.
    """
    debug.configure()
    if driver not in (None, "pycuda", "libcuda"):
        raise ArgumentError(f"driver must be 'pycuda' or 'libcuda', not {driver!r}")
    jit_policy = settings.jit_policy(jit)
    with debug.phase("open"):
        reader = _open_reader(path)
    origin = _Origin(reader, not isinstance(path, str | bytes | os.PathLike), {"jit": jit, "driver": driver})
    return Bundle(reader, KernelGroup(reader, None, jit_policy, driver, origin.path), origin)


open.__module__ = "cubinet"  # the name that pickles have


def _open_reader(path: str | bytes | os.PathLike[str] | _Resource) -> BundleReader:
    """Return a reader of the file at `path`, or of a resource's bytes."""
    if isinstance(path, str | bytes | os.PathLike):
        name = os.fsdecode(path)
        _refresh_if_editable(name)
        try:
            return BundleReader(name, name)
        except BundleError:
            if name.endswith(".whl") and os.path.isfile(name):
                raise BundleError(f"{name}: this is a wheel; install it, and open the bundle in its package") from None
            raise
    if not hasattr(path, "read_bytes"):
        raise ArgumentError(f"expected a path or an importlib.resources object, got {type(path).__name__}")
    try:
        return BundleReader(path.read_bytes(), str(path))
    except (OSError, KeyError) as error:  # a ZIP file raises KeyError for a member that it lacks
        raise BundleError(f"{path}: cannot open the bundle: {error}") from None


def _refresh_if_editable(path: str) -> None:
    """Bring the bundle of an editable install up to date.

    The `.pth` file of such an install leaves a function in `sys`, so that Python's start need not import cubinet.
    """
    refreshers = getattr(sys, "cubinet_editable_bundles", None)
    if refreshers:
        refresh = refreshers.get(os.path.realpath(path))
        if refresh:
            refresh()


class _Origin:
    """How a bundle was opened. A pickle has it once for the bundle and all its variants, and loads it as the bundle."""

    def __init__(self, reader: BundleReader, is_resource: bool, options: Mapping[str, str | None]) -> None:
        self.path = _lasting_path(reader.label)
        self.is_resource = is_resource
        self.options = options
        self.digest = reader.digest
        self.opener: Callable[[], object] | None = None  # what gives the bundle again, if `open` is not the way

    def __reduce__(self) -> Reduction:
        from .pickling import reduce_origin

        return reduce_origin(self, open)

    def reduce_variant(self, handle: VariantHandle) -> Reduction:
        """Return the pickle of one of the bundle's kernels or launchers."""
        from .pickling import reduce_variant

        return reduce_variant(self, handle)


def _lasting_path(path: str) -> str:
    """Return a path that means the same from any working folder. Links stay, since they may be pointed elsewhere."""
    try:
        if os.pardir in path.split(os.sep):  # after a link, `..` does not undo the last step
            folder, name = os.path.split(path)
            return os.path.join(os.path.realpath(folder), name)
        return os.path.abspath(path)
    except (OSError, ValueError):  # the working folder has been deleted, or this is some object's text
        return path


class Bundle(Handle):
    """An open bundle, which gives kernels and launchers by name. Get it from `cubinet.open`.

    Threads and CUDA contexts may share it. A copy is the bundle itself, and a pickle says where it is.
    """

    __module__ = "cubinet"
    __doc__ = InstanceHelp(__doc__)

    def __init__(self, reader: BundleReader, group: KernelGroup, origin: _Origin) -> None:
        super().__init__()
        self._reader = reader
        self._group = group
        self._origin = origin
        self._by_key: dict[str, Kernel | api.Launcher] = {}  # all that it has handed out
        # The same by the arguments that asked for them, so that a repeated request is one look-up.
        self._kernels: dict[tuple[object, ...], Kernel] = {}
        self._launchers: dict[tuple[object, ...], api.Launcher] = {}

    def __reduce__(self) -> Reduction:
        from .pickling import reduce_bundle

        return reduce_bundle(self)

    def _pickle_as(self, opener: Callable[[], Bundle]) -> None:
        """Have pickles call `opener`, which must itself pickle, in place of opening the file."""
        self._origin.opener = opener

    def __repr__(self) -> str:
        text = f"cubinet.Bundle {self._reader.label}"
        with contextlib.suppress(BundleError):
            text += f": {abbreviate(self._entries, _NAMES_IN_REPR)}"
        return f"<{text}>"

    def _help(self) -> list[str | None]:
        return [f"{self._reader.label} has these entries, with their listed values:\n\n{self._entries.help_text()}"]

    @property
    def entries(self) -> Mapping[str, api.EntryInfo]:
        """The kernels, launchers and extensions by name, each with its kind, its parameters and their listed values."""
        return self._entries

    @functools.cached_property
    def _entries(self) -> Entries:
        from .entries import Entries

        return Entries(self._reader)

    @shielded
    def kernel(self, name: str, /, **params: object) -> Kernel:
        """Return one variant of a kernel, prebuilt or not. Nothing is loaded or compiled until it is used.

        Args:
            name: The entry's name, under `kernels` in the manifest.
            **params: Its template arguments and defines. Each is a str of C++ text, an int, a bool, or a dtype of
                NumPy, CuPy or PyTorch. None leaves a define undefined. One for which the manifest gives a single
                value, and not a list, may be left out.

        Returns:
            The `Kernel`. Requests for the same variant give the same object.

        Raises:
            KernelNotFound: The bundle has no such entry, or it is a launcher.
            ArgumentError: A parameter is unknown, missing, or of another type.
            BundleError: The bundle is damaged.
        """
        if compiling():
            from ..pytorch import look_up

            return look_up(self._token, "kernel", name, params)  # type: ignore[return-value]
        # This often comes before each launch, so `launcher` repeats these lines in place of sharing a function.
        values = params.values()
        request = (name, *params, *values, *map(type, values))  # the types keep True apart from 1
        try:
            return self._kernels[request]
        except (KeyError, TypeError):  # it is new, or a value cannot be hashed
            pass
        kernel = self._find(Kernel, name, params)
        _remember(self._kernels, request, params, kernel)
        return kernel

    @shielded
    def launcher(self, name: str, /, **params: object) -> api.Launcher:
        """Return one variant of a launcher, prebuilt or not. Nothing is loaded or compiled until it is called.

        Args:
            name: The entry's name, under `launchers` in the manifest.
            **params: Its template arguments and defines, as for `Bundle.kernel`.

        Returns:
            The `Launcher`. Requests for the same variant give the same object.

        Raises:
            KernelNotFound: The bundle has no such entry, or it is a kernel.
            ArgumentError: A parameter is unknown, missing, or of another type.
            BundleError: The bundle is damaged.
        """
        if compiling():
            from ..pytorch import look_up

            return look_up(self._token, "launcher", name, params)  # type: ignore[return-value]
        values = params.values()
        request = (name, *params, *values, *map(type, values))
        try:
            return self._launchers[request]
        except (KeyError, TypeError):
            pass
        launcher = self._find(api.Launcher, name, params)
        _remember(self._launchers, request, params, launcher)
        return launcher

    @shielded
    def extension(self, name: str) -> ModuleType:
        """Return the module of a PyTorch extension. It imports PyTorch, but starts no CUDA.

        The kernels of each source are loaded when one of them is first launched in a context.

        Args:
            name: Its import name, under `extensions` in the manifest.

        Returns:
            The module, which is the same each time. It is not added to `sys.modules`.

        Raises:
            KernelNotFound: The bundle has no such extension.
            ImportError: The module cannot run here, as when PyTorch is missing or too old.
            BundleError: The bundle is damaged.
        """
        entry = self._entry(name)
        if entry.extension != entry.name:
            raise self._wrong_kind(entry)
        from .extension import extension_module

        return extension_module(self._reader, self._group, entry.name)

    def _wrong_kind(self, entry: Entry) -> KernelNotFound:
        """Return the error for a request that takes `entry` for what it is not."""
        if entry.extension:
            what = "a source of an extension" if entry.unit else "an extension"
            advice = f"is {what}; get it with bundle.extension('{entry.extension}')"
        else:
            kind = _class_for(entry)._kind
            advice = f"is a {kind}; get it with bundle.{kind}"
        return KernelNotFound(f"'{entry.name}' in {self._reader.label} {advice}")

    def _find(self, wanted: type[_Handle], name: str, params: dict[str, object]) -> _Handle:
        """Return the variant of the entry `name` that `params` stand for. It must be of the `wanted` class."""
        entry = self._entry(name)
        if entry.extension or _class_for(entry) is not wanted:
            raise self._wrong_kind(entry)
        values = entry.bind(params)
        [key] = entry.keys([values])
        listed = self._reader.variant(key)
        placements = listed.placements if listed else None
        handle = self._hand_out(Variant(entry, values, key), placements)
        assert isinstance(handle, wanted)
        return handle

    def _entry(self, name: str) -> Entry:
        """Return the entry `name`, or raise `KernelNotFound` with a suggestion."""
        if isinstance(name, str):
            entry = self._reader.entry(str.__str__(name))  # a subclass, such as an enum, may print as something else
            if entry is not None:
                return entry
        names = [entry.name for entry in self._reader.entries()]
        raise KernelNotFound(f"{self._reader.label} has no entry '{name}'; {suggest(str(name), names)}")

    def _hand_out(self, variant: Variant, placements: list[Placement] | None) -> Kernel | api.Launcher:
        """Return the one kernel or launcher of `variant`, which is new unless it was asked for before."""
        handle = _class_for(variant.entry)(variant, placements, self._group, self._origin.reduce_variant)
        return self._by_key.setdefault(variant.key, handle)

    def by_key(self, key: str) -> Any:
        """Return the variant that has this key. Any edit of its sources changes a key, so this pins them exactly.

        Args:
            key: The 64 hex digits of `Kernel.key` or `Launcher.key`.

        Returns:
            The `Kernel` or the `Launcher`.

        Raises:
            KernelNotFound: The bundle does not list such a variant, and this object has not handed one out.
            BundleError: The bundle is damaged.
        """
        if isinstance(key, str) and len(key) == _KEY_LENGTH and not key.strip(_HEX_DIGITS):
            handle = self._by_key.get(key.lower())
            listed = None if handle else self._reader.variant(key.lower())
            if listed and listed.variant.entry.extension:
                raise self._wrong_kind(listed.variant.entry)
            if listed:
                handle = self._hand_out(listed.variant, listed.placements)
            if handle:
                handle._is_pinned = True
                return handle
        raise KernelNotFound(f"{self._reader.label} has no variant with the key {key!r}; any source edit changes keys")

    def set_global(self, name: str, data: object) -> None:
        """Set a `__constant__` or `__device__` variable in the current context, for every entry that lists it.

        The value reaches the kernels that are loaded now, and those that are loaded later. Writing it synchronises the
        context.

        Args:
            name: The variable's C++ name, as under `globals` in the manifest. Its namespace may be left out where that
                is unambiguous.
            data: Whatever a parameter of the variable's type takes, or its bytes. Host memory is copied.

        Raises:
            ArgumentError: No entry lists such a global, or `data` does not fit it.
            DriverError: There is no driver or no usable context.
        """
        from .set_global import set_global

        in_use = (handle._variant for handle in list(self._by_key.values()))  # a copy, since other threads may add
        set_global(self._reader, self._group.modules, in_use, name, data)

    def preload(self, kernels: Iterable[Kernel | api.Launcher] | None = None) -> None:
        """Load kernels and launchers in the current context, so that their first use does not have to.

        Those that are not prebuilt are compiled in parallel.

        Args:
            kernels: What to load. By default it is every listed variant that exists on this GPU.

        Raises:
            ArgumentError: `kernels` has something that is no kernel or launcher.
            DriverError: There is no driver or no usable context.
            Error: Some could not be loaded, though the others were. The one error gives every cause, and is of their
                class, such as `CompileError`, if they share it.
        """
        from ..drivers import cuda
        from .preload import Preloader

        handles = [] if kernels is None else _as_handles(kernels)
        with cuda.ensure_context() as context:
            gpu = cuda.capability(cuda.current_device())
            if kernels is None:
                for variant, placements in self._reader.variants():
                    if not variant.entry.extension and not variant.entry.why_unavailable(gpu):
                        handles.append(self._hand_out(variant, placements))
            Preloader(handles, context, gpu, cuda.driver_version()).run()


def _class_for(entry: Entry) -> type[Kernel | api.Launcher]:
    """Return the class of the variants of `entry`. Only here does a look-up tell kernels from launchers."""
    return api.Launcher if entry.launcher else Kernel


def _remember(
    known: dict[tuple[object, ...], _Handle], request: tuple[object, ...], params: dict[str, object], handle: _Handle
) -> None:
    """Keep `handle` as the answer to `request`, unless one of its `params` could change and still be the same key."""
    if all(isinstance(value, str | int | None) or dtype_name(value) for value in params.values()):
        with contextlib.suppress(TypeError):  # a subclass may refuse to be hashed
            known[request] = handle


def _as_handles(kernels: Iterable[Kernel | api.Launcher]) -> list[Kernel | api.Launcher]:
    """Return the argument of `preload` as a checked list. It may also be a single kernel or launcher."""
    handles = list(kernels) if isinstance(kernels, Iterable) else [kernels]
    if not all(isinstance(handle, VariantHandle) for handle in handles):
        raise ArgumentError("preload takes kernels and launchers, as a bundle returns them")
    return handles
