"""The streams on which libraries put their work, for arrays that name none and for calls that have no array."""

from __future__ import annotations

import ctypes
import sys
from ctypes import byref, c_void_p

from ...drivers import cuda
from ..converter import CurrentStream


def _pytorch_stream(device: int) -> int:
    """Return the handle of PyTorch's current stream on `device`."""
    torch = sys.modules["torch"]
    try:
        handle: int = torch._C._cuda_getCurrentRawStream(device)
    except AttributeError:  # the public way is twenty times slower
        handle = torch.cuda.current_stream(device).cuda_stream
    return handle


def _cupy_stream(device: int) -> int:
    """Return the handle of CuPy's current stream."""
    handle: int = sys.modules["cupy"].cuda.get_current_stream().ptr
    return handle


# What a tensor and a CuPy array add to a call's streams.
TORCH_STREAM = CurrentStream(_pytorch_stream)
CUPY_STREAM = CurrentStream(_cupy_stream)

# What an array adds if it names no stream and its library has no current one, as with PyCUDA's and most of Numba's.
# Such a library works on the default stream. That does not decide the call's stream, but the two are kept in order.
DEFAULT_STREAM = object()


def streams_made_current(device: int) -> list[int]:
    """Return the streams that this thread has made current in PyTorch and in CuPy, but for the default stream.

    Only those that the current context can launch on count. `launch/c/streams.h` asks the libraries in the same way.
    """
    handles = []
    torch = sys.modules.get("torch")
    if torch is not None:
        try:
            if torch.cuda.is_initialized():  # to ask for its stream must not be what starts CUDA in PyTorch
                handles.append(_pytorch_stream(device))
        except AttributeError:  # it is still being imported
            pass
    if "cupy" in sys.modules:
        try:  # noqa: SIM105
            handles.append(_cupy_stream(device))
        except (AttributeError, RuntimeError):  # it is still being imported, or its runtime cannot use this driver
            pass
    if not any(handles):
        return []
    return [handle for handle in handles if handle > cuda.LEGACY_STREAM and _suits_context(handle, device)]


def _suits_context(stream: int, device: int) -> bool:
    """Tell whether the current context can launch on a library's stream. One that PyCUDA made for itself cannot."""
    current = cuda.context_handle()
    owner = c_void_p()
    cuda.call("cuStreamGetCtx", c_void_p(stream), byref(owner))
    # The stream of a green context has another owner, but takes the work of the primary context.
    return owner.value == current or _primary_context(device) == current


def _primary_context(device: int) -> int | None:
    """Return the handle of a GPU's primary context, or None if that has not been started."""
    active = ctypes.c_int()
    cuda.call("cuDevicePrimaryCtxGetState", device, byref(ctypes.c_uint()), byref(active))
    if not active:
        return None
    primary = c_void_p()
    cuda.call("cuDevicePrimaryCtxRetain", byref(primary), device)
    cuda.call("cuDevicePrimaryCtxRelease_v2", device)
    return primary.value
