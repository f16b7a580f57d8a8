"""The modules that one bundle has loaded, and its globals' values, for each context."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Protocol, TypeVar

from ..base import Error, debug
from ..drivers import AnyDriver, cuda
from ..model import Image
from .variables import GlobalValue


class InModule(Protocol):
    """A loaded kernel or launcher."""

    label: str
    image: Image
    driver: AnyDriver
    module: object


_Loaded = TypeVar("_Loaded", bound=InModule)


class Modules:
    """Loading takes no lock: threads that race each load, one result is kept, and the losers unload."""

    def __init__(self) -> None:
        self._shared: dict[tuple[int, str, str], object] = {}
        self._with_globals: dict[int, list[InModule]] = {}
        self._values: dict[int, dict[str, GlobalValue]] = {}
        self._globals_lock = threading.Lock()

    def load(
        self,
        label: str,
        image: Image,
        driver: AnyDriver,
        context: int,
        into: dict[int, _Loaded],
        make: Callable[[Image, AnyDriver, object], _Loaded],
    ) -> _Loaded:
        """Loads a module, and publishes `into` a table what `make` makes of it. One with globals is not shared."""
        key = context, driver.name, image._digest
        module = None if image._globals else self._shared.get(key)
        if module is not None:
            return into.setdefault(context, make(image, driver, module))
        with debug.phase(f"load {label}"):
            module = driver.load(image)
        kept = False
        try:
            loaded = make(image, driver, module)  # under lazy loading, only now is the image known good
            if not image._globals:
                kept = self._shared.setdefault(key, module) is module
                return into.setdefault(context, loaded if kept else make(image, driver, self._shared[key]))
            with self._globals_lock:
                if context not in into:
                    for name, value in self._values.get(context, {}).items():
                        if name in image._globals:
                            cuda.write(*_encoded(loaded, name, value))
                    self._with_globals.setdefault(context, []).append(loaded)
                    into[context], kept = loaded, True
            return into[context]
        finally:
            if kept:
                driver.keep(module)
            else:
                try:
                    driver.unload(module)
                except Error as error:
                    debug.log("ld", "cannot unload a module of %s: %s", label, error)

    def set_global(self, context: int, name: str, value: GlobalValue, check_unloaded: Callable[[], None]) -> None:
        """Writes to the modules that are loaded, and keeps `value` for those that are not."""
        with self._globals_lock:
            users = [one for one in self._with_globals.get(context, []) if name in one.image._globals]
            if not users:
                check_unloaded()
            for address, data in [_encoded(one, name, value) for one in users]:
                cuda.write(address, data)
            self._values.setdefault(context, {})[name] = value


def _encoded(loaded: InModule, name: str, value: GlobalValue) -> tuple[int, bytes]:
    address, size = loaded.driver.global_address(loaded.module, loaded.image._globals[name])
    return address, value.encode(loaded.image._variables.get(name), size, loaded.label)
