"""A launcher as loaded in one context, and its checked call."""

from __future__ import annotations

import ctypes
import functools
import itertools
import struct
from collections.abc import Callable, Container
from typing import NoReturn, cast

from ..arguments import Arguments, addresses, call_stream, stream_handle
from ..base import ArgumentError, DriverError, LauncherError, debug, digest
from ..drivers import AnyDriver, ArgumentBuffer, HostCode, LibCuda, Refused, cuda, layout, packing_code
from ..model import Image, Param
from .extension import call_back
from .modules import Modules
from .resident import Candidates, Resident

_STREAM = "CUstream_st*"
_STATUSES = {"cudaError": "runtime", "cudaError_enum": "driver"}  # the compiler's spellings of cudaError_t and CUresult


def given_params(image: Image, host: Container[str]) -> list[Param]:
    """The parameters that a caller passes, which are all but the stream."""
    return [param for at, param in enumerate(_marked(image, host)) if at != _stream_position(image)]


def is_status(result: Param) -> bool:
    """Whether a call raises unless this result is 0."""
    return _api_of(result) is not None


def _api_of(result: Param) -> str | None:
    return _STATUSES.get(result.type.removeprefix("const "))


def _marked(image: Image, host: Container[str]) -> list[Param]:
    return [param._replace(kind="host") if param.name in host else param for param in image.params]


def _stream_position(image: Image) -> int | None:
    return next((at for at, param in enumerate(image.params) if param.type == _STREAM), None)


class LoadedLauncher:
    """Host code, with the module that has its kernels.

    `host` names the pointers to host memory. `elsewhere` loads the same image in the current context, for a launcher
    that changes the device. Launchers of one image and one `owner` share their statics.
    """

    def __init__(
        self,
        label: str,
        image: Image,
        driver: AnyDriver,
        module: object,
        host: Container[str],
        elsewhere: Callable[[Image], LoadedLauncher],
        owner: object,
    ) -> None:
        if not (facts := image._launcher):
            raise Refused("it holds a kernel, not a launcher")
        self.label, self.image, self.driver, self.module = label, image, driver, module
        self.device, context = cuda.current_device(), cuda.context_id()
        self._entry_point, self.result = facts.entry_point, facts.result

        def current_module() -> int:
            return cast("int", module if cuda.context_id() == context else elsewhere(image).module)

        name = image._digest + digest(image._host)
        self._code = HostCode(image._host, functools.partial(call_back, current_module), owner, name)
        for symbol in itertools.islice(facts.kernels, 1):  # under lazy loading, only now is the image known good
            LibCuda().find(cast("int", module), symbol)
        params = _marked(image, host)
        packer, offsets = self.layout = layout(tuple(params), exact=False)
        self._pack, self._buffer = packer.pack_into, ArgumentBuffer(packer.size, offsets)
        self.stream_at = _stream_position(image)
        self.params = given_params(image, host)
        self.other_streams = {at for at, param in enumerate(self.params) if param.type == _STREAM}
        self.arguments = Arguments(label, self.params, self.device)
        self.is_traced = "exec" in debug.flags

    def call(self, args: tuple[object, ...], stream: object) -> object:
        """Checks `args`, runs the function, and returns its result."""
        if others := self.other_streams:
            args = tuple(stream_handle(one) if at in others and one is not None else one for at, one in enumerate(args))
        try:
            values, streams = self.arguments.read(args, stream)
        except ArgumentError as error:
            if self.stream_at is None or len(args) != len(self.params) + 1:
                raise
            raise ArgumentError(f"{error}; leave the cudaStream_t out, or pass it as stream=") from None
        handle = cast("int", call_stream(streams, self.device))
        if self.is_traced:
            debug.log("exec", "%s stream=%s args=%s", self.label, handle, values)
        buffer, pointers = self._buffer.both
        try:
            if (at := self.stream_at) is None:
                self._pack(buffer, 0, *values)
            else:
                self._pack(buffer, 0, *values[:at], handle, *values[at:])
        except (struct.error, OverflowError):
            raise self.arguments.unpackable(values) from None
        return self.decode(self._code.call(self._entry_point, handle, pointers, self.label))

    def addresses(self) -> tuple[int, int] | None:
        """`HostCode.addresses` of this launcher."""
        return self._code.addresses(self._entry_point)

    def fail(self, ending: int, status: int, text: bytes | None) -> NoReturn:
        self._code.fail(ending, status, text, self.label)

    def decode(self, data: bytes) -> object:
        """The result that has these bytes. Raises if it is a failing status."""
        if not (result := self.result):
            return None
        if result.kind == "bool":
            return bool(data[0])
        if result.type.endswith("long double"):
            return ctypes.c_longdouble.from_buffer_copy(data).value
        if "float" in result.kind:
            return struct.unpack(f"<{packing_code(result)}", data)[0]
        if "int" not in result.kind and result.kind != "enum":
            raise LauncherError(f"{self.label} ran, but Python has no number for its result, a {result.type}")
        number = int.from_bytes(data, "little", signed=not result.kind.startswith("uint"))
        if number and (api := _api_of(result)):
            raise DriverError(
                f"{self.label} returned {(self._code.describe if api == 'runtime' else cuda.describe)(number)}"
            )
        return number


class ResidentLauncher(Resident[LoadedLauncher]):
    """One launcher in all the contexts where it is used. Its C++ needs bare handles, so its driver is libcuda."""

    def __init__(
        self,
        label: str,
        host: Container[str],
        modules: Modules,
        look_up: Callable[[int, int], Candidates],
        loaded: dict[int, LoadedLauncher],
        targets: dict[int, object],
    ) -> None:
        super().__init__(label, "libcuda", modules, look_up, loaded, targets)
        self._host = host
        self._elsewhere: dict[str, dict[int, LoadedLauncher]] = {}  # by fatbin, then context

    def _make(self, image: Image, driver: AnyDriver, module: object) -> LoadedLauncher:
        # A static often says that a device variable is filled in, so statics are shared only as far as modules are.
        owner = self if image._globals else self._modules
        return LoadedLauncher(self._label, image, driver, module, self._host, self._load_elsewhere, owner)

    def _target(self, loaded: LoadedLauncher) -> object:
        from .native import launcher_target

        return launcher_target(loaded)

    @functools.cached_property
    def native(self) -> Callable[[dict[int, object], tuple[object, ...], object], object]:
        """Takes the targets, and then is as `Hosted.call`. It gives NotImplemented for whatever Python must see to."""
        if not self.is_native:
            return lambda *_: NotImplemented
        from ._native import call

        return call

    def _load_elsewhere(self, image: Image) -> LoadedLauncher:
        """Host code belongs to one target, so only this image will do, even if another suits that GPU better."""
        into, context = self._elsewhere.setdefault(image._digest, {}), cuda.context_id()
        return into.get(context) or self._modules.load(self._label, image, LibCuda(), context, into, self._make)

    def call(self, args: tuple[object, ...], stream: object) -> object:
        """Any call: the first in a context, or one from a thread with no context."""
        with cuda.ensure_context(addresses(args)) as context:
            hosted = self._load(context)
            result = self.native(self._targets, args, stream)
            return hosted.call(args, stream) if result is NotImplemented else result
