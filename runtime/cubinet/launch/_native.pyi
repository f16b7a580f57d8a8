"""What c/module.c defines. The structs of c/plan.h say what each argument is for."""

from collections.abc import Callable, Hashable
from typing import NoReturn, TypeVar

from ..arguments import Streams
from ..drivers import Extent
from ..model import Size

_T = TypeVar("_T")

SOURCES: str
MOST_BYTES: int
MOST_PARAMS: int
ASK: int
ZERO: int
INDEX: int
INTEGER: int
REAL: int
WHOLE_REAL: int
STRIDED: int
TENSOR: int
ALLOCATION: int
GPU_ARRAY: int
ELEMENTS: int
ITEMS: int
KEYS: int
ATTRIBUTES: int

def launch(
    targets: list[object], grid: Size, block: Size, args: tuple[object, ...], shared: int, stream: object, /
) -> object: ...
def call(targets: list[object], args: tuple[object, ...], stream: object, /) -> object: ...
def direct_class(base: type[_T], is_kernel: bool, /) -> type[_T]: ...
def field(
    following: object,
    name: str,
    offset: int,
    size: int,
    low: int,
    high: int,
    align: int,
    contiguous: bool,
    writes: bool,
    accepted: set[Hashable],
    pack: Callable[[object, Streams], bytes],
    choose: Callable[[object], tuple[int, object]],
    ways: dict[type, tuple[int, object]],
    /,
) -> object: ...
def kernel(
    context: int,
    fields: object,
    size: int,
    offsets: tuple[int, ...],
    device: int,
    settle: Callable[[Streams], object],
    fail: Callable[[int | BaseException, Extent, Extent, int], NoReturn],
    function: int,
    send: Callable[..., object] | None,
    allow_shared: Callable[[int], int],
    /,
) -> object: ...
def launcher(
    context: int,
    fields: object,
    size: int,
    offsets: tuple[int, ...],
    device: int,
    settle: Callable[[Streams], object],
    fail: Callable[[int, int, bytes | None], NoReturn],
    function: int,
    host: int,
    stream_offset: int,
    decode: Callable[[bytes], object],
    zero: object,
    /,
) -> object: ...
def connect(
    context_id: int,
    launch_kernel: int,
    torch_marker: object,
    default_marker: object,
    afterwards: type,
    finish: Callable[[Streams], None],
    extent: Callable[[Size, str], Extent],
    /,
) -> None: ...
def connect_pytorch(
    exchange: object, is_neg: int, version_counter: int, bump_version: int, tracing_state: int, /
) -> bool: ...
def set_tensor_offset(offset: int, /) -> None: ...
def disconnect() -> None: ...
