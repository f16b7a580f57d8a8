"""An image's table reads the same whether it is parsed at once or a slot at a time."""

import json

import pytest

from cubinet.base import Malformed, to_json
from cubinet.model import Facts, Table, encode_table, parse_arch

AWKWARD = '"kernels":[\n{},\n{}\n]'


def encoded(count):
    slots = [Facts(f"k{at}", (), {AWKWARD: at}, {}, registers=at) for at in range(count)]
    return slots, encode_table(parse_arch("sm_90"), 13000, b"code", b"", slots)


@pytest.mark.parametrize("count", [1, 128, 129, 1000])
def test_a_table_of_any_size_is_plain_json_with_the_same_slots(count):
    slots, data = encoded(count)
    assert data.count(b"\n") == (count + 1 if count > 128 else 0)
    for spelling in data, to_json(json.loads(data)):  # the second is how release 0.1 wrote it
        table = Table(spelling)
        assert [table.facts(slot) for slot in range(table.size)] == slots


def test_a_damaged_line_is_found_when_its_slot_is_needed():
    slots, data = encoded(200)
    table = Table(data.replace(b'"k7"', b'"k7'))
    assert table.facts(8) == slots[8]
    with pytest.raises(Malformed):
        table.facts(7)
    with pytest.raises(Malformed):
        Table(data[: len(data) // 2])
