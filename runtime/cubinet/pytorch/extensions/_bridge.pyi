from collections.abc import Callable, Mapping
from types import ModuleType

SOURCES: str

def set_up(
    tensor_type: type,
    parameter_type: type,
    constants: Mapping[int, object],
    constant_types: tuple[type, ...],
    key_of: Callable[..., int],
    describe: Callable[..., object],
    find_operator: Callable[[str, str | None], object],
    find_helper: Callable[[str, None], object],
    maker_like: Callable[..., object],
    mode_is_enabled: Callable[[], bool],
    without_overrides: Callable[..., object],
    exchange_api: object,
    /,
) -> None: ...
def initialise(
    entry: int,
    host: int,
    fail: Callable[[int, int, bytes | None, str], object],
    is_concurrent: bool,
    module: ModuleType,
    name: str,
    /,
) -> int: ...
