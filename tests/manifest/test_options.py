"""Flag lists as projects write them, and the targets that they name."""

import random
import subprocess

import pytest

import cubinet
from cubinet.compiler import compile_options, find_toolchain, parse_command, parse_options
from cubinet.compiler.options.nvcc_table import PLAIN, RULES
from cubinet.store import LocalStore
from cubinet_build._manifest import load_plan, parse_targets
from workspace import real_nvcc

KERNELS = "kernels:\n  k:\n    source: k.cu\n"


@pytest.fixture
def plan(ws, monkeypatch):
    monkeypatch.chdir(ws.root)

    def plan(options, head="archs: [sm_80]\n", tail="", archs=None):
        ws.write({"kernels.yaml": f"{head}options: {options}\n{KERNELS}{tail}"})
        return load_plan(["kernels.yaml"], parse_targets(archs))

    return plan


def targets(found):
    return " ".join(map(str, found.entries[0].archs))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("-O3 --threads 4 -t=0 -L/usr/lib -l cublas -c -o a/b.o -MD -MT x -MF x.d -x cu -v --keep -shared", "-O3"),
        ("-t4 -lcublas -Lbuild -Xlinker -lm -Xlinker -rpath=/x -cudart static -nodlink", ""),
        ("[-Xlinker, -rpath /x, -Xlinker=-z,now, -w]", "-w"),
        ("--generate-line-info --device-debug -std=c++11 --std c++03", "-lineinfo -G -std=c++14 --std c++14"),
        ("-Xcompiler -rdynamic -Xcompiler=-fPIC,-shared,-O2", "-Xcompiler=-fPIC,-O2"),
        (
            r"-Xcompiler -Wl,-rpath,/x -Xcompiler=-Wl\\,-z\\,now,-g -Xcompiler '-L /a -m64'",
            "-Xcompiler=-g -Xcompiler -m64",
        ),
        ("""--compiler-options ''"'"'-fPIC'"'"''""", "--compiler-options -fPIC"),
        (
            """["--compiler-options", "'-fPIC'", '-Xcompiler="-Wall","-w"']""",
            "--compiler-options -fPIC -Xcompiler=-Wall,-w",
        ),
        ("-Xcompiler -std=gnu++11,-fdebug-prefix-map=/a=/b", "-Xcompiler -std=gnu++14"),
        (r"-Xcompiler=-fsanitize=address\\,undefined", "-Xcompiler=-fsanitize=address,-fsanitize=undefined"),
        ("-forward-unknown-to-host-compiler -fPIC -Wall -Wl,-z -pipe", "-Xcompiler=-fPIC -Xcompiler=-Wall"),
        ("-O3;--use_fast_math;-Xptxas;-v", "-O3 --use_fast_math -Xptxas -v"),
        ("-O3 \\\n  -w", "-O3 -w"),
        ("['SHELL:-Xcudafe --diag_suppress=186']", "-Xcudafe --diag_suppress=186"),
        ("-Xptxas=--split-compile=4,-v -Xptxas -lineinfo", "-Xptxas=-v -Xptxas -lineinfo"),
        ("-dc -O3 -rdc false", "-O3"),
        ("-rdc=false -w --relocatable-device-code true -dc -O3", "-w -rdc=true -O3"),
        ("[-Xptxas=-v,-O0]", "-Xptxas=-v,-O0"),
        (
            "[-O3, --diag-suppress=39,161, -Xcompiler, -Wall,-fPIC,-O2]",
            "-O3 --diag-suppress=39,161 -Xcompiler -Wall,-fPIC,-O2",
        ),
        ("[-Xptxas=-v, -O0]", "-Xptxas=-v -O0"),
        ("[-w,-Xptxas,-v,-O3,--use_fast_math]", "-w -Xptxas -v -O3 --use_fast_math"),
    ],
)
def test_what_stays_in_the_key(plan, options, words):
    assert " ".join(plan(options).entries[0].options) == words


@pytest.mark.parametrize(
    ("top", "entry", "words"),
    [
        ("-dc -O3", "-w", "-rdc=true -O3 -w"),
        ("-dc -O3", "-rdc=false", "-O3"),
        ("-dc -O3", "-dc", "-O3 -rdc=true"),
        ("-rdc=false", "-dc", "-rdc=true"),
    ],
)
def test_an_entrys_rdc_overrides_the_one_at_the_top(plan, top, entry, words):
    assert " ".join(plan(top, tail=f"    options: {entry}").entries[0].options) == words


@pytest.mark.parametrize(
    ("options", "defines"),
    [
        ("-DA=1,B=2 -D=C -DD,E", {"A": "1", "B": "2", "C": "1", "D": "1", "E": "1"}),
        (r"-DS=\"a\ b\" -DL=1\\,2 -DF\(x\)=x", {"S": '"a b"', "L": "1,2", "F(x)": "x"}),
        (r"['-DL=1\,2', '-DS=\"a\"', '-DT=\"b c\"']", {"L": "1,2", "S": '"a"', "T": '"b c"'}),
        ("-DA=1,B", {"A": "1", "B": "1"}),
        ("-UA -DA -DB -UC,B", {}),
        ("-DA=2 -Xcompiler -DA=1,-D,B=3,-DC,-UC -Xcompiler -Wp,-DE=4", {"A": "2", "B": "3", "E": "4"}),
    ],
)
def test_defines_mean_what_they_mean_to_nvcc(plan, options, defines):
    found = plan(options)
    assert (found.entries[0].defaults, found.warnings) == (defines, [])


@pytest.mark.parametrize(
    ("options", "note"),
    [
        ('-O3 -DTAG="a"', 'TAG is defined as "a", quotes included, but a shell would pass -DTAG=a'),
        ("-std=c++11", "'-std=c++11' compiles as C++14"),
        ("-I/no/such/folder", "there is no folder /no/such/folder"),
        ("-ccbin g++", "'-ccbin g++' is left out"),
        ("-arch=sm_90", "the options ask for sm_90, compute_90, but archs has sm_80; archs is used"),
    ],
)
def test_surprises_are_noted(plan, ws, options, note):
    [warning] = plan(options).warnings
    assert warning.startswith("kernels.yaml:2: ")
    assert note in warning
    assert note in ws.cli("plan", "kernels.yaml").stderr


def test_one_error_lists_all_that_is_left(plan):
    with pytest.raises(cubinet.ManifestError) as caught:
        plan(
            "\n  - -ccbin=false\n  - -O3 --options-file=false\n  - -run",
            tail="    options: -Xcompiler -B/x,-O2 -O$(id)",
        )
    assert [line.split("'")[:2] for line in str(caught.value).splitlines()] == [
        [f"kernels.yaml:{line}: the option ", option]
        for line, option in [
            (3, "-ccbin=false"),
            (4, "--options-file=false"),
            (5, "-run"),
            (9, "-Xcompiler -B/x,-O2"),
            (9, "-O$(id)"),
        ]
    ]


@pytest.mark.parametrize(
    "option",
    [
        *("-Xptxas=-optf=false", "-Xptxas -v,--options-file,x", "-Xcompiler @x", "-Xcompiler -specs=x", "-run=false"),
        *("-Xcompiler= -O2", "-fplugin=x", "-Xcompiler -Wp,-imacros,x", "--run-args x", "-Xcicc -o,x", "-Xcompiler -I"),
        *("-G=false", "-x c++", "-Xnvlink -o,x", "-Xnvlink --options-file=x", "-Xnvlink --host-ccbin=x"),
    ],
)
def test_no_spelling_gets_a_refused_option_through(option):
    with pytest.raises(cubinet.ArgumentError, match=r"the (host compiler's )?option '"):
        parse_options(option)


def test_the_table_has_every_option_of_nvcc():
    lines = subprocess.run([real_nvcc(), "--help"], capture_output=True, text=True, check=True).stdout.splitlines()
    listed = [line.split() for line in lines if line.startswith("--")]
    assert len(listed) > 100
    for long, *rest in listed:
        shows_value = bool(rest) and not rest[0].startswith(("(", "--"))
        valued = shows_value or long == "--dependency-output"
        short_names = [word for word in rest if word.startswith("(-")]
        for name in long, *short_names:
            assert RULES[name.strip("(-)")].takes_value == valued, name


def test_any_words_give_plain_options_or_an_error():
    chance = random.Random(3)
    bits = [*(f"-{name}" for name in RULES), *[*" =,;\\\"'$`@/", "-D", "-Xcompiler", "-Xptxas", "a", "-Wl", "-O2"] * 25]
    passed = 0
    for _ in range(5000):
        try:
            words = parse_options("".join(chance.choices(bits, k=chance.randint(1, 6)))).words
        except cubinet.ArgumentError:
            continue
        passed += 1
        assert all(map(PLAIN.fullmatch, words))
        assert parse_options(words).words == words
        compile_options(words)
    assert passed > 200


@pytest.mark.parametrize(
    ("options", "archs"),
    [
        ("-arch sm_75 -arch=sm_80", "sm_80 compute_80"),
        ("-arch=sm_90a", "sm_90a compute_90 compute_90a"),
        ("-arch=compute_80 -code=sm_80,sm_86", "sm_80 compute_80:sm_86"),
        ("[-gencode, arch=compute_80,code=sm_80, -gencode=arch=compute_90,code=compute_90]", "sm_80 compute_90"),
        ('-O3 "--generate-code=arch=compute_80,code=[compute_80,sm_80]"', "sm_80 compute_80"),
        (r"-gencode=arch=compute_80,code=\"sm_80,compute_80\"", "sm_80 compute_80"),
        ("-gencode code=sm_100,arch=compute_100f", "sm_100f"),
    ],
)
def test_options_give_the_targets_where_archs_does_not(plan, options, archs):
    assert targets(plan(options, head="")) == archs
    assert targets(plan(options, head="", archs="89")) == "sm_89"
    assert not plan(options, head=f"archs: {archs}\n").warnings


def test_cmakes_architectures(plan, driver):
    assert targets(plan("-O3", "archs: 80-virtual;90a-real\n")) == "sm_90a compute_80"
    found = plan("-O3", "archs: native\n")
    assert (targets(found), found.warnings) == ("sm_90", ["kernels.yaml:1: 'native' stands for sm_90 on this machine"])
    found = plan("-O3", archs="all-major")
    assert {"sm_80", "sm_90"} <= set(targets(found).split()) <= set(targets(plan("-arch=all", "")).split())
    assert "sm_86" not in targets(found)
    assert [warning.split(" sm_")[0] for warning in found.warnings] == ["'all-major' stands for"]


def test_only_a_set_of_architectures_needs_a_compiler(plan, monkeypatch):
    monkeypatch.setenv("CUBINET_NVCC", "none")
    assert targets(plan("-O3", "archs: all\n", archs="80")) == "sm_80"
    with pytest.raises(cubinet.ManifestError, match=r":1: cannot tell what 'all' stands for: there is no nvcc"):
        plan("-O3", "archs: all\n")


def test_a_command_of_cmakes(ws):
    ws.write({"build/includes.rsp": '-I../inc -isystem "/opt/a b"', "build/first.h": ""})
    found = parse_command(
        r"ccache nvcc -forward-unknown-to-host-compiler -ccbin=/opt/g++-12 -DV=\"1.0\" --options-file includes.rsp "
        '-O3 "--generate-code=arch=compute_80,code=[sm_80]" -include first.h -fPIC -x cu -c ../k.cu -o k.o && rm k.d',
        str(ws / "build"),
    )
    assert (found.words, found.defines) == (("-O3", "-Xcompiler=-fPIC"), {"V": '"1.0"'})
    assert found.include_dirs == [(f"{ws / 'build'}/../inc", "plain"), ("/opt/a b", "system")]
    assert (found.forced, found.targets.names()) == ([(str(ws / "build/first.h"), False)], ["sm_80"])


PASTED = r"""
options: >-
  -forward-unknown-to-host-compiler -O3 -std=c++17 --expt-relaxed-constexpr -U__CUDA_NO_HALF_OPERATORS__ -DN=\"four\"
  -gencode arch=compute_80,code=sm_86 --threads 4 -t0 -lineinfo --ptxas-options=-v -Xfatbin -compress-all -fPIC
  -Xcudafe --diag_suppress=177 -Xcompiler "-Wall -rdynamic" -Xlinker -rpath -Xlinker /opt/lib -lcublas -L/opt/lib
  -include cstdint -include first.h -Xcompiler -include,early.h -I{toolkit} -isystem {toolkit}/cccl -c -o k.o
kernels:
  k: {{source: k.cu, template: {{A: 1}}, constants: {{value: VALUE}}}}
  debug: {{source: k.cu, function: k, template: {{A: 1}}, options: -G}}
"""


def test_a_pasted_list_builds_and_its_misses_compile_alike(ws):
    files = {
        "kernels.yaml": PASTED.format(toolkit=find_toolchain(LocalStore()).headers),
        "early.h": "#ifndef __CUDA_RUNTIME_H__\n#define EARLY 1000\n#endif",
        "first.h": "constexpr std::int32_t first = sizeof(float2) + sizeof(N);",
        "k.cu": "#include <cuda/std/limits>\nconstexpr int VALUE = EARLY + first + __CUDA_ARCH__;\n"
        "template <int A> __global__ void k(int* x) { *x = A; }",
    }
    ws.write(files).build()
    for a in 1, 2:
        image = ws.open().kernel("k", A=a).image("sm_86")
        assert image.constants["value"] == 1013 + (800 if a == 1 else 860)
        assert len(ws.open().kernel("debug", A=a).image("sm_86").fatbin) > len(image.fatbin)
    assert "same bytes" in ws.cli("verify", "out.cubinet", "--rebuild").stdout


def test_lineinfo_in_options_is_the_mode_for_that_entry(ws):
    def fatbin():
        return ws.open().kernel("scale", T="int", N=1).image("sm_80").fatbin

    ws.build("--mode", "lineinfo")
    by_mode = fatbin()
    ws.edit("kernels.yaml", "source:", "options: -lineinfo\n    source:")
    ws.build()
    assert fatbin() == by_mode


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("-O3 $(EXTRA)", "not expanded"),
        ("-c k.cu", "under 'source'"),
        ("x", "join"),
    ],
)
def test_a_stray_word_gets_the_hint_for_its_kind(text, hint):
    with pytest.raises(cubinet.ArgumentError, match=f"is no option; .*{hint}"):
        parse_options(text)


def test_cmakes_shell_prefix_may_stand_inside_a_list():
    assert parse_options("-O3;SHELL:-Xfatbin -compress-all").words == ("-O3", "-Xfatbin", "-compress-all")


@pytest.mark.parametrize("value", ["0", "false", "0.0f"])
def test_a_define_that_its_quotes_would_make_true_is_refused(value):
    with pytest.raises(cubinet.ArgumentError, match=f"as a string, but a shell would pass -DFAST={value};"):
        parse_options(f'-O3 -DFAST="{value}"')
