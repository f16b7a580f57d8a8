"""A version that compares as `torch.__version__` does."""

from __future__ import annotations

from packaging.version import InvalidVersion, Version


class TorchVersion(str):
    """Text that compares as a version, with other text, a tuple of numbers or a `Version`."""

    __slots__ = ()
    __hash__ = str.__hash__

    def _order(self, other: object) -> int:
        """Return -1, 0 or 1, as this version is before, the same as or after `other`."""
        text = ".".join(map(str, other)) if isinstance(other, tuple | list) else str(other)
        try:
            return (Version(str(self)) > Version(text)) - (Version(str(self)) < Version(text))
        except InvalidVersion:
            return (str(self) > text) - (str(self) < text)

    def __eq__(self, other: object) -> bool:
        return self._order(other) == 0

    def __ne__(self, other: object) -> bool:
        return self._order(other) != 0

    def __lt__(self, other: object) -> bool:
        return self._order(other) < 0

    def __le__(self, other: object) -> bool:
        return self._order(other) <= 0

    def __gt__(self, other: object) -> bool:
        return self._order(other) > 0

    def __ge__(self, other: object) -> bool:
        return self._order(other) >= 0
