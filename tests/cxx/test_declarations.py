"""What is read from a C++ declaration, preprocessed or as it was written, and how tokens are split for that."""

import pytest

from cubinet.cxx import (
    agreed_names,
    are_kernels,
    bare_name,
    canonical,
    find_declarations,
    is_pack,
    parse_declaration,
    split_groups,
    template_argument,
    template_parameters,
    tokens,
)


def text_of(words):
    return canonical(" ".join(words))


def names(source, count, launcher=False):
    """Return the names that `source` gives the `count` parameters of `f`."""
    return agreed_names(find_declarations([source.encode()], "f", launcher), count)


@pytest.mark.parametrize(
    ("text", "groups"),
    [
        ("f<int>(a, b)", "f <int> (a,b)"),
        ("A<B<1>>[2]", "A <B<1>> [2]"),
        ("A<(1 > 2)>", "A <(1>2)>"),
        ("(a < b) > c", "(a<b) > c"),
        ("1 < 2 > 0", "1 < 2 > 0"),
        ("a < b, Box<c>", "a < b , Box <c>"),
        ("<int N, bool B = N < 3>", "<int N,bool B=N<3>"),
        ("int array, std::array<int, 2>", "int array , std :: array <int,2>"),
        ("] ( a", "] ( a"),
    ],
)
def test_brackets_are_paired_and_comparisons_are_not(text, groups):
    assert " ".join(text_of(group) for group in split_groups(tokens(text))) == groups


def test_values_are_split_by_the_same_rules():
    assert [is_pack(value) for value in ("", "a,b", "P<a,b>", "f(a,b)", "1<2,3")] == [True, True, False, False, True]
    assert [template_argument(value) for value in ("a>b", "(a>b)", "P<a>")] == ["(a>b)", "(a>b)", "P<a>"]
    assert bare_name("ns::Gemm<Box<T>::type>::run<(1>2)>") == "run"


@pytest.mark.parametrize(
    ("parameter", "name", "type_", "default"),
    [
        ("const float* __restrict__ x = nullptr", "x", "const float*", "nullptr"),
        ("Pair<int, 2> p = {1, f(2, 3)}", "p", "Pair<int,2>", "{1,f(2,3)}"),
        ("bool small = N < 3", "small", "bool", "N<3"),
        ("int x[4]", "x", "int[4]", ""),
        ("int (&row)[4]", "row", "int(&)[4]", ""),
        ("int (&&row)[4]", "row", "int(&&)[4]", ""),
        ("float (*op)(int a)", "op", "float(*)(int a)", ""),
        ("[[maybe_unused]] int n __attribute__((unused))", "n", "int", ""),
        ("Ts... rest", "rest", "Ts...", ""),
        ("unsigned long = 1", "", "unsigned long", "1"),
        ("const __grid_constant__ Params", "", "const __grid_constant__ Params", ""),
        ("typename T::type", "", "typename T::type", ""),
        ("const decltype(x)", "", "const decltype(x)", ""),
    ],
)
def test_a_parameter_keeps_its_name_type_and_default(parameter, name, type_, default):
    parsed, last = parse_declaration(tokens(f"void f({parameter}, int last)")).parameters
    assert (parsed.name, text_of(parsed.type), text_of(parsed.default)) == (name, type_, default)
    assert last.name == "last"


@pytest.mark.parametrize(
    ("declaration", "name", "template"),
    [
        ("static decltype(g(1)) f(int x) noexcept(true)", "f", None),
        ("__attribute__((global)) void __launch_bounds__(64) f(int x)", "f", None),
        ("int ::ns::f(int x)", "ns::f", None),
        (
            "template <class T, int = 2> requires (sizeof(T) > 1) auto Box<T>::f(T x) -> decltype(x)",
            "Box::f",
            ["T", ""],
        ),
        ("template <> void f<char>(char x)", "f", []),
    ],
)
def test_the_function_is_found_among_attributes_and_macros(declaration, name, template):
    parsed = parse_declaration(tokens(declaration))
    assert (parsed.name, [parameter.name for parameter in parsed.parameters]) == (name, ["x"])
    if template is None:
        assert parsed.template is None
    else:
        assert [parameter.name for parameter in parsed.template] == template


def test_what_declares_no_new_function_is_told_apart():
    assert parse_declaration(tokens("int x = (1)")) is None
    assert parse_declaration(tokens("extern template void f<1>(int)")).is_instantiation


def test_names_are_those_on_which_the_declarations_agree():
    assert names("__global__ void f(int a, int b, int); __global__ void f(int a, int c, int d) {}", 3) == [
        "a",
        None,
        "d",
    ]
    assert names("int f(int a); int f(int b) { return f(b); }", 1, launcher=True) == ["b"]
    assert names("template <class... T> __global__ void f(T... a);", 1) == [None]
    assert names("template <class... T> __global__ void f(Tuple<T...> a);", 1) == ["a"]


def test_comments_are_passed_over_wherever_they_end():
    for length in range(0, 5000, 250):
        comment = "/* f(int no); " + "x\n" * (length // 2) + "void */"
        assert names(f"{comment} __global__ void f(int a, {comment} int b);", 2) == ["a", "b"]


def test_a_semicolon_in_a_default_does_not_end_the_list():
    assert names('int f(const char* a = ";",' + " " * 1000 + "int b);", 2, launcher=True) == ["a", "b"]


def test_a_list_that_is_too_long_to_read_hides_only_its_own_names():
    source = ("template <int N> __global__ void f(int a" + " " * 10_000 + ");").encode()
    assert names(source.decode(), 1) == [None]
    assert are_kernels(find_declarations([source], "f", True))
    assert template_parameters([source], "f", False) == [["N"]]
