"""Stored JSON is read as `json.loads` reads it, though a hit does not import that package."""

import json

import pytest

from cubinet.base import Malformed, parse_json

GOOD = [
    b'[1, -2.5e3, true, null, {"a": {"b": []}}, "\\u00e9\\ud83d\\ude00", 123456789012345678901234567890]\n',
    '["é"]'.encode(),
    b" [Infinity]",
    "[1]".encode("utf-8-sig"),
    "[1]".encode("utf-16-le"),
]
BAD = [b"", b"[1", b"[1,]", b"[1] 2", b"[1]\x0b", b'["\n"]', b'["\xff"]', b"[01]", b"[" * 200_000]


@pytest.mark.parametrize("text", GOOD, ids=range(len(GOOD)))
def test_a_value_is_the_one_that_json_gives(text):
    assert repr(parse_json(text, list)) == repr(json.loads(text))


def test_what_is_not_json_is_malformed_even_before_json_is_imported(ws):
    code = """
        from cubinet.base import Malformed, parse_json
        try:
            parse_json(b'["a', list)
        except Malformed as error:
            print(error)
    """
    assert ws.python(code).stdout == "it is not JSON\n"
    for text in BAD:
        with pytest.raises(Malformed, match="it is not JSON"):
            parse_json(text, list)
