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
    """A `CUtensorMap`, which keeps its array alive. `bytes` gives its encoding.

    It keeps the `options` that it was made with, since a compiled graph may move the array and encode it again.
    `address` is the one that is encoded.
    """

    __slots__ = ("address", "array", "encoded", "options")

    def __init__(self, array: object, address: int | None, encoded: bytes, options: dict[str, object]) -> None:
        self.array = array
        self.address = address
        self.encoded = encoded
        self.options = options

    def __bytes__(self) -> bytes:
        return self.encoded

    def __repr__(self) -> str:
        return f"cubinet.tensor_map(<{type(self.array).__name__}>)"
