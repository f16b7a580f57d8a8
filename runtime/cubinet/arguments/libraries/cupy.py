"""CuPy's arrays and its current stream. A stream that is passed as `stream=` follows the general rules in `streams`."""

from __future__ import annotations

import sys
from typing import Any

from ...model import is_instance
from ..array_checks import check_device
from ..converter import CurrentStream, ParamConverter, Streams
from ..pointers import read_array_interface


def is_array(value: object) -> bool:
    """Tell whether `value` is a CuPy array."""
    return is_instance(value, "cupy", "ndarray")


def read_array(converter: ParamConverter, array: Any, streams: Streams) -> int:
    """Check an array, and return its address."""
    check_device(array.device.id, converter.device, "cupy.cuda.Device")
    # The interface names the current stream too, unless the user has told CuPy to hide it.
    streams.append(_CUPY_STREAM)
    return read_array_interface(converter, array, streams)


def _current_stream(device: int) -> int:
    """Return the handle of CuPy's current stream."""
    handle: int = sys.modules["cupy"].cuda.get_current_stream().ptr
    return handle


_CUPY_STREAM = CurrentStream(_current_stream)
