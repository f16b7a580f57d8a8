"""`Bundle.preload`: loads many kernels at once, so that their misses share the stores' answers and the compiles."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import TYPE_CHECKING

from ..base import Error, count
from ..model import Image
from .kernel import Kernel
from .launcher import Launcher

if TYPE_CHECKING:
    from .stored import StoreSearch


class Preloader:
    """Loads kernels and launchers in `context`, which is current and is on a GPU of the capability `gpu`."""

    def __init__(self, handles: Iterable[Kernel | Launcher], context: int, gpu: int, driver_version: int) -> None:
        self._context = context
        self._lookups = {
            handle: handle._look_up(gpu, driver_version) for handle in handles if context not in handle._loader.loaded
        }
        self._failures: dict[Kernel | Launcher, Error] = {}

    def run(self) -> None:
        """Load all that can be loaded, and then raise one error for all that cannot."""
        missing = []
        for handle, lookup in self._lookups.items():
            if not self._settle(handle, lookup.prebuilt(lambda: self._stores)):
                missing.append(handle)
        if missing:
            self._compile_and_load(missing)
        if self._failures:
            raise self._combined_error()

    @functools.cached_property
    def _stores(self) -> StoreSearch:
        """One search of the stores for all the look-ups. It is not made, or even imported, unless one misses."""
        from .stored import StoreSearch

        misses = [lookup for lookup in self._lookups.values() if lookup.will_miss()]
        return StoreSearch([(lookup.variant.entry, lookup.group.misses.mode) for lookup in misses])

    def _compile_and_load(self, missing: list[Kernel | Launcher]) -> None:
        """Compile these in parallel, and load each that has an image then."""
        from .misses import compile_misses

        outcomes = compile_misses([self._lookups[handle].as_miss() for handle in missing])
        for handle, outcome in zip(missing, outcomes, strict=True):
            if isinstance(outcome, Error):
                self._failures[handle] = outcome
            elif not self._settle(handle, [outcome]):
                self._failures[handle] = handle._loader.all_refused_error(self._lookups[handle].reasons)

    def _settle(self, handle: Kernel | Launcher, images: Iterable[Image]) -> bool:
        """Try to load one of `images`. Return True if it was loaded or has failed for good, and False if none did."""
        try:
            loaded = handle._loader.load_first(self._context, images, self._lookups[handle].reject)
        except Error as error:
            self._failures[handle] = error
            return True
        return loaded is not None

    def _combined_error(self) -> Error:
        """Return one error that gives every cause once, and is of their type if they share it."""
        names_by_cause: dict[str, list[str]] = {}
        for handle, error in self._failures.items():
            names_by_cause.setdefault(str(error), []).append(str(handle._variant))
        sections = [f"cannot preload {count(len(self._failures), 'kernel')}"]
        sections += [f"{', '.join(names)}:\n{cause}" for cause, names in names_by_cause.items()]
        error_types = {type(error) for error in self._failures.values()}
        error_type = error_types.pop() if len(error_types) == 1 else Error
        return error_type("\n\n".join(sections))
