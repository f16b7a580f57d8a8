"""Helpers for PyTorch's current GPU, its streams and its caching allocator."""

from __future__ import annotations

from collections.abc import Callable

import torch

from ..callees import reads_only

_CUDA = 1  # the number of the device's type


def _lacks_cuda(*arguments: object) -> int:
    """Stand for a function that a CPU build of PyTorch lacks."""
    raise RuntimeError(f"the extension uses CUDA, but PyTorch {torch.__version__} was built without it")


def _native(name: str) -> Callable[..., int]:
    """Return one of PyTorch's own functions. Those that nearly every launch needs are called with no Python between."""
    function: Callable[..., int] = getattr(torch._C, f"_cuda_{name}", _lacks_cuda)
    return reads_only(function)


current_device = _native("getDevice")
set_device = _native("setDevice")
exchange_device = _native("exchangeDevice")
restore_device = _native("maybeExchangeDevice")
current_stream_handle = _native("getCurrentRawStream")
allocate = _native("cudaCachingAllocator_raw_alloc")
free = _native("cudaCachingAllocator_raw_delete")


@reads_only
def device_count() -> int:
    """Return the number of GPUs."""
    count: int = torch.cuda.device_count()
    return count


@reads_only
def current_stream_id(device: int) -> int:
    """Return PyTorch's number for a GPU's current stream."""
    stream_id: int = torch._C._cuda_getCurrentStream(device)[0]
    return stream_id


@reads_only
def stream_handle(stream_id: int, device: int) -> int:
    """Return the `cudaStream_t` of one of PyTorch's streams."""
    handle: int = torch.cuda.Stream(stream_id=stream_id, device_index=device, device_type=_CUDA).cuda_stream
    return handle


@reads_only
def stream_object(stream_id: int, device_index: int, device_type: int) -> torch.Stream:
    """Return the stream that has these numbers."""
    return torch.Stream(stream_id=stream_id, device_index=device_index, device_type=device_type)


@reads_only
def pool_stream(device: int, priority: int) -> torch.cuda.Stream:
    """Return the next stream from PyTorch's pool."""
    return torch.cuda.Stream(device, priority)


@reads_only
def set_stream(stream_id: int, device: int) -> None:
    """Make a stream its GPU's current one. Python's function also changes the current GPU, and C++'s does not."""
    before = current_device()
    torch._C._cuda_setStream(stream_id=stream_id, device_index=device, device_type=_CUDA)
    if before != device:
        restore_device(before)


@reads_only
def new_storage(size: int) -> torch.UntypedStorage:
    """Return memory on the current GPU."""
    return torch.UntypedStorage(size, device=torch.device("cuda", current_device()))


@reads_only
def new_pinned_storage(size: int) -> torch.UntypedStorage:
    """Return page-locked memory on the host."""
    return torch.empty(size, dtype=torch.uint8, device="cpu", pin_memory=True).untyped_storage()


@reads_only
def record_stream(storage: torch.UntypedStorage, stream: torch.Stream) -> None:
    """Tell the allocator that a storage is in use on a stream."""
    if storage.device.type == "cuda":
        torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage).record_stream(stream)
