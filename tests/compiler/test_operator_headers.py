"""Which operators a unit's headers declare."""

import pytest

from cubinet.compiler.extension.headers import header_texts


def declares(name, *sources):
    return f" {name}(" in header_texts(sources)["cubinet/operators/functions.h"]


@pytest.mark.parametrize(
    "source",
    [
        "x.logcumsumexp(0)",
        "x.logcum\\\nsumexp(0)",
        "f(1'000, x.logcumsumexp(0), 'a')",
        'f("//", x.logcumsumexp(0))',
        "f('\"', x.logcumsumexp(0), '\"')",
        'f(R"(")", x.logcumsumexp(0), "")',
        "#define CALL(a, b) x.log##a##b(0)\nCALL(cum, sumexp)",
        "x.C10_CONCATENATE(log, cumsumexp)(0)",
    ],
)
def test_an_operator_is_declared_however_it_is_named(source):
    assert declares("logcumsumexp", "int other;", source)


def test_a_number_can_be_part_of_a_pasted_name():
    assert declares("avg_pool3d", "#define POOL(n) at::avg_pool##n##d", "POOL(3)(x)")


@pytest.mark.parametrize(
    "source",
    ["// logcumsumexp", "/* \n logcumsumexp */", 'f("logcumsumexp")', "int log, cumsumexp, my_logcumsumexp;"],
)
def test_words_that_name_no_operator_change_no_header(source):
    assert header_texts([source]) == header_texts(["log"] if "int" in source else [])
    assert not declares("logcumsumexp", source)


def test_a_family_has_only_what_is_named():
    text = header_texts(["torch::linalg::inv(x)"])["cubinet/operators/factories.h"]
    assert " inv(" in text
    assert " eigh(" not in text
    assert "functional.h" not in text


@pytest.mark.parametrize("name", ["ATen/Functions.h", "ATen/MethodOperators.h", "ATen/Operators.h"])
def test_each_of_atens_lists_of_operators_brings_them_in(name):
    assert "#include <cubinet/operators/all.h>" in header_texts([""])[name]
