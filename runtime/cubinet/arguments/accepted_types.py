"""Which Python types each kind of C++ parameter accepts, and the reader for each. A new type gets a branch here.

The answer is kept for all values of the example's type, so only that type may decide it. Whatever can differ between
two such values is for the reader to check.
"""

from __future__ import annotations

import enum
import numbers
from collections.abc import Mapping

from ..model import SCALAR_CODES, SIZES, Param, Strided, TensorMap, dtype_name, is_instance
from . import host_memory, pointers, scalars, structs, vectors
from .converter import Reader
from .errors import BadArgument
from .libraries import cuda_python, cupy, pycuda, pytorch

_COPY_HIDES_WRITES = (
    "a {} would be copied, and show nothing that is written; pass a NumPy array or a ctypes value, or else bytes"
)


def choose_reader(param: Param, example: object) -> Reader | None:
    """Return the reader for values of `example`'s type, or None if `struct` packs them as they are.

    Raises `BadArgument` if `param` takes no value of that type.
    """
    if param.pointee and param.pointee.kind == "function":
        return _reader_for_function(example, in_host_code=True)
    if param.kind in ("host", "reference"):
        return _reader_for_host_memory(param, example)
    if param.pointee:
        if param.pointee.kind == "void" and "(*)(" in param.type.partition("<")[0]:
            return _reader_for_function(example, in_host_code=False)
        return _reader_for_pointer(example)
    handle_reader = _reader_for_handle(param, example)
    if handle_reader:
        return handle_reader
    if param.kind in SIZES or param.kind == "enum":
        return _reader_for_scalar(param, example)
    return _reader_for_struct(param, example)


def _reader_for_pointer(example: object) -> Reader | None:
    """Choose the reader for a pointer to device memory."""
    if example is None:
        return pointers.read_null
    if _is_address(example):
        return None
    if isinstance(example, Strided):
        return pointers.read_strided
    if isinstance(example, TensorMap):
        raise BadArgument("a tensor map is passed by value; for a pointer to one, copy bytes(map) to the GPU")
    if is_instance(example, "ctypes", "c_void_p"):
        return pointers.read_void_pointer
    if pycuda.is_allocation(example):
        return pycuda.read_allocation
    if cuda_python.is_address(example):
        return scalars.read_integer
    if cuda_python.is_buffer(example):
        return cuda_python.read_buffer
    if pytorch.is_tensor(example):
        pytorch.refuse_fake_tensor(example)
        return pytorch.read_tensor
    if pycuda.is_gpu_array(example):
        return pycuda.read_gpu_array
    if cupy.is_array(example):
        return cupy.read_array
    # The array interface is the cheaper of the two protocols, and names a stream.
    if hasattr(type(example), "__dlpack__") and not pointers.has_array_interface(example):
        return pointers.read_dlpack
    return pointers.read_array_interface  # which also words the error for what is no array


def _is_address(example: object) -> bool:
    """Tell whether `example` is an integer, Python's or NumPy's, and no bool."""
    return (isinstance(example, int) and not isinstance(example, bool)) or is_instance(example, "numpy", "integer")


def _reader_for_function(example: object, in_host_code: bool) -> Reader | None:
    """Choose the reader for a pointer to a function. Only host code can call one of ctypes'."""
    if example is None or _is_address(example) or is_instance(example, "ctypes", "c_void_p"):
        return _reader_for_pointer(example)
    if in_host_code and is_instance(example, "_ctypes", "CFuncPtr"):
        return pointers.read_function
    ways = "a ctypes function, an address or None" if in_host_code else "an address or None"
    message = f"it points to a function, so it takes {ways}, not {type(example).__name__}"
    if in_host_code and callable(example):
        message += "; wrap it with ctypes.CFUNCTYPE"
    raise BadArgument(message)


def _reader_for_host_memory(param: Param, example: object) -> Reader:
    """Choose the reader for a launcher's pointer to host memory, or its reference."""
    if example is None and param.kind == "host":
        return pointers.read_null
    if is_instance(example, "numpy", "ndarray"):
        return host_memory.read_numpy
    if is_instance(example, "ctypes", "_SimpleCData", "Array", "Structure", "Union"):
        return host_memory.read_ctypes
    if param.kind == "reference" and param.pointee and param.pointee.layout:
        if isinstance(example, bytearray | memoryview) or is_instance(example, "array", "array"):
            raise BadArgument(_COPY_HIDES_WRITES.format(type(example).__name__))
        return host_memory.read_copy
    if isinstance(example, str | bytes):
        raise BadArgument("it takes a buffer in host memory; make one of text with ctypes.create_string_buffer")
    raise BadArgument(
        f"it {host_memory.points_or_refers(param)} host memory, so it takes a NumPy array or a ctypes value, "
        f"not {type(example).__name__}"
    )


def _reader_for_handle(param: Param, example: object) -> Reader | None:
    """Choose the reader for a library's tensor map, texture, surface or address. Return None for anything else."""
    reader = cuda_python.tensor_map_reader(example)
    if reader and param.kind != "tensor_map":
        raise BadArgument(f"a {type(example).__name__} is passed only as a CUtensorMap")
    if reader:
        return reader
    reader = cuda_python.handle_reader(example)
    if reader and param.kind != "uint64":  # to the compiler, a texture's type is `unsigned long long`
        raise BadArgument(
            f"a {type(example).__name__} is passed only as a handle's type, or an unsigned 64-bit integer"
        )
    return reader


def _reader_for_scalar(param: Param, example: object) -> Reader | None:
    """Choose the reader for a number, a bool or an enum."""
    is_python_number = isinstance(example, int | float)
    if is_instance(example, "ctypes", "_SimpleCData") or (isinstance(example, enum.Enum) and not is_python_number):
        return scalars.read_wrapped_number
    dtype = _numpy_dtype(example)
    if is_python_number and type(example) not in (int, float, bool) and not dtype:
        return scalars.read_number_subclass
    if _holds_bits_of(param.kind, example, dtype):
        return structs.read_bytes
    if "float" in param.kind:
        return _reader_for_float(param.kind, example, dtype)
    return _reader_for_integer(param.kind, example, dtype)


def _reader_for_float(kind: str, example: object, dtype: str) -> Reader | None:
    """Choose the reader for a floating-point type. `dtype` is the example's."""
    if not (_is_whole(example, dtype) or isinstance(example, numbers.Real) or "float" in dtype):
        raise BadArgument(f"expected a number, got {type(example).__name__}")
    if kind not in SCALAR_CODES or kind == "bfloat16":
        return scalars.read_small_float
    # `struct` makes a double of the number first, which would round a long integer twice on its way to a float.
    rounds_once = type(example) is float or "float" in dtype or kind == "float64"
    struct_takes_it = type(example) in (int, float) or dtype in SCALAR_CODES
    if rounds_once and struct_takes_it:
        return None
    return scalars.read_real


def _reader_for_integer(kind: str, example: object, dtype: str) -> Reader | None:
    """Choose the reader for an integer, an enum or a bool. `dtype` is the example's."""
    if not _is_whole(example, dtype):
        wanted = "a bool" if kind == "bool" else "an integer"
        raise BadArgument(f"expected {wanted}, got {type(example).__name__}")
    if kind == "bool":
        return None if type(example) is bool else scalars.read_bool
    if kind not in SCALAR_CODES:
        return scalars.read_wide_integer
    if dtype == "bool":  # `struct` does not take NumPy's bool for an integer
        return scalars.read_integer
    return None


def _numpy_dtype(example: object) -> str:
    """Return the name of a NumPy scalar's dtype, or "" for any other value."""
    if not is_instance(example, "numpy", "generic"):
        return ""
    return dtype_name(type(example)) or ""


def _is_whole(example: object, dtype: str) -> bool:
    """Tell whether `example` is an integer or a bool, Python's or NumPy's."""
    return isinstance(example, int) or dtype.startswith(("int", "uint", "bool"))


def _holds_bits_of(kind: str, example: object, dtype: str) -> bool:
    """Tell whether `example` holds the bits of a value of this kind, as it may if Python has no such number."""
    if kind.startswith("float8") and dtype == "uint8":
        return True
    is_host_array = is_instance(example, "numpy", "ndarray") or is_instance(example, "ctypes", "Array")
    if kind.endswith("int128") and is_host_array:
        return True
    python_lacks_it = kind not in SCALAR_CODES or kind.endswith("float16")
    return python_lacks_it and scalars.is_bits(example)


def _reader_for_struct(param: Param, example: object) -> Reader:
    """Choose the reader for a struct, a union, an array, a vector, a complex number or a tensor map."""
    if structs.is_device_array(example):
        raise BadArgument(_why_no_device_array(param, example))
    if isinstance(example, TensorMap):
        if param.kind != "tensor_map":
            raise BadArgument("this is a tensor map, but no CUtensorMap is expected")
        return structs.read_tensor_map
    if isinstance(example, tuple | list | Mapping) or structs.is_dataclass(example):
        return _reader_for_fields(param, example)
    array = param.wrapped_array
    is_host_array = is_instance(example, "numpy", "ndarray") or is_instance(example, "ctypes", "Array")
    if array and vectors.holds_numbers(array) and (is_host_array or is_instance(example, "array", "array")):
        return vectors.read_wrapped_host_array
    if vectors.holds_numbers(param) and not scalars.is_bits(example):
        is_number = isinstance(example, numbers.Number) or is_instance(example, "ctypes", "_SimpleCData")
        if is_number and param.kind != "array":
            return vectors.read_single_number
        return vectors.read_host_array
    return structs.read_bytes


def _reader_for_fields(param: Param, example: object) -> Reader:
    """Choose the reader for a value that is given part by part: a tuple, a list, a mapping or a dataclass."""
    if param.kind == "tensor_map":
        raise BadArgument(structs.NEEDS_TENSOR_MAP)
    if param.members is None and not param.element:
        raise BadArgument(
            f"the layout of {param.type} is not known, so it takes only its {param.size} bytes; unless it has virtual "
            "functions, the bundle must be rebuilt with this cubinet to take fields"
        )
    if isinstance(example, tuple | list):
        return structs.read_sequence
    if param.kind == "array":
        raise BadArgument(f"expected a list for {param.type}, got {type(example).__name__}")
    if isinstance(example, Mapping):
        return structs.read_mapping
    return structs.read_dataclass


def _why_no_device_array(param: Param, array: object) -> str:
    """Return the message for a device array that is given where `param` is passed by value."""
    if param.kind == "tensor_map":
        return structs.NEEDS_TENSOR_MAP
    if vectors.holds_numbers(param.wrapped_array or param) and pytorch.is_tensor(array):
        return f"{param.type} is passed by value, but this is a tensor; pass its tolist()"
    wanted = "an array" if param.kind == "array" else "a struct"
    return f"{wanted} is passed by value, but this is a device array"
