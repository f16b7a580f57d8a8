"""The caches of compiled shards: this machine's, and a shared one. Their layout is private, and may change."""

from .backends import redact
from .catalogue import Catalogues, Holding, add_to_catalogues
from .headers import PRESENT, TOOLKIT, Headers, Outside, file_marks
from .local import LocalStore
from .shard import CompiledShard
from .stores import TRANSFERS, Found, Stores

__all__ = [
    "PRESENT",
    "TOOLKIT",
    "TRANSFERS",
    "Catalogues",
    "CompiledShard",
    "Found",
    "Headers",
    "Holding",
    "LocalStore",
    "Outside",
    "Stores",
    "add_to_catalogues",
    "file_marks",
    "redact",
]
