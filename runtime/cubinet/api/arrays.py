"""`cubinet.strided` and `cubinet.tensor_map`, which prepare arrays for a launch."""

from __future__ import annotations

from collections.abc import Sequence

from ..model import Strided, TensorMap
from ..pytorch import compiling, shielded


def strided(array: object) -> Strided:
    """Marks `array` as one that need not be contiguous. The kernel gets the address of its first element."""
    return Strided(array)


@shielded
def tensor_map(
    array: object,
    box: Sequence[int] | int,
    *,
    swizzle: int | None = None,
    steps: Sequence[int] | int | None = None,
    l2_promotion: int | None = None,
    nan_fill: bool = False,
    tf32: bool = False,
    read_only: bool = False,
) -> TensorMap:
    """A tiled `CUtensorMap` of `array`, to pass by value.

    `box` and `steps` are in elements, in the array's own order of axes. `swizzle` and `l2_promotion` are in bytes.
    Elements outside the array read as zero, or with `nan_fill` as NaN. `tf32` has float32 rounded as it is loaded.
    `read_only` tells `torch.compile` that no kernel stores through the map.
    """
    array = array.array if isinstance(array, Strided) else array
    options: dict[str, object] = {"box": box, "swizzle": swizzle, "steps": steps, "l2_promotion": l2_promotion}
    options.update(nan_fill=nan_fill, tf32=tf32, read_only=read_only)
    if compiling():
        from ..pytorch import DeferredTensorMap

        return DeferredTensorMap(array, options)
    from ..arguments import encode_tensor_map

    return TensorMap(array, *encode_tensor_map(array, box, swizzle, steps, l2_promotion, nan_fill, tf32), options)
