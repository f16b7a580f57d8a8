"""Seeded property tests of what reads a project as it finds it: its commands, its C++, and its compilers' words."""

import contextlib
import json
import os

from hypothesis import given
from hypothesis import strategies as st

import cubinet
from cubinet.compiler.diagnostics import errors_in, split_log
from cubinet.compiler.extension.words import Words, standard_names_in
from cubinet.cxx import agreed_names, demangled, find_declarations, template_parameters
from cubinet_build._scan.inputs.database import read_database
from cubinet_build._setup.targets import as_arch_list, listed_targets
from test_parsers import mutate, seeded

COMMAND = b"""cd . && export CPATH=a:$CPATH; env -u X A=1 sh -ec 'ccache nvcc @a.rsp -Xcompiler @b.rsp -c "k.cu"'"""
COMMAND_BITS = [*" ;&|'\"\\\n@=$`-\xff", "cd ", "sh -c ", "nvcc ", "@a.rsp ", "-C ", "-Xcompiler ", "g++ ", "-x cu "]
SOURCE = rb"""
namespace ns { inline namespace v1 {
/* run(int wrong) */ const char* text = R"x(run(int wrong);)x";
template <class T, int N = (1 > 2), class... Rest>
[[nodiscard]] static std::pair<T, int> run(const T* __restrict__ x, void (*done)(int), int n = f<1, 2>(';')) { }
} }
"""
SOURCE_BITS = [*"(){}[]<>,;:=*&\"'\\\n#\xff", "/*", "*/", "//", 'R"(', "run(", "...", "::", "template ", "operator"]
LOG = b"""\
In file included from k.cu:1:
a.h:2:3: warning: unused variable 'x' [-Wunused]
    2 | int x;
      |     ^
k.cu(4): error: identifier "y" is undefined
          detected during instantiation of "void k<T>() [with T=int]" at line 9
ptxas k.ptx, line 5; fatal   : Parsing error
1 error detected in the compilation of "k.cu".
"""
LOG_BITS = [*'():\n "|^\0\xff', ": error: ", ": warning #177-D: ", ": note: ", "Remark: ", "\x1b[1m", "\r"]


def changed_text(data, original, bits):
    return mutate(data, original, bits).decode("latin-1")


def test_compile_commands(ws):
    ws.write({"a.rsp": "-DA=1 -arch=sm_80", "b.rsp": "-fPIC"})

    def read(command):
        ws.write({"db.json": json.dumps([{"directory": str(ws.root), "file": "k.cu", "command": command}])})
        return [os.path.basename(file.path) for file in read_database(str(ws / "db.json"), [], with_cxx=True)]

    @seeded
    @given(st.data())
    def check(data):
        with contextlib.suppress(cubinet.ArgumentError):
            assert read(changed_text(data, COMMAND, COMMAND_BITS)) == ["k.cu"]

    assert read(COMMAND.decode()) == ["k.cu"]
    check()


def test_declarations_and_words():
    def read(source):
        text = source.decode("latin-1")
        names = agreed_names(find_declarations([source], "ns::run", launcher=True), 3)
        template = template_parameters([source], "ns::run", launcher=True)
        return names, template, Words([text]).can_spell("wrong"), standard_names_in(text)

    @seeded
    @given(st.data())
    def check(data):
        source = mutate(data, SOURCE, SOURCE_BITS)
        names, *_ = read(source)
        assert all(name in source.decode("utf-8", "replace") for name in names if name)

    assert read(SOURCE) == (["x", "done", "n"], [["T", "N", "Rest"]], False, {"pair"})
    check()


def test_mangled_names():
    symbol = b"_ZN2ns12_GLOBAL__N_13runIfLi8EEEvPKT_PFviE"

    @seeded
    @given(st.data())
    def check(data):
        assert demangled("_Z" + changed_text(data, symbol[2:], [*"NIEPKT_S0123456789L$."]))

    assert demangled(symbol.decode()) == "void ns::run<float, 8>(float const*, void (*)(int))"
    check()


def test_a_failed_compiles_log_always_has_something_to_show():
    @seeded
    @given(st.data())
    def check(data):
        log = changed_text(data, LOG, LOG_BITS)
        assert 0 < len(errors_in(log)) <= len(split_log(log))

    assert (len(errors_in(LOG.decode())), len(split_log(LOG.decode()))) == (2, 4)  # with the summary
    check()


def test_pytorchs_list_of_targets(monkeypatch):
    def read(text):
        monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", text)
        return as_arch_list(listed_targets())

    original = b"7.5;Ada 9.0a,12.0+PTX"

    @seeded
    @given(st.data())
    def check(data):
        with contextlib.suppress(cubinet.ArgumentError):
            listed = read(changed_text(data, original, [*" ;,.+af019\xb2", "+PTX", "sm_", "all"]))
            assert read(listed) == listed

    assert read(original.decode()) == "7.5;8.9+PTX;9.0a;12.0+PTX"
    check()
