"""What an entry's stored options mean to a compile."""

import pytest

import cubinet
from cubinet.compiler import compile_options, parse_options


def record(flags):
    return compile_options(parse_options(flags).words)


@pytest.mark.parametrize(
    ("field", "with_it", "without_it"),
    [
        ("debug", "--device-debug", "-lineinfo"),
        ("has_line_table", "-G", "-O3"),
        ("has_line_table", "--generate-line-info", "-g"),
        ("has_line_table", "-Xptxas=-v,-lineinfo", "-Xptxas=-v"),
        ("has_line_table", "-Xcicc -O2", "-Xptxas -O2"),
        ("relocatable", "-dc", "-dc -rdc=false"),
        ("optimises_at_link", "-gencode arch=compute_80,code=lto_80", "-dc"),
        ("links", "-dlto", "-rdc=false"),
        ("wants_statistics", "-res-usage", "-v"),
        ("wants_statistics", "-Xptxas -O2,-v", "-Xlinker -v"),
        ("sets_compress_mode", "--compress-mode size", "-Xfatbin -compress-all"),
        ("per_thread_stream", "--default-stream per-thread", "-default-stream=per-thread -default-stream=legacy"),
    ],
)
def test_each_spelling_sets_its_field(field, with_it, without_it):
    assert getattr(record(with_it), field)
    assert not getattr(record(without_it), field)


@pytest.mark.parametrize(
    ("flags", "mode", "words"),
    [
        ("-O3", "release", "-O3"),
        ("-O3 -lineinfo", "lineinfo", "-lineinfo -O3"),
        ("-O3 -lineinfo", "debug", "-G -O3"),
        ("-G -Xptxas -lineinfo", "lineinfo", "-G -Xptxas -lineinfo"),
        ("-dlto -dc -w", "release", "-w -rdc=true"),
    ],
)
def test_nvcc_gets_the_modes_option_and_the_entrys(flags, mode, words):
    assert record(flags).in_mode(mode).nvcc_words == words.split()


def test_values_are_parted_from_names_however_they_are_spelled():
    options = record("--std c++17 -Xnvlink=-w,-v -UA --nvlink-options -g")
    assert [(flag.name, flag.value) for flag in options.flags[:3]] == [
        ("std", "c++17"),
        ("Xnvlink", "-w,-v"),
        ("U", "A"),
    ]
    assert options.nvlink_words == ("-w", "-v", "-g")


@pytest.mark.parametrize(
    "words",
    [
        ("-O$(id)",),
        ("-O3 -run",),
        ("-ccbin=false",),
        ("-o", "out"),
        ("-Iinclude",),
        ("-Xcompiler", "-fplugin=x"),
        ("-Xptxas",),
        ("-Xptxas", "-t4 --options-file=x"),
        ("-t4", "k.cu"),
    ],
    ids=" ".join,
)
def test_stored_words_that_the_parser_would_not_give_are_refused(words):
    with pytest.raises(cubinet.CompileError, match="cannot pass on the options"):
        compile_options(words)


def test_stored_words_without_effect_never_reach_nvcc():
    words = ("-t4", "-rdc=true", "-Xlinker", "-run", "-O3", "-L$(id)", "--relocatable-device-code=false")
    assert compile_options(words).nvcc_words == ["-O3"]
