"""CuPy's arrays. A stream that is passed as `stream=` follows the general rules in `streams`."""

from __future__ import annotations

from typing import Any

from ...model import is_instance
from ..array_checks import check_device
from ..converter import ParamConverter, Streams
from ..pointers import read_array_interface
from .current_streams import CUPY_STREAM, DEFAULT_STREAM


def is_array(value: object) -> bool:
    """Tell whether `value` is a CuPy array."""
    return is_instance(value, "cupy", "ndarray")


def read_array(converter: ParamConverter, array: Any, streams: Streams) -> int:
    """Check an array, and return its address."""
    check_device(array.device.id, converter.device, "cupy.cuda.Device")
    streams.append(CUPY_STREAM)
    address = read_array_interface(converter, array, streams)
    # The interface names the current stream too, unless the user has told CuPy to hide it.
    if streams[-1] is DEFAULT_STREAM:
        streams.pop()
    return address
