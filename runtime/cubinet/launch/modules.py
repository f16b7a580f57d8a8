"""The CUDA modules that one bundle has loaded, and the values of its globals, for each context."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Protocol, TypeVar

from ..base import Error, debug
from ..drivers import AnyDriver, cuda
from ..model import Image
from .variables import GlobalValue


class ModuleUser(Protocol):
    """A kernel or a launcher, with the module that it was loaded in."""

    label: str
    image: Image
    driver: AnyDriver
    module: object


_User = TypeVar("_User", bound=ModuleUser)


class Modules:
    """The modules of one bundle. Its kernels share the module of an image, but for those that have globals.

    Loading takes no lock: threads that race each load a module, one is kept, and the losers unload theirs.
    """

    def __init__(self) -> None:
        self._shared: dict[tuple[int, str, str], object] = {}  # by context, driver's name and image's digest
        self._users_with_globals: dict[int, list[ModuleUser]] = {}  # by context
        self._global_values: dict[int, dict[str, GlobalValue]] = {}  # by context, then name
        self._globals_lock = threading.Lock()  # guards those two

    def load(
        self,
        label: str,
        image: Image,
        driver: AnyDriver,
        context: int,
        bind: Callable[[Image, AnyDriver, object], _User],
        publish: Callable[[int, _User], _User],
    ) -> _User:
        """Return the kernel or launcher of `image` in `context`, loading a module unless one can be shared.

        `bind` makes it from a module. Under lazy loading, the image is known to be good only once that has succeeded.
        `publish` is the `setdefault` of the caller's table by context, so it returns another thread's if that won.
        """
        key = (context, driver.name, image._digest)
        if not image._globals and key in self._shared:
            return publish(context, bind(image, driver, self._shared[key]))

        with debug.phase(f"load {label}"):
            module = driver.load(image)
        is_kept = False
        try:
            user = bind(image, driver, module)
            if image._globals:
                winner = self._publish_with_globals(context, user, publish)
                is_kept = winner is user
                return winner
            shared_module = self._shared.setdefault(key, module)
            is_kept = shared_module is module
            if not is_kept:
                user = bind(image, driver, shared_module)
            return publish(context, user)
        finally:
            if is_kept:
                driver.keep(module)
            else:
                _unload(label, driver, module)

    def _publish_with_globals(self, context: int, user: _User, publish: Callable[[int, _User], _User]) -> _User:
        """Write the globals that were set so far, and then publish `user`. The lock lets no new value slip between."""
        with self._globals_lock:
            for name, value in self._global_values.get(context, {}).items():
                if name in user.image._globals:
                    cuda.write(*_address_and_bytes(user, name, value))
            winner = publish(context, user)
            if winner is user:
                self._users_with_globals.setdefault(context, []).append(user)
            return winner

    def set_global(self, context: int, name: str, value: GlobalValue, check_unloaded: Callable[[], None]) -> None:
        """Write `value` to the loaded modules that have the global, and keep it for those that are loaded later.

        If none is loaded, nothing here can tell whether the value fits, so `check_unloaded` is called to do that.
        """
        with self._globals_lock:
            users = [user for user in self._users_with_globals.get(context, []) if name in user.image._globals]
            if not users:
                check_unloaded()
            # All are encoded first, so that a value which one of them refuses changes none.
            writes = [_address_and_bytes(user, name, value) for user in users]
            for address, data in writes:
                cuda.write(address, data)
            self._global_values.setdefault(context, {})[name] = value


def _address_and_bytes(user: ModuleUser, name: str, value: GlobalValue) -> tuple[int, bytes]:
    """Return where the module of `user` has the global `name`, and `value` as its type there wants it."""
    address, size = user.driver.global_address(user.module, user.image._globals[name])
    return address, value.encode(user.image._variables.get(name), size, user.label)


def _unload(label: str, driver: AnyDriver, module: object) -> None:
    """Unload a module that nobody uses. A failure is only logged, so that it hides neither a result nor an error."""
    try:
        driver.unload(module)
    except Error as error:
        debug.log("ld", "cannot unload a module of %s: %s", label, error)
