"""The calls that cubinet makes to libnvrtc, through ctypes."""

from __future__ import annotations

import contextlib
import ctypes
import os
from collections.abc import Iterator

from ...base import CompileError, ToolchainError
from .installs import Install

COMPILATION_FAILED = 6  # NVRTC_ERROR_COMPILATION: the code is at fault

_heaps_set: set[str] = set()  # by the library's path, since loading it again gives the same copy


class NvrtcLibrary:
    """One loaded copy of NVRTC. Making one raises `ToolchainError` if the copy cannot be loaded."""

    def __init__(self, install: Install) -> None:
        self._path = install.path
        try:
            ctypes.CDLL(install.builtins)  # NVRTC opens it by name, which the loader cannot find in a wheel's folder
            self._library = ctypes.CDLL(install.path)
        except OSError as error:
            raise ToolchainError(f"cannot load {install}: {error}") from None

    def capabilities(self) -> list[int]:
        """Return the GPUs that it knows, such as 90 for sm_90."""
        count = ctypes.c_int()
        _call(self._library, "nvrtcGetNumSupportedArchs", ctypes.byref(count))
        capabilities = (ctypes.c_int * count.value)()
        _call(self._library, "nvrtcGetSupportedArchs", capabilities)
        return list(capabilities)

    def set_precompiled_heap(self, size: int) -> None:
        """Size the heap for precompiled headers. Only the first call counts, since each voids those made so far."""
        if self._path not in _heaps_set:
            _heaps_set.add(self._path)
            self._library.nvrtcSetPCHHeapSize(ctypes.c_size_t(size))

    @contextlib.contextmanager
    def program(self, name: str, text: str, expressions: list[str]) -> Iterator[NvrtcProgram]:
        """Yield a program of `text`, which also instantiates the kernels whose addresses are the `expressions`."""
        handle = ctypes.c_void_p()
        no_headers = (0, None, None)
        _call(self._library, "nvrtcCreateProgram", ctypes.byref(handle), os.fsencode(text), name.encode(), *no_headers)
        try:
            for expression in expressions:
                _call(self._library, "nvrtcAddNameExpression", handle, os.fsencode(expression))
            yield NvrtcProgram(self._library, handle)
        finally:
            _call(self._library, "nvrtcDestroyProgram", ctypes.byref(handle))


class NvrtcProgram:
    """One translation unit inside NVRTC. Call `compile` first."""

    def __init__(self, library: ctypes.CDLL, handle: ctypes.c_void_p) -> None:
        self._library = library
        self._handle = handle

    def compile(self, options: list[str]) -> int:
        """Compile it, and return NVRTC's status, which is 0 for success."""
        argv = (ctypes.c_char_p * len(options))(*map(os.fsencode, options))
        return int(self._library.nvrtcCompileProgram(self._handle, len(options), argv))

    def made_precompiled_header(self) -> bool:
        """Return whether the compile wrote the header that `--create-pch` asked for."""
        return not self._library.nvrtcGetPCHCreateStatus(self._handle)

    def log(self) -> str:
        """Return the compile's errors and warnings, and the report from ptxas."""
        return self._text("ProgramLog")

    def ptx(self) -> str:
        return self._text("PTX")

    def cubin(self) -> bytes:
        """Return the machine code, which is empty for a PTX target."""
        return self._output("CUBIN")

    def symbol(self, expression: str) -> str:
        """Return the mangled name of the kernel that one of the program's expressions points to."""
        symbol = ctypes.c_char_p()
        _call(self._library, "nvrtcGetLoweredName", self._handle, os.fsencode(expression), ctypes.byref(symbol))
        return (symbol.value or b"").decode()

    def _output(self, kind: str) -> bytes:
        """Return an output by a pair of calls, such as `nvrtcGetPTXSize` and `nvrtcGetPTX` for the `kind` "PTX"."""
        size = ctypes.c_size_t()
        _call(self._library, f"nvrtcGet{kind}Size", self._handle, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        _call(self._library, f"nvrtcGet{kind}", self._handle, buffer)
        return buffer.raw

    def _text(self, kind: str) -> str:
        """Return an output that is a C string."""
        return self._output(kind).rstrip(b"\0").decode("utf-8", "replace")


def _call(library: ctypes.CDLL, function: str, *arguments: object) -> None:
    """Call a function that no source can make fail, and raise `CompileError` if it does."""
    status = getattr(library, function)(*arguments)
    if status:
        raise CompileError(f"{function} failed with NVRTC status {status}")
