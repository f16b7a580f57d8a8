"""`cubinet.strided` and `cubinet.tensor_map`, which prepare arrays for a launch."""

from __future__ import annotations

from collections.abc import Sequence

from ..model import Strided, TensorMap
from ..pytorch import compiling, shielded


def strided(array: object) -> Strided:
    """Mark a device array as one that need not be contiguous.

    The kernel gets the address of its first element, so pass it the strides too. The call still checks the array's
    element type, device and alignment.

    Args:
        array: Anything that a pointer parameter takes.

    Returns:
        A wrapper to pass in place of `array`. Nothing is checked or raised until then.
    """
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
    """Encode a tiled `CUtensorMap` of a device array.

    Args:
        array: A device array with 1 to 5 axes, whose last axis is contiguous. Its address and its other strides must
            be multiples of 16 bytes.
        box: The elements of one tile along each axis, in the array's own order of axes. Each is 1 to 256.
        swizzle: The bytes that the swizzle in shared memory spans: 32, 64 or 128. None is for no swizzle.
        steps: How far apart the elements of a tile are along each axis, from 1 to 8. By default all are 1.
        l2_promotion: The bytes that the L2 cache fetches at a time: 64, 128 or 256. None is for no promotion.
        nan_fill: Whether elements outside the array read as NaN, and not as zero.
        tf32: Whether float32 elements are rounded to tf32 as they are loaded.
        read_only: Says that no kernel stores through the map. Otherwise PyTorch takes a tensor for written.

    Returns:
        The map, to pass for a `CUtensorMap` parameter. It keeps `array` alive, and `bytes` gives its encoding.

    Raises:
        ArgumentError: The array or an option breaks one of the hardware's rules, which the message names.
        DriverError: There is no driver, or the GPU is older than compute capability 9.0.
    """
    if isinstance(array, Strided):
        array = array.array
    options: dict[str, object] = {
        "box": box,
        "swizzle": swizzle,
        "steps": steps,
        "l2_promotion": l2_promotion,
        "nan_fill": nan_fill,
        "tf32": tf32,
        "read_only": read_only,
    }
    if compiling():
        from ..pytorch import DeferredTensorMap

        return DeferredTensorMap(array, options)
    from ..arguments import encode_tensor_map

    address, encoded = encode_tensor_map(array, box, swizzle, steps, l2_promotion, nan_fill, tf32)
    return TensorMap(array, address, encoded, options)
