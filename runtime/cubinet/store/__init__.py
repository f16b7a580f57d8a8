"""The caches of compiled shards: this machine's, and a shared one. Their layout is private, and may change."""

from .backends import redact
from .catalogue import Holding, add_to_catalogues, catalogued
from .local import LocalStore
from .shard import CompiledShard, Outside
from .stores import TRANSFERS, Found, Stores

__all__ = [
    "TRANSFERS",
    "CompiledShard",
    "Found",
    "Holding",
    "LocalStore",
    "Outside",
    "Stores",
    "add_to_catalogues",
    "catalogued",
    "redact",
]
