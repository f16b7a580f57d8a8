"""What `cubinet.tensor_map` returns inside `torch.compile`."""

from __future__ import annotations

from typing import Any, cast

from ..arguments import encode_tensor_map
from ..model import TensorMap


class DeferredTensorMap(TensorMap):
    """A tensor map that is encoded when it is used, since a traced tensor has no address."""

    def __init__(self, array: object, options: dict[str, object]) -> None:
        self.array = array
        self.address = None
        self.options = options

    @property
    def encoded(self) -> bytes:  # type: ignore[override]
        """The encoding, for where the array is at this moment."""
        options = cast("dict[str, Any]", dict(self.options))
        del options["read_only"]  # it only informs the compiler
        _, encoded = encode_tensor_map(self.array, **options)
        return encoded
