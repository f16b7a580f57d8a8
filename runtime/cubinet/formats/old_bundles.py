"""Turns what bundles of formats 1 and 2 hold into today's records. No other module knows how they differ.

Only their entries and their images' tables do. Format 1 is format 2 with fewer of its optional fields, so both are
read alike. The reader imports this module only when it opens such a bundle.
"""

from __future__ import annotations

from collections.abc import Mapping

from ..base import Malformed, Maybe, expect
from ..model import EncodedImage, Param, Table, encode_table

_OldParameter = tuple[str | None, str, int, int | None, str, object]  # name, type, size, offset, kind, pointee
_SIGNATURE = [(Maybe(str), str, int, Maybe(int), str, Maybe(list))]
_LAYOUTS = Maybe([Maybe(int)])


def upgrade_entry(stored: object) -> dict[str, object]:
    """Return an old entry's fields as today's format has them."""
    fields: dict[str, object] = dict(expect(stored, dict))
    # These were left out where they had no value.
    fields["launcher"] = fields.get("launcher") or False
    fields["host"] = fields.get("host") or []
    fields["requires"] = fields.get("requires") or []
    fields["fixed_defines"] = fields.pop("steady", None) or {}
    fields["extension"] = ""
    fields["arch_list"] = []
    fields["uses_variables"] = False  # its tables do not say
    # `shard` was always a size. This flag said that the manifest had not given one.
    if fields.pop("any_shard", False):
        fields["shard"] = 0
    return fields


class OldTable(Table):
    """An old image's table, in which a signature spells out the type of each parameter.

    That leaves no room for a struct's members. Where they are known, the slot's `layouts` has an index into `types`.
    Slots are converted one at a time, so a look-up costs no more than in a new table.
    """

    def _params(self, signature: int, slot: Mapping[str, object]) -> tuple[Param, ...]:
        """Return the parameters of `signature`, with the layouts that `slot` gives them."""
        layouts = expect(slot.get("layouts"), _LAYOUTS) or ()
        key = (signature, *layouts)
        if key not in self._decoded_params:
            rows = expect(self._signatures[signature], _SIGNATURE)
            self._decoded_params[key] = self._convert(rows, dict(enumerate(layouts)))
        return self._decoded_params[key]

    def _convert(self, rows: list[_OldParameter], layouts: Mapping[int, int | None]) -> tuple[Param, ...]:
        """Turn a signature's rows into parameters. `layouts` has the index of a type for some of their positions."""
        params = []
        for position, (name, spelling, size, offset, kind, pointee) in enumerate(rows):
            layout = layouts.get(position)
            if layout is None:
                of_type = self._types.decode({"type": spelling, "size": size, "kind": kind, "pointee": pointee}).param
            else:
                of_type = self._types.get(layout).param
            if of_type.size != size:
                raise Malformed("a parameter does not match its layout")
            params.append(self._parameter(name, offset, of_type))
        return tuple(params)


def upgrade_table(image: EncodedImage) -> bytes:
    """Return the table that a build would write today for an old image."""
    # Types are copied as they are stored: recognising a library's types is left to whoever reads the new table.
    table = OldTable(image.table, interpret=lambda param: param)
    slots = map(table.facts, range(table.size))
    return encode_table(table.arch, table.least_driver, image.fatbin, image.host, slots)
