"""`Bundle.extension`: loads an extension's library, and each source's kernels when one of them is first launched."""

from __future__ import annotations

import functools
from types import ModuleType
from typing import cast

from ..base import BundleError, DriverError, debug
from ..drivers import LibCuda, Refused, cuda
from ..formats import BundleReader, ListedVariant
from ..model import Image, dotted
from ..pytorch import load_extension
from .lookup import KernelGroup, Lookup


def extension_module(reader: BundleReader, group: KernelGroup, name: str) -> ModuleType:
    """Return the module of the extension `name`. A file that is opened again gives the same one."""
    _, placements = _only_variant(reader, name)
    if not placements:
        raise BundleError(f"{reader.label} is damaged: it lacks the library of {name}")
    library = reader.image(placements[0])._host
    find_module = functools.partial(_load_unit, reader, group, name)
    try:
        return load_extension(library, name, find_module, " ".join(group.identity))
    except Refused as error:
        raise ImportError(f"cannot import {name}: {error}", name=name) from None


def _only_variant(reader: BundleReader, name: str) -> ListedVariant:
    """Return the variant of an extension's entry, or of one of its sources."""
    entry = reader.entry(name)
    listed = reader.variant(entry.keys([entry.bind({})])[0]) if entry else None
    if not listed:
        raise BundleError(f"{reader.label} is damaged: it lacks {name}")
    return listed


def _load_unit(reader: BundleReader, group: KernelGroup, extension: str, unit: str) -> int:
    """Return the CUDA module of one source in the current context, or raise the reason why there is none."""
    variant, placements = _only_variant(reader, f"{extension}:{unit}")
    gpu = cuda.capability(cuda.current_device())
    lookup = Lookup(group, variant, placements, gpu, cuda.driver_version())
    for image in lookup:
        bind = functools.partial(_checked, image)
        try:
            module = group.modules.bind_module(variant, image, LibCuda(), cuda.context_id(), bind)
        except Refused as error:
            lookup.reject(f"{error.by} refused {image.arch} from {image.origin} ({error})")
        else:
            debug.log("ld", "%s: loaded %s from %s", variant, image.arch, image.origin)
            return module
    raise DriverError(f"cannot load the kernels of {variant} on a {dotted(gpu)} GPU: {'; '.join(lookup.reasons)}")


def _checked(image: Image, module: object) -> int:
    """Return `module`, once it has shown to be good. Under lazy loading, that takes finding a kernel in it."""
    handle = cast("int", module)
    if image._unit_kernels:
        LibCuda().find(handle, next(iter(image._unit_kernels)))
    return handle
