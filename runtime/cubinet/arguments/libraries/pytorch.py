"""PyTorch's tensors, their versions, and its streams."""

from __future__ import annotations

import sys
from typing import Any

from ...model import dtype_name, is_instance
from ..array_checks import USE_STRIDED, ArrayLayout, check_device, check_element, misaligned
from ..converter import ParamConverter, Streams
from ..dlpack import BorrowedArray
from ..errors import BadArgument
from .afterwards import Afterwards
from .current_streams import TORCH_STREAM

_LARGEST_STORAGE = 1 << 44  # 16 TiB, which none ever had. Most addresses are higher
_NOT_CONTIGUOUS = "the tensor is not dense and contiguous"
_NO_STORAGE = (
    "the tensor has no storage, as when it is a DTensor or a FakeTensor, is under vmap, or its storage was resized "
    "to 0; pass a plain tensor, such as a DTensor's to_local()"
)


def is_tensor(value: object) -> bool:
    """Tell whether `value` is a tensor, on any device."""
    return is_instance(value, "torch", "Tensor")


def refuse_fake_tensor(tensor: object) -> None:
    """Refuse a FakeTensor by its class, since to ask for its address would warn."""
    if is_instance(tensor, "torch._subclasses.fake_tensor", "FakeTensor"):
        raise BadArgument(_NO_STORAGE)


def read_tensor(converter: ParamConverter, tensor: Any, streams: Streams) -> int:
    """Check a tensor, and return its address.

    Its `__cuda_array_interface__` is not used, since that is slow, and refuses bf16 and `requires_grad`.
    """
    if not tensor.is_cuda:
        raise BadArgument(f"the tensor is on '{tensor.device}', not on a GPU")
    if tensor.get_device() != converter.device:
        check_device(tensor.get_device(), converter.device, "torch.cuda.device")
    if tensor.dtype not in converter.accepted:
        check_element(converter.pointee, str(dtype_name(tensor.dtype)), tensor.element_size(), has_small_floats=True)
        converter.accepted.add(tensor.dtype)
    if tensor.layout is not sys.modules["torch"].strided:
        raise BadArgument(_NOT_CONTIGUOUS)
    if converter.contiguous and not tensor.is_contiguous():
        raise BadArgument(f"{_NOT_CONTIGUOUS}; {USE_STRIDED}")
    if tensor.is_conj() or tensor.is_neg():
        raise BadArgument("the tensor's memory does not hold its values; call resolve_conj() or resolve_neg()")
    try:
        address: int = tensor.data_ptr()
    except RuntimeError:
        raise BadArgument(_NO_STORAGE) from None
    # A view of no storage has its offset for an address.
    if address < _LARGEST_STORAGE and address <= tensor.storage_offset() * tensor.element_size() and tensor.numel():
        raise BadArgument(_NO_STORAGE)
    if address % converter.pointee.align:
        raise misaligned(converter.pointee)
    streams.append(TORCH_STREAM)
    if converter.may_write:
        streams.append(Afterwards(_raise_version, tensor))
    return address


def tensor_layout(tensor: Any, address: int) -> ArrayLayout:
    """Return the layout of a tensor for which `read_tensor` gave this address."""
    itemsize = tensor.element_size()
    strides = tuple(itemsize * stride for stride in tensor.stride())
    return ArrayLayout(address, str(dtype_name(tensor.dtype)), itemsize, tuple(tensor.shape), strides)


def note_written(array: object, streams: Streams) -> None:
    """Have the version of `array`, which has just been read, raised after the call, if it is or wraps a tensor."""
    last = streams[-1]
    if is_tensor(array):
        streams.append(Afterwards(_raise_version, array))
    elif type(last) is BorrowedArray and last.array is array and "torch" in sys.modules:
        streams.append(Afterwards(last.raise_version))


def _raise_version(tensor: object) -> None:
    """Tell autograd that a tensor has changed, and with it its base and all its views."""
    torch = sys.modules["torch"]
    try:
        try:
            torch._C._increment_version((tensor,))
        except (AttributeError, TypeError):  # another release has only the public way, which takes twice as long
            torch.autograd.graph.increment_version(tensor)
    except RuntimeError:  # it was made in inference mode, so it has no version, and autograd cannot have saved it
        pass


def cuda_stream_handle(value: object) -> object:
    """Return the handle of a `torch.cuda.Stream` or of anything like one, or None if `value` is not one."""
    return getattr(value, "cuda_stream", None)


def is_generic_stream(value: object) -> bool:
    """Tell whether `value` is a `torch.Stream`, which may be of any kind of device, and does not show its handle."""
    return is_instance(value, "torch", "Stream")


def generic_stream_handle(stream: Any) -> object:
    """Return the handle of a `torch.Stream`, or None if it is not one of CUDA's."""
    if stream.device.type != "cuda":
        return None
    cuda_stream = sys.modules["torch"].cuda.Stream(
        stream_id=stream.stream_id, device_index=stream.device_index, device_type=stream.device_type
    )
    return cuda_stream.cuda_stream
