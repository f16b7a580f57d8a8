"""The environment variables that cubinet defines. Each is read when it is needed, so a program may set it late."""

from __future__ import annotations

import os

from .errors import ArgumentError
from .wording import parse_size

_POLICIES = ("on", "warn", "off")
_FALSE = ("0", "false", "no", "off")
_DEFAULT_STORE_SIZE = "10G"


def jit_policy(asked: str | None = None) -> str:
    """Return what a miss does: "on", "warn" or "off".

    What the caller `asked` for wins over `CUBINET_JIT`, unless that says "off".
    """
    default = os.environ.get("CUBINET_JIT", "").strip().lower() or "warn"
    _check_policy("CUBINET_JIT", default)
    if asked is None:
        return default
    _check_policy("jit", asked)
    return "off" if default == "off" else asked


def _check_policy(name: str, value: str) -> None:
    """Raise `ArgumentError` unless `value`, of the variable or argument `name`, is a JIT policy."""
    if value not in _POLICIES:
        raise ArgumentError(f"{name} must be 'on', 'warn' or 'off', not {value!r}")


def store_folder() -> str | None:
    """Return the local store's folder, or None if none is set and there is no home folder."""
    chosen = os.environ.get("CUBINET_CACHE")
    if chosen:
        return os.path.abspath(os.path.expanduser(chosen))
    for caches in os.environ.get("XDG_CACHE_HOME", ""), os.path.expanduser("~/.cache"):
        if os.path.isabs(caches):
            return os.path.join(caches, "cubinet")
    return None


def store_size() -> int:
    """Return the bytes that the local store is trimmed to."""
    return parse_size(os.environ.get("CUBINET_CACHE_SIZE") or _DEFAULT_STORE_SIZE, "CUBINET_CACHE_SIZE")


def shared_store_url() -> str:
    """Return the shared store's URL or folder, or "" if there is none."""
    return os.environ.get("CUBINET_REMOTE", "")


def shared_store_token() -> str:
    """Return the bearer token for a shared store over HTTP, or ""."""
    return os.environ.get("CUBINET_REMOTE_TOKEN", "").strip()


def shared_store_secret() -> str:
    """Return the secret that the shared store's entries must be signed with, or ""."""
    return os.environ.get("CUBINET_REMOTE_KEY", "").strip()


def shared_store_is_writable() -> bool:
    """Return whether builds upload to the shared store."""
    return os.environ.get("CUBINET_REMOTE_READONLY", "").lower() in ("", *_FALSE)


def miss_log_path() -> str:
    """Return the file that misses are logged to, or ""."""
    return os.environ.get("CUBINET_MISSES", "")


def chosen_nvcc() -> str:
    """Return the nvcc that the user names: "none" for no nvcc, or "" to search for one."""
    return os.environ.get("CUBINET_NVCC", "")


def chosen_host_compiler() -> str:
    """Return the host compiler that the user names, or "" to search for one."""
    return os.environ.get("CUBINET_CXX", "")


def native_is_wanted() -> bool:
    """Return whether kernels and launchers that are loaded from now on may use the C extension."""
    return os.environ.get("CUBINET_NATIVE", "").strip().lower() not in _FALSE


def debug_flags() -> frozenset[str]:
    """Return the words of `CUBINET_DEBUG`, which commas separate."""
    return frozenset(word.strip() for word in os.environ.get("CUBINET_DEBUG", "").split(",")) - {""}
