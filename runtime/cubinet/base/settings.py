"""The environment variables that cubinet defines. Each is read when it is needed, so a program may set it late."""

from __future__ import annotations

import os

from .errors import ArgumentError
from .wording import parse_size

_POLICIES = ("on", "warn", "off")
_DEFAULT_STORE_SIZE = "10G"


def jit_policy(asked: str | None = None) -> str:
    """What a miss does: what the caller `asked` for, unless the environment says "off"."""
    default = os.environ.get("CUBINET_JIT", "").strip().lower() or "warn"
    for name, value in ("CUBINET_JIT", default), ("jit", default if asked is None else asked):
        if value not in _POLICIES:
            raise ArgumentError(f"{name} must be 'on', 'warn' or 'off', not {value!r}")
    return "off" if default == "off" else asked or default


def store_folder() -> str | None:
    """None where there is no home folder."""
    if chosen := os.environ.get("CUBINET_CACHE"):
        return os.path.abspath(os.path.expanduser(chosen))
    for base in os.environ.get("XDG_CACHE_HOME", ""), os.path.expanduser("~/.cache"):
        if os.path.isabs(base):
            return os.path.join(base, "cubinet")
    return None


def store_size() -> int:
    """The bytes that the local store is trimmed to."""
    return parse_size(os.environ.get("CUBINET_CACHE_SIZE") or _DEFAULT_STORE_SIZE, "CUBINET_CACHE_SIZE")


def shared_store_url() -> str:
    return os.environ.get("CUBINET_REMOTE", "")


def shared_store_token() -> str:
    return os.environ.get("CUBINET_REMOTE_TOKEN", "").strip()


def shared_store_secret() -> str:
    return os.environ.get("CUBINET_REMOTE_KEY", "").strip()


def shared_store_is_writable() -> bool:
    return os.environ.get("CUBINET_REMOTE_READONLY", "").lower() in ("", "0", "false", "no", "off")


def miss_log_path() -> str:
    return os.environ.get("CUBINET_MISSES", "")


def chosen_nvcc() -> str:
    return os.environ.get("CUBINET_NVCC", "")


def chosen_host_compiler() -> str:
    return os.environ.get("CUBINET_CXX", "")


def native_is_wanted() -> bool:
    """Whether kernels and launchers that are loaded from now on may use the C extension."""
    return os.environ.get("CUBINET_NATIVE", "").strip().lower() not in ("0", "false", "no", "off")


def debug_flags() -> frozenset[str]:
    return frozenset(word.strip() for word in os.environ.get("CUBINET_DEBUG", "").split(",")) - {""}
