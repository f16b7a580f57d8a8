"""What the stand-in reports: launches, the order of work on streams, and the contents of tensor maps."""

from __future__ import annotations

import struct
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Launch:
    """A launch that the driver accepted. A captured one appears each time that its graph is launched."""

    symbol: str
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    shared: int
    stream: int
    args: list[bytes]
    cooperative: bool
    context: int  # as cuCtxGetId reports it
    device: int
    module: int  # unique within the process
    arch: str
    cluster: tuple[int, int, int] | None = None  # as passed to the launch, not as the kernel declares it
    pdl: bool = False  # programmatic stream serialization was allowed


def parse_launch(fields: dict) -> Launch:
    """Return the launch that the library reported as a JSON object, in which the arguments are hexadecimal."""
    converted = dict(fields)
    for name, value in fields.items():
        if isinstance(value, list):
            converted[name] = tuple(value)
    converted["args"] = [bytes.fromhex(arg) for arg in fields["args"]]
    return Launch(**converted)


@dataclass(frozen=True)
class Operation:
    """Work that was queued, or a wait by the host.

    Work is a "launch", "copy", "memset", "prefetch", "callback", "record" or "wait". The host waits with a "stream_",
    "event_" or "context_synchronize".
    """

    kind: str
    stream: int | None  # as it was passed: 0 for calls that take none, and None when waiting for an event or a context
    symbol: str | None = None  # of a launch
    address: int | None = None  # that a copy or a memset writes to
    size: int | None = None  # in bytes, likewise
    event: int | None = None
    recorded_on: int | None = None  # the stream of the event that is waited for, unless it was never recorded
    device: int | None = field(default=None, compare=False)  # of a context that is waited for


@dataclass(frozen=True)
class TensorMap:
    """The arguments of cuTensorMapEncodeTiled, innermost dimension first. Enumerations have cuda.h's numbers."""

    data_type: int
    address: int
    dims: tuple[int, ...]
    strides: tuple[int, ...]  # in bytes, of all dimensions but the first
    box: tuple[int, ...]
    element_strides: tuple[int, ...]
    interleave: int
    swizzle: int
    l2_promotion: int
    oob_fill: int


def tensor_map(data: bytes) -> TensorMap:
    """Decode the 128 bytes of a CUtensorMap. Their layout is the stand-in's own: see tensor_map.c."""
    if len(data) != 128 or data[:8] != b"TILEDMAP":
        raise ValueError("these bytes do not come from the stand-in's cuTensorMapEncodeTiled")
    address, data_type, rank, interleave, swizzle, l2_promotion, oob_fill = struct.unpack_from("<Q6B", data, offset=8)
    return TensorMap(
        data_type=data_type,
        address=address,
        dims=struct.unpack_from(f"<{rank}Q", data, offset=24),
        strides=struct.unpack_from(f"<{rank - 1}Q", data, offset=64),
        box=struct.unpack_from(f"<{rank}H", data, offset=96),
        element_strides=struct.unpack_from(f"<{rank}H", data, offset=106),
        interleave=interleave,
        swizzle=swizzle,
        l2_promotion=l2_promotion,
        oob_fill=oob_fill,
    )
