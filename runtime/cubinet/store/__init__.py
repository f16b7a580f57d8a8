"""The caches of compiled shards: this machine's, and a shared one. Their layout is private, and may change."""

from .backends import redact
from .catalogue import CatalogueItem, Catalogues, add_to_catalogues
from .headers import PRESENT, TOOLKIT, Headers, SystemHeaders, file_marks
from .local import LocalStore
from .shard import CompiledShard
from .stores import TRANSFERS, StoredShard, Stores

__all__ = [
    "PRESENT",
    "TOOLKIT",
    "TRANSFERS",
    "CatalogueItem",
    "Catalogues",
    "CompiledShard",
    "Headers",
    "LocalStore",
    "StoredShard",
    "Stores",
    "SystemHeaders",
    "add_to_catalogues",
    "file_marks",
    "redact",
]
