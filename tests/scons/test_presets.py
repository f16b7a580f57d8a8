"""The tool by its name, and what `CPPPATH` and `CPPDEFINES` give to the kernels."""

import pytest

import cubinet
from workspace import MANIFEST, SCALE

START = 'import cubinet_build\nenv = Environment(tools=["cubinet"])\n'
BUNDLE = 'env.KernelBundle("out.cubinet", "kernels.yaml")\n'
EXPORTING = MANIFEST + "    constants: {value: VALUE}\n"

FORMS = r"""
env["SEVEN"] = 7
env.Append(CPPDEFINES=["BARE", "EQUALS=2", ("PAIR", 3), ["LIST", 0], ("NONE", None), {"KEYED": 4}, "FROM=$SEVEN"])
env.Append(CPPDEFINES={"TYPE": "unsigned short", "ESCAPED": '\\"ab\\"', "SHIELDED": "'\"abc\"'", "SHELLS": '"5"'})
env.Append(CPPDEFINES=[("COMMAS", "1,2,3"), ("'TWICE(x)'", "'(2*x)'"), ("OWN", 1)])
"""
CHECKS = """
constexpr int commas[] = {COMMAS};
static_assert(BARE == 1 && EQUALS == 2 && PAIR == 3 && LIST == 0 && NONE == 1 && KEYED == 4 && FROM == 7);
static_assert(sizeof(TYPE) == 2 && sizeof(ESCAPED) == 3 && sizeof(SHIELDED) == 4 && SHELLS == 5);
static_assert(commas[2] == 3 && TWICE(4) == 8 && OWN == 2);
"""


def test_defines_in_each_form_are_what_a_compiler_would_get(ws):
    """They are added after the call, as SCons allows. The manifest's own come first."""
    ws.write({"SConstruct": START + BUNDLE + FORMS, "k.cu": CHECKS + SCALE})
    ws.write({"kernels.yaml": EXPORTING.replace("VALUE", "PAIR") + "defines: {OWN: 2}\n"}).scons()
    assert ws.constant() == 3
    assert "is up to date" in ws.scons().stdout
    ws.write({"k.cu": SCALE}).scons()
    ws.edit("SConstruct", '"PAIR", 3', '"PAIR", 4')
    assert "define PAIR changed from '3' to '4'" in ws.scons("--debug=explain").stdout
    assert ws.constant() == 4


@pytest.mark.slow
def test_folders_in_each_form_and_from_a_variant_dir(ws):
    script = """
        Import("env")
        env.Command("made/e.h", [], "echo '#define E 10000' > $TARGET")
        folders = ["beside", "#top", Dir("node"), ["$NAMED", "missing"], "made"]
        env.KernelBundle("out.cubinet", "kernels.yaml", CPPPATH=folders, CPPDEFINES="VALUE=A+B+C+D+E")
    """
    source = "".join(f"#include <{name}.h>\n" for name in "abcde") + SCALE
    top = 'env["NAMED"] = "#with space"\nSConscript("src/SConscript", "env", variant_dir="build")\n'
    ws.write({"SConstruct": START + top, "src/SConscript": script, "src/kernels.yaml": EXPORTING, "src/k.cu": source})
    ws.write({"src/beside/a.h": "#define A 1", "top/b.h": "#define B 10", "src/node/c.h": "#define C 100"})
    ws.write({"with space/d.h": "#define D 1000"})

    def value():
        return cubinet.open(ws / "build/out.cubinet").kernel("scale", T="int", N=1).image(80).constants["value"]

    ws.scons()
    assert value() == 11111
    assert "is up to date" in ws.scons().stdout
    ws.write({"src/beside/b.h": "#define B 20"}).scons()
    assert value() == 11121


def test_mistakes_are_one_line(ws):
    ws.write({"SConstruct": START + BUNDLE + "env['CPPDEFINES'] = ['1ST']"})
    assert "cannot use CPPDEFINES, which gives -D1ST: '1ST' is no macro name" in ws.scons(status=2).stderr
    ws.write({"SConstruct": START + BUNDLE.replace(")", ", arch=80)")})
    assert "KernelBundle has no keyword 'arch'; did you mean 'archs'?" in ws.scons(status=2).stderr
