"""What every layer needs, and nothing about CUDA: errors, settings, tracing, keys, locks, schemas and wording."""

from .errors import (
    ArgumentError,
    BundleError,
    CompileError,
    DriverError,
    Error,
    JitWarning,
    KernelNotFound,
    LauncherError,
    ManifestError,
    ToolchainError,
    warn_caller,
)
from .imports import TYPE_CHECKING, Any, NamedTuple, on_demand
from .keys import digest, file_digest, record, record_key, record_lines, to_json
from .schema import Malformed, Maybe, expect, parse_json
from .wording import abbreviate, count, parse_size, show_path, show_size, suggest, with_reasons

__all__ = [
    "TYPE_CHECKING",
    "Any",
    "ArgumentError",
    "BundleError",
    "CompileError",
    "DriverError",
    "Error",
    "JitWarning",
    "KernelNotFound",
    "LauncherError",
    "Malformed",
    "ManifestError",
    "Maybe",
    "NamedTuple",
    "ToolchainError",
    "abbreviate",
    "atomic",
    "count",
    "debug",
    "digest",
    "expect",
    "file_digest",
    "locks",
    "on_demand",
    "parse_json",
    "parse_size",
    "record",
    "record_key",
    "record_lines",
    "regex",
    "settings",
    "show_path",
    "show_size",
    "suggest",
    "to_json",
    "warn_caller",
    "with_reasons",
]
