"""The files that users keep, which every later cubinet must read: the bundle, with its listings, and the miss log."""

from ..base import TYPE_CHECKING, on_demand
from .bundle_reader import ROOT, BundleReader, ListedVariant, Placement, select_placements
from .zip import ZipReader, write_zip

if TYPE_CHECKING:
    from .bundle_writer import BundleContents, read_contents, write_bundle
    from .least_driver import DriverNeeds, driver_needs
    from .listing import ForcedInclude
    from .wheels import open_bundle, open_bundles, split_wheel_path
else:
    __getattr__ = on_demand(
        __name__,
        BundleContents="bundle_writer",
        read_contents="bundle_writer",
        write_bundle="bundle_writer",
        open_bundle="wheels",
        open_bundles="wheels",
        split_wheel_path="wheels",
        DriverNeeds="least_driver",
        driver_needs="least_driver",
        ForcedInclude="listing",
    )

__all__ = [
    "ROOT",
    "BundleContents",
    "BundleReader",
    "DriverNeeds",
    "ForcedInclude",
    "ListedVariant",
    "Placement",
    "ZipReader",
    "driver_needs",
    "listing",
    "misses",
    "open_bundle",
    "open_bundles",
    "read_contents",
    "select_placements",
    "split_wheel_path",
    "write_bundle",
    "write_zip",
]
