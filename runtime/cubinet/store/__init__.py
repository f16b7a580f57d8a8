"""The caches of compiled shards: this machine's, and a shared one. Their layout is private, and may change."""

from .backends import redact
from .catalogue import Holding, add_to_catalogues, catalogued
from .headers import PRESENT, TOOLKIT, Outside, file_marks
from .local import LocalStore
from .shard import CompiledShard
from .stores import TRANSFERS, Found, Stores

__all__ = [
    "PRESENT",
    "TOOLKIT",
    "TRANSFERS",
    "CompiledShard",
    "Found",
    "Holding",
    "LocalStore",
    "Outside",
    "Stores",
    "add_to_catalogues",
    "catalogued",
    "file_marks",
    "redact",
]
