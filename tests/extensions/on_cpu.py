"""Makes PyTorch's operators work on the stand-in, whose device memory is host memory.

Each CUDA kernel is replaced by the CPU's, which is run on tensors that alias the same bytes. A `TorchDispatchMode`
would not do, since it is off inside an operator. Nothing here is recorded on a stream, or in a graph.
"""

import ctypes
import functools
import warnings

import torch
from torch.utils._pytree import tree_map

# These launch no kernel.
NATIVE = {
    *("empty", "empty_strided", "resize_", "set_", "is_set_to", "record_stream"),
    *("view", "as_strided", "_reshape_alias", "unfold", "view_as_real", "view_as_complex"),
}


def on_host(value):
    """Return what the CPU's kernel takes in place of an argument."""
    if isinstance(value, torch.device):
        return torch.device("cpu")
    if isinstance(value, torch.Generator) and value.device.type == "cuda":
        return host_generator(value)
    if not isinstance(value, torch.Tensor) or not value.is_cuda:
        return value
    if not value.numel():
        return torch.empty(value.shape, dtype=value.dtype)
    storage = value.untyped_storage()
    memory = (ctypes.c_char * storage.nbytes()).from_address(storage.data_ptr())
    alias = torch.empty(0, dtype=value.dtype)
    host_storage = torch.frombuffer(memory, dtype=torch.uint8).untyped_storage()
    alias.set_(host_storage, value.storage_offset(), value.shape, value.stride())
    torch._C._set_conj(alias, value.is_conj())
    torch._C._set_neg(alias, value.is_neg())
    return alias


def host_generator(generator):
    """Return a CPU generator whose numbers follow from a CUDA one's state, and advance that."""
    offset = generator.get_offset()
    generator.set_offset(offset + 4)
    return torch.Generator().manual_seed((generator.initial_seed() + offset) % 2**63)


def run_on_host(operator, *args, **keywords):
    """Run the CPU's kernel, and return results that are on the arguments' GPU."""
    originals = {}  # by the id of what stands for each

    def replace(value):
        alias = on_host(value)
        if isinstance(value, torch.Tensor | torch.device):
            originals[id(alias)] = value
        return alias

    host_args, host_keywords = tree_map(replace, (args, keywords))
    devices = [getattr(value, "device", value) for value in originals.values()]
    device = next(device for device in devices if device.type == "cuda")

    def restore(result):
        if not isinstance(result, torch.Tensor):
            return result
        original = originals.get(id(result))
        if original is None:
            original = torch.empty_strided(result.shape, result.stride(), dtype=result.dtype, device=device)
        elif original.shape == result.shape:
            return original
        else:  # an `out` that was empty
            original.resize_(result.shape)
        on_host(original).copy_(result)
        return original

    return tree_map(restore, operator(*host_args, **host_keywords))


@functools.cache
def install(run=run_on_host):
    """Replace the kernels by `run`, for as long as the result lives. The stand-in must be loaded."""
    torch.cuda.init()
    library = torch.library.Library("aten", "IMPL")
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of each kernel that is replaced
        for name in torch._C._dispatch_get_all_op_names():
            packet, _, overload = name.removeprefix("aten::").partition(".")
            if not name.startswith("aten::") or packet in NATIVE:
                continue
            if packet == "copy_" or (has_kernel(name, "CUDA") and has_kernel(name, "CPU")):
                operator = getattr(getattr(torch.ops.aten, packet), overload or "default")
                library.impl(operator, functools.partial(run, operator), "CUDA")
    return library
