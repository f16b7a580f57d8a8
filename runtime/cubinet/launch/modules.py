"""What one bundle has loaded: its CUDA modules and the values of its globals in each context, and its host code."""

from __future__ import annotations

import functools
import itertools
import os
import threading
import weakref
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from ..base import DriverError, Error, debug, digest
from ..drivers import AnyDriver, HostCode, LibCuda, cuda, load_host_code
from ..model import FIXED, Image, Param, Scope, Variant
from .copies import PROCESS, Copies
from .extension import call_back
from .variables import GlobalValue

_User = TypeVar("_User")
_numbers = itertools.count()
_instances: weakref.WeakSet[Modules] = weakref.WeakSet()


class _Global(NamedTuple):
    """A listed variable in a module that is loaded."""

    address: int
    size: int
    type: Param | None
    label: str  # of a variant that uses it, for errors

    def encode(self, value: GlobalValue) -> bytes:
        """Return `value` as its type here wants it."""
        return value.encode(self.type, self.size, self.label)


class _Library:
    """One copy of some host code, and the modules that have its kernels."""

    def __init__(self) -> None:
        self.modules: dict[tuple[int, str], int] = {}  # by context and unit
        # For each of its launchers, by key: what gives a unit's module in a context that no call has started in.
        self.loaders: dict[str, Callable[[str], int]] = {}

    def current_module(self, unit: str) -> int:
        """Return the module of `unit` in whichever context the C++ has made current."""
        context = cuda.context_id()
        failure: Error = DriverError("the launcher has no kernels for this context")
        # Any of them may be the one that runs, and each sees to its own globals. Not every one exists on every GPU.
        for load in list(self.loaders.values()):
            try:
                self.modules.setdefault((context, unit), load(unit))
            except Error as error:
                failure = error
        if (context, unit) not in self.modules:
            raise failure
        return self.modules[context, unit]


class Modules:
    """The modules and the host code of one bundle. The variants of an image share them, if they have the same scope.

    Nothing is ever unloaded, since a captured graph or an address can outlive the bundle. So a bundle that is opened
    again gets the same `Modules`.

    Loading takes no lock: threads that race each load a module, one is kept, and the losers unload theirs.
    """

    def __init__(self) -> None:
        self._number = next(_numbers)
        self._modules: dict[tuple[int, str, Scope, str], object] = {}  # by context, driver, scope and image's digest
        self._unit_modules: dict[tuple[int, Scope, str, str], int] = {}  # by context, scope, image's digest and unit
        self._lock = threading.Lock()  # guards the rest
        self._libraries: dict[tuple[Scope, str], _Library] = {}
        self._copies = Copies()
        self._drivers_with_state: dict[tuple[int, Scope, str], str] = {}  # by context, scope and image's digest
        self._globals: dict[tuple[int, str], dict[int, _Global]] = {}  # by context and name, then by address
        self._global_values: dict[tuple[int, str], GlobalValue] = {}  # by context and name
        _instances.add(self)

    def driver_with_state(self, variant: Variant, image: Image, context: int) -> str | None:
        """Return the name of the driver whose module has the variables of `image` in `context`, if any is in use."""
        return self._drivers_with_state.get((context, variant.scope, image._digest))

    def load(
        self, variant: Variant, image: Image, driver: AnyDriver, context: int, bind: Callable[[object], _User]
    ) -> _User:
        """Do as `bind_module`, and make the module's variables those that `variant` uses in `context`."""
        user = self.bind_module(variant, image, driver, context, bind)
        if image._state or image._globals:
            module = self._modules[context, driver.name, variant.scope, image._digest]
            with self._lock:
                self._copies.claim(variant, image, context, f"{driver.name} {image._digest}")
                if has_state(image):
                    self._drivers_with_state.setdefault((context, variant.scope, image._digest), driver.name)
                self._add_globals(variant, image, driver, context, module)
        return user

    def bind_module(
        self, variant: Variant, image: Image, driver: AnyDriver, context: int, bind: Callable[[object], _User]
    ) -> _User:
        """Return what `bind` makes of the module of `image` in `context`, which is loaded unless it is there.

        Under lazy loading, the image is known to be good only once `bind` has succeeded. Raises `Refused`.
        """
        key = (context, driver.name, variant.scope, image._digest)
        if key in self._modules:
            return bind(self._modules[key])
        with debug.phase(f"load {variant}"):
            module = driver.load(image)
        try:
            user = bind(module)
            winner = self._modules.setdefault(key, module)
            return user if winner is module else bind(winner)
        finally:
            if self._modules.get(key) is module:
                driver.keep(module)
            else:
                _unload(variant, driver, module)

    def unit_module(self, variant: Variant, image: Image, context: int, unit: str) -> int:
        """Return the module of a linked file that has its own, which is loaded unless it is there. Raises `Refused`."""
        key = (context, variant.scope, image._digest, unit)
        if key not in self._unit_modules:
            driver = LibCuda()
            with debug.phase(f"load unit {unit} of {variant}"):
                module = driver.load_unit(image, unit)
            if self._unit_modules.setdefault(key, module) != module:
                _unload(variant, driver, module)
        return self._unit_modules[key]

    def _add_globals(self, variant: Variant, image: Image, driver: AnyDriver, context: int, module: object) -> None:
        """Note where a module has the globals of `image`. Those that no other kernel has reached get their values."""
        for name, symbol in image._globals.items():
            address, size = driver.global_address(module, symbol)
            copies = self._globals.setdefault((context, name), {})
            if address not in copies:
                variable = _Global(address, size, image._variables.get(name), str(variant))
                value = self._global_values.get((context, name))
                if value:
                    cuda.write(address, variable.encode(value))
                copies[address] = variable

    def expose_globals(self, variant: Variant, image: Image, driver: AnyDriver, context: int) -> None:
        """Note that the application gets the address of a global of `image`. Raise `Refused` if it has copies."""
        with self._lock:
            self._copies.claim(variant, image, context, f"{driver.name} {image._digest}", exposes=True)

    def set_global(self, context: int, name: str, value: GlobalValue, check_unloaded: Callable[[], None]) -> None:
        """Write `value` to the loaded modules that have the global, and keep it for those that are loaded later.

        If none is loaded, nothing here can tell whether the value fits, so `check_unloaded` is called to do that.
        """
        with self._lock:
            copies = self._globals.get((context, name), {}).values()
            if not copies:
                check_unloaded()
            # All are encoded first, so that a value which one of them refuses changes none.
            writes = [(variable.address, variable.encode(value)) for variable in copies]
            for address, data in writes:
                cuda.write(address, data)
            self._global_values[context, name] = value

    def host_code(self, variant: Variant, image: Image, load_module: Callable[[str], int]) -> HostCode:
        """Return the host code of `image`, which is one for all its targets. Raises `Refused`.

        `load_module` gives the module of a unit, in the current context.
        """
        scope = variant.scope
        name = digest(image._host)
        if image._state is None:  # in an older format, host code belongs to one target
            name += image._digest
        with self._lock:
            library = self._libraries.setdefault((scope, name), _Library())
            find_module = functools.partial(call_back, library.current_module)
            code = load_host_code(image._host, find_module, f"{self._number} {name} {scope}")
            self._copies.claim(variant, image, PROCESS, name)
            library.loaders[variant.key] = load_module
        return code


def _after_fork() -> None:
    """Replace the locks, which a thread that the child lacks may have held. Host code can still be loaded there."""
    for modules in _instances:
        modules._lock = threading.Lock()


os.register_at_fork(after_in_child=_after_fork)


def has_state(image: Image) -> bool:
    """Return whether the function of `image` uses a variable that can change, so that it needs the one module."""
    return bool(image._globals) or any(use != FIXED for use in (image._state or {}).values())


def _unload(variant: Variant, driver: AnyDriver, module: object) -> None:
    """Unload a module that nobody uses. A failure is only logged, so that it hides neither a result nor an error."""
    try:
        driver.unload(module)
    except Error as error:
        debug.log("ld", "cannot unload a module of %s: %s", variant, error)
