"""A launcher as it is loaded in one context, and its checked call in Python."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Container
from typing import NoReturn, cast

from ..arguments import CallConverter, call_stream, finish_call, stream_handle
from ..base import ArgumentError, DriverError, LauncherError, debug
from ..drivers import ArgumentBuffer, HostCode, cuda, layout, packing_code
from ..model import Image, Param

# The compiler's spellings of three of CUDA's types.
_STREAM = "CUstream_st*"  # cudaStream_t
_RUNTIME_STATUS = "cudaError"  # cudaError_t
_DRIVER_STATUS = "cudaError_enum"  # CUresult
_CUTLASS_STATUS = "cutlass::Status"


def caller_params(image: Image, host_pointers: Container[str]) -> list[Param]:
    """Return the parameters that a caller passes, which are all but the one that `stream=` fills."""
    params = _all_params(image, host_pointers)
    position = _stream_position(image)
    if position is not None:
        del params[position]
    return params


def is_status(result: Param) -> bool:
    """Return whether `result` is a status of CUDA's or CUTLASS's, for which a call raises unless it is 0."""
    return _unqualified(result) in (_RUNTIME_STATUS, _DRIVER_STATUS, _CUTLASS_STATUS)


def _unqualified(result: Param) -> str:
    return result.type.removeprefix("const ")


def _all_params(image: Image, host_pointers: Container[str]) -> list[Param]:
    """Return the function's parameters, with those that the manifest lists under `host` marked as such."""
    params = []
    for param in image.params:
        if param.name in host_pointers:
            param = param._replace(kind="host")
        params.append(param)
    return params


def _stream_position(image: Image) -> int | None:
    """Return the position of the parameter that `stream=` fills, which is the first stream, if there is one."""
    for position, param in enumerate(image.params):
        if param.type == _STREAM:
            return position
    return None


class LoadedLauncher:
    """Host code, with the module that has its kernels.

    `module` is None for calls that start with no context. `host_pointers` names the parameters that point to host
    memory.
    """

    def __init__(
        self, label: str, image: Image, module: int | None, host_pointers: Container[str], code: HostCode
    ) -> None:
        facts = image._launcher
        assert facts
        self.label = label
        self.image = image
        self.module = module
        self.device = 0 if module is None else cuda.current_device()
        self.result = facts.result
        self.logs_calls = "exec" in debug.flags
        self._entry_point = facts.entry_point
        self._enumerators = facts.enumerators or {}
        self._code = code

        packer, self.offsets = layout(tuple(_all_params(image, host_pointers)), exact=False)
        self.arguments_size = packer.size
        self._pack = packer.pack_into
        self._buffer = ArgumentBuffer(packer.size, self.offsets)
        self.params = caller_params(image, host_pointers)
        self.stream_position = _stream_position(image)
        self._required = len(image.params) - facts.optional  # of the caller's arguments
        if self.stream_position is not None and self.stream_position < self._required:
            self._required -= 1
        self.arguments = CallConverter(label, self.params, self.device, self._required, image._effects)
        # Any further stream is an ordinary argument. These are positions among the caller's arguments.
        self.other_streams = {position for position, param in enumerate(self.params) if param.type == _STREAM}

    def call(self, args: tuple[object, ...], stream: object) -> object:
        """Check `args`, run the function, and return its result."""
        if self.other_streams:
            args = self._with_stream_handles(args)
        try:
            values, streams = self.arguments.read(args, stream)
        except ArgumentError as error:
            if self.stream_position is not None and len(args) == len(self.params) + 1:
                raise ArgumentError(f"{error}; leave the cudaStream_t out, or pass it as stream=") from None
            raise
        left_out = self.params[len(args) :]
        if left_out:
            values += self._placeholders(left_out, stream)
        handle = 0 if self.module is None else cast("int", call_stream(streams, self.device))
        if self.logs_calls:
            debug.log("exec", "%s stream=%s args=%s", self.label, handle, values)

        buffer, pointers = self._buffer.both
        position = self.stream_position
        try:
            if position is None:
                self._pack(buffer, 0, *values)
            else:
                self._pack(buffer, 0, *values[:position], handle, *values[position:])
        except (struct.error, OverflowError):
            raise self.arguments.range_error(values) from None
        if left_out:
            pointers = self._first_pointers(pointers, len(args))
        try:
            result = self._code.call(self._entry_point, handle, pointers, self.label)
        finally:
            finish_call(streams)  # a launcher that fails may have queued work first
        return self.decode(result)

    def _placeholders(self, left_out: list[Param], stream: object) -> list[object]:
        """Return something to pack for each argument that is left to its default. C++ reads none of them."""
        if stream is not None and any(param.name == "stream" for param in left_out):
            raise ArgumentError(
                f"{self.label} has a parameter 'stream' that stream= does not fill, since that is for the first "
                "cudaStream_t; pass it by position"
            )
        return [b"" if packing_code(param).endswith("s") else 0 for param in left_out]

    def _first_pointers(self, pointers: ctypes.Array[ctypes.c_void_p], given: int) -> ctypes.Array[ctypes.c_void_p]:
        """Return `pointers` with null for each argument after the caller's first `given`, which makes C++ supply it.

        A stream that comes after such an argument is left out too. Its default is then the null stream, whose work goes
        to the call's.
        """
        if self.stream_position is not None and self.stream_position <= given:
            given += 1
        return type(pointers)(*pointers[:given])

    def _with_stream_handles(self, args: tuple[object, ...]) -> tuple[object, ...]:
        """Return `args`, with a handle in place of each library's stream that is passed as an ordinary argument."""
        converted = list(args)
        for position, value in enumerate(args):
            if position in self.other_streams and value is not None:
                converted[position] = stream_handle(value)
        return tuple(converted)

    def addresses(self) -> tuple[int, int] | None:
        """Return the addresses that C needs to call the launcher: its entry point's, and its `cubinet_host`'s."""
        return self._code.addresses(self._entry_point)

    def fail(self, ending: int, status: int, text: bytes | None) -> NoReturn:
        """Raise the error for a call by the extension that did not simply return."""
        self._code.fail(ending, status, text, self.label)

    def decode(self, data: bytes) -> object:
        """Return the result that has these bytes. Raise an error if it is a failing status."""
        result = self.result
        if not result:
            return None
        if result.pointee:
            return int.from_bytes(data, "little")
        if result.kind == "bool":
            return bool(data[0])
        if result.type.endswith("long double"):
            return ctypes.c_longdouble.from_buffer_copy(data).value
        if "float" in result.kind:
            return struct.unpack(f"<{packing_code(result)}", data)[0]
        if "int" not in result.kind and result.kind != "enum":
            raise LauncherError(f"{self.label} ran, but Python has no number for its result, a {result.type}")
        number = int.from_bytes(data[: result.size], "little", signed=not result.kind.startswith("uint"))
        if number:
            # After an enum comes the error of the call's last failed launch.
            self._check_status(result, number, launch_error=int.from_bytes(data[result.size :], "little"))
        return number

    def _check_status(self, result: Param, number: int, launch_error: int) -> None:
        """Raise an error if `number`, a result that is not 0, says that the call failed."""
        type_name = _unqualified(result)
        if type_name == _RUNTIME_STATUS:
            raise DriverError(f"{self.label} returned {self._code.describe(number)}")
        if type_name == _DRIVER_STATUS:
            raise DriverError(f"{self.label} returned {cuda.describe(number)}")
        if type_name != _CUTLASS_STATUS and not launch_error:
            return
        span = 1 << 8 * result.size  # the debug information may give a value without its sign
        names = [name for name, value in self._enumerators.items() if value % span == number % span]
        spelled = f"{type_name}::{names[0]}" if names else type_name
        message = f"{self.label} returned {spelled} ({number})"
        if launch_error:
            message += f" after a launch failed with {self._code.describe(launch_error)}"
        if type_name == _CUTLASS_STATUS:
            raise LauncherError(message)
        raise DriverError(message)
