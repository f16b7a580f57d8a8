"""The caches of compiled shards: this machine's, and a shared one. Their layout is private, and may change."""

from ..base import TYPE_CHECKING, on_demand
from .headers import PRESENT, SYSTEM_HEADERS_SHAPE, TOOLKIT, HeaderChecker, SystemHeaders
from .local import LocalStore
from .memo import Memo, WatchedFiles, file_mark
from .shard import CompiledShard
from .stores import StoredShard, Stores, transfer_pool

if TYPE_CHECKING:
    from .backends import redact
    from .catalogue import CatalogueItem, Catalogues, add_to_catalogues
else:  # a build that has nothing to do needs none of these
    __getattr__ = on_demand(
        __name__, redact="backends", CatalogueItem="catalogue", Catalogues="catalogue", add_to_catalogues="catalogue"
    )

__all__ = [
    "PRESENT",
    "SYSTEM_HEADERS_SHAPE",
    "TOOLKIT",
    "CatalogueItem",
    "Catalogues",
    "CompiledShard",
    "HeaderChecker",
    "LocalStore",
    "Memo",
    "StoredShard",
    "Stores",
    "SystemHeaders",
    "WatchedFiles",
    "add_to_catalogues",
    "file_mark",
    "redact",
    "transfer_pool",
]
