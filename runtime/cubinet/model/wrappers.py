"""What `cubinet.strided` and `cubinet.tensor_map` return: an array, marked for a launch to treat specially."""

from __future__ import annotations


class Strided:
    """An array that need not be contiguous."""

    __slots__ = ("array",)

    def __init__(self, array: object) -> None:
        self.array = array

    def __repr__(self) -> str:
        return f"cubinet.strided(<{type(self.array).__name__}>)"


class TensorMap:
    """A `CUtensorMap`, which keeps its array alive. `bytes` gives its encoding."""

    __slots__ = ("array", "encoded")

    def __init__(self, array: object, encoded: bytes) -> None:
        self.array, self.encoded = array, encoded

    def __bytes__(self) -> bytes:
        return self.encoded

    def __repr__(self) -> str:
        return f"cubinet.tensor_map(<{type(self.array).__name__}>)"
