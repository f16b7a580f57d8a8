"""The functions that an extension's library calls by name. Stored wheels hold those names, so none may change.

They are all imported at once, because a destructor may be the first to need one, when Python can import no more.
"""

from . import (
    classes,
    conversions,
    enums,
    errors,
    functional,
    generators,
    gpus,
    indexing,
    libraries,
    modes,
    printing,
    tensors,
)

_ALL = (
    classes,
    conversions,
    enums,
    errors,
    functional,
    generators,
    gpus,
    indexing,
    libraries,
    modes,
    printing,
    tensors,
)

MODULES = {module.__name__.rpartition(".")[2]: module for module in _ALL}
