"""An image's table gives back the facts that it was made of, and refuses those that cannot be."""

import json

import pytest

from cubinet.base import Malformed, to_json
from cubinet.model import Bits, Facts, LauncherFacts, Param, Pointee, Table, array_of, encode_table, parse_arch

AWKWARD = '"kernels":[\n{},\n{}\n]'
NUMBER = Param(None, "int", 4, 0, "int32")
POINTER = Param("x", "const int*", 8, 0, "pointer", Pointee("int32", 4, 4, True))
MEMBERS = (NUMBER._replace(name="flag", bits=Bits(1, 3)), array_of(NUMBER, [2, 3])._replace(name="grid", offset=4))
STRUCT = Param("p", "Params", 28, 8, "struct", members=MEMBERS)


def encoded(slots, host=b""):
    return encode_table(parse_arch("sm_90"), 13000, b"code", host, slots)


def numbered_slots(count):
    return [Facts(f"k{number}", (), {AWKWARD: number}, {}, registers=number) for number in range(count)]


@pytest.mark.parametrize("count", [1, 128, 129, 1000])
def test_a_table_of_any_size_is_plain_json_with_a_line_for_each_slot(count):
    slots = numbered_slots(count)
    data = encoded(slots)
    assert data.count(b"\n") == count + 1
    for spelling in data, to_json(json.loads(data)):
        table = Table(spelling)
        assert [table.facts(slot) for slot in range(table.size)] == slots


def test_a_damaged_line_is_found_when_its_slot_is_needed():
    slots = numbered_slots(200)
    data = encoded(slots)
    table = Table(data.replace(b'"k7"', b'"k7'))
    assert table.facts(8) == slots[8]
    with pytest.raises(Malformed):
        table.facts(7)
    with pytest.raises(Malformed):
        Table(data[: len(data) // 2])


def test_each_type_and_each_signature_is_stored_once():
    slots = [
        Facts("a", (POINTER, STRUCT), {}, {"g": "_g"}, variables={"g": NUMBER}),
        Facts("b", (POINTER, STRUCT), {}, {}),
        Facts("c", (STRUCT._replace(name=None, offset=None),), {}, {}),
    ]
    data = encoded(slots)
    assert [Table(data).facts(slot) for slot in range(3)] == slots
    stored = json.loads(data)
    assert [record["type"] for record in stored["types"]] == ["const int*", "int", "int[3]", "int[2][3]", "Params"]
    assert stored["signatures"] == [[["x", 0, 0], ["p", 8, 4]], [[None, None, 4]]]


@pytest.mark.parametrize(
    ("right", "wrong", "reason"),
    [
        (b'["p",8,3]', b'["p",8,9]', "a type is missing"),
        (b'["p",8,3]', b'["p",40000,3]', "a parameter has an impossible size"),
        (b'["p",8,3]', b'["p",8,3,0]', "a field is missing or has the wrong type"),
        (b'["grid",4,2,null]', b'["grid",4,3,null]', "nested too deeply"),
        (b'["grid",4,2,null]', b'["grid",8,2,null]', "a field lies outside its struct"),
        (b'"int32"', b'"int64"', "an impossible size"),
        (b'"signature":0', b'"signature":1', "a signature that its image lacks"),
    ],
)
def test_parts_that_do_not_fit_together_are_refused(right, wrong, reason):
    data = encoded([Facts("k", (STRUCT,), {}, {})])
    assert right in data
    with pytest.raises(Malformed, match=reason):
        Table(data.replace(right, wrong)).facts(0)


def test_a_kernel_is_its_own_only_kernel_and_a_launcher_has_those_that_it_launches():
    assert Facts("k", (), {}, {}, registers=8, spills=0).kernels == {"k": {"registers": 8, "spills": 0}}
    assert Facts("k", (), {}, {}).kernels == {"k": {}}
    launched = {"a": {"registers": 8}, "b": {"registers": 16}}
    for result in NUMBER, None:
        launcher = Facts("run", (POINTER,), {}, {}, launcher=LauncherFacts(0, result, launched), registers=16)
        assert Table(encoded([launcher], b"host code")).facts(0) == launcher
        assert launcher.kernels == launched
