"""A compile reads the same headers as plain nvcc with the same options, or there is an error.

`HEADER_SEEDS=200 pytest tests/compiler/test_headers.py` tries more random projects.
"""

import json
import os
import random
import re
import subprocess

import pytest

import cubinet
import cubinet_build
from cubinet.compiler import parse_options
from workspace import real_nvcc

FOLDERS = ["src", "one", "two", "three"]
OWN = ["a.h", "b.h", "sub/a.h"]
SHADOWS = ["features.h", "math_constants.h", "iso646.h"]  # the first is included by the system's headers alone
FILES = [f"{folder}/{name}" for folder in FOLDERS for name in OWN + SHADOWS]
FOLDER_OPTIONS = [
    *["-I{}", "-isystem {}"] * 3,
    *("--include-path={}", "-Xcompiler -I{}", "-Xcompiler -isystem,{}", "-Xcompiler -iquote,{}"),
    "-Xcompiler -idirafter -Xcompiler {}",
]
TALLY = "".join(f"#ifndef SEEN{bit}\n#define SEEN{bit} 0\n#endif\n" for bit in range(len(FILES)))
TALLY += f"constexpr int seen = {' + '.join(f'SEEN{bit}' for bit in range(len(FILES)))};\n"
KERNEL = "__global__ void k(int* x) { *x = 1; }\n"


class Project:
    """Each header that is read adds its own bit to the constant `seen`."""

    def __init__(self, ws, seed):
        self.ws = ws
        self.chance = random.Random(seed)
        self.computed = self.chance.random() < 0.4
        ws.write({f"{folder}/keep": "" for folder in FOLDERS})
        for path in FILES:
            if self.chance.random() < (0.5 if path.partition("/")[2] in OWN else 0.12):
                self.toggle(path)
        lines = [self.include(OWN + SHADOWS[1:]) for _ in range(4)]
        ws.write({"src/k.cu": "".join(lines) + TALLY + KERNEL})
        self.choose_options()

    def include(self, names, word="include"):
        name = self.chance.choice(["<{}>", '"{}"']).format(self.chance.choice(names))
        if word == "include" and self.computed and self.chance.random() < 0.4:
            return f"#undef NAME\n#define NAME {name}\n#if __has_include(NAME)\n#include NAME\n#endif\n"
        return f"#if __has_{word}({name})\n#{word} {name}\n#endif\n"

    def toggle(self, path):
        """Remove the header at `path`, or write it if there is none."""
        bit = FILES.index(path)
        name = path.partition("/")[2]
        if (self.ws / path).exists():
            (self.ws / path).unlink()
        elif name == "features.h":
            self.ws.write({path: f"#define SEEN{bit} {1 << bit}\n#include_next <features.h>\n"})
        else:
            body = self.chance.choice(["", self.include(OWN), self.include([name], "include_next")])
            self.ws.write({path: f"#ifndef SEEN{bit}\n#define SEEN{bit} {1 << bit}\n{body}#endif\n"})

    def choose_options(self):
        chance = self.chance
        kinds = chance.choice([FOLDER_OPTIONS[:2], FOLDER_OPTIONS, FOLDER_OPTIONS])
        options = [chance.choice(kinds).format(chance.choice(FOLDERS)) for _ in range(chance.randint(2, 5))]
        if chance.random() < 0.3:
            header = chance.choice([*OWN, *(path for path in FILES if path.endswith("b.h"))])
            options.append(chance.choice(["-include {}", "-Xcompiler -include,{}"]).format(header))
        chance.shuffle(options)
        self.options = " ".join(options)
        self.listed = [path for path in FILES if chance.random() < 0.7] if chance.random() < 0.5 else []

    def edit(self):
        if self.chance.random() < 0.25:
            self.choose_options()
        for path in self.chance.sample(FILES, 2):
            self.toggle(path)

    def by_nvcc(self):
        command = [real_nvcc(), "-E", *self.options.split(), "src/k.cu"]
        result = subprocess.run(command, cwd=self.ws.root, capture_output=True, text=True, check=False)
        found = re.search(r"constexpr int seen =([^;]*);", re.sub(r"(?m)^#.*", "", result.stdout))
        return None if result.returncode else sum(map(int, found[1].split("+")))

    def by_cubinet(self):
        headers = [path for path in self.listed if (self.ws / path).exists()]
        entry = {"source": "src/k.cu", "options": self.options, "headers": headers, "constants": {"seen": "seen"}}
        self.ws.write({"kernels.yaml": json.dumps({"archs": "sm_80", "kernels": {"k": entry}})})
        cubinet_build.build([self.ws / "kernels.yaml"], self.ws.bundle)
        return self.ws.open().kernel("k").image("sm_80").constants["seen"]


def names(bits):
    """Return the headers that a value of `seen` stands for, or None for a failed compile."""
    if bits is None:
        return None
    return [path for bit, path in enumerate(FILES) if bits >> bit & 1]


@pytest.mark.parametrize("seed", range(int(os.environ.get("HEADER_SEEDS", "6"))))
def test_random_projects_read_the_same_headers_as_under_nvcc(ws, seed):
    project = Project(ws, seed)
    for _ in range(3):
        expected = project.by_nvcc()
        refusal = ""
        try:
            assert names(project.by_cubinet()) == names(expected), project.options
        except cubinet.Error as error:
            refusal = str(error)
        if refusal and expected is not None:  # only for what no plain #include names
            assert "'headers'" in refusal
            assert project.computed or "features.h" in refusal, project.options
        project.edit()


def manifest(tail="", source="k.cu"):
    return f"archs: [sm_80]\nkernels:\n  k: {{source: {source}, constants: {{value: VALUE}}, {tail}}}\n"


def value(ws):
    return ws.open().kernel("k").image("sm_80").constants["value"]


@pytest.mark.parametrize(
    "top",
    [
        "#define H <c.h>\n#include H",
        "#define STR(x) #x\n#define TEXT(x) STR(x)\n#define GLUE(a, b) a##b\n#include TEXT(GLUE(c, ).h)",
        "#define HAS(x) __has_include(x)\n#if HAS(<new.h>)\n#endif\n#define VALUE 1",
    ],
)
def test_a_header_that_only_a_macro_would_find_is_named(ws, top):
    files = {"k.cu": f"{top}\n{KERNEL}", "high/keep": "", "low/c.h": "#define VALUE 1"}
    ws.write({**files, "kernels.yaml": manifest("include_dirs: [high, low], headers: low/*.h")}).build()
    ws.write({"high/c.h": "#define VALUE 2", "high/new.h": ""})
    assert re.search(r"copy of high/(c|new)\.h, ", ws.failure())


def test_a_file_that_is_asked_about_by_its_absolute_path(ws, tmp_path):
    top = f'#if __has_include("{tmp_path}/flag")\n#define VALUE 2\n#else\n#define VALUE 1\n#endif\n'
    ws.write({"k.cu": top + KERNEL, "kernels.yaml": manifest()}).build()
    (tmp_path / "flag").touch()
    assert (ws.build()["compiled"], value(ws)) == (1, 2)
    (tmp_path / "flag").unlink()
    assert (ws.build()["compiled"], value(ws)) == (1, 1)


def test_each_entrys_own_folders_are_checked(ws):
    ws.write({"k.cu": KERNEL, "clean/keep": "", "vendor/features.h": ""})
    for order in ("clean", "vendor"), ("vendor", "clean"):
        entries = "".join(f"  {name}: {{source: k.cu, function: k, include_dirs: {name}}}\n" for name in order)
        assert "vendor/features.h" in ws.write({"kernels.yaml": f"archs: 80\nkernels:\n{entries}"}).failure()


def test_jit_notices_a_header_that_would_shadow_the_toolkits(ws):
    def image(folder):
        return cubinet.jit(KERNEL, "k", options=["-I", str(ws / folder)]).image("sm_80")

    ws.write({"clean/vector_types.h": "#error found beside its includer", "vendor/cuda_runtime.h": ""})
    assert image("clean").origin == "jit"
    with pytest.raises(cubinet.CompileError, match=r"vendor/cuda_runtime\.h"):
        image("vendor")
    ws.write({"clean/features.h": ""})
    with pytest.raises(cubinet.CompileError, match=r"clean/features\.h"):
        image("clean")


@pytest.mark.parametrize("nvcc", ["", "none"], ids=["nvcc", "nvrtc"])
def test_jit_takes_a_pasted_list(ws, monkeypatch, nvcc):
    ws.write({"first.h": "#include <n.h>", "late/n.h": "#error", "early/n.h": "struct Wide { char bytes[24]; };"})
    monkeypatch.chdir(ws.root)
    if nvcc:
        monkeypatch.setenv("CUBINET_NVCC", nvcc)
    options = "-isystem late -Iearly -include first.h -G -lineinfo -t 2 -lm -gencode arch=compute_90a,code=sm_90a"
    image = cubinet.jit("__global__ void k(Wide w) {}", "k", options=options).image("sm_90")
    assert (str(image.arch), image.params[0].size) == ("sm_90a", 24)


def test_another_toolkits_folder_gives_only_its_other_libraries(ws):
    files = {"cuda/crt/host_config.h": "#error", "cuda/cuda_fp16.h": "#error", "cuda/lib.h": "#define VALUE 2"}
    ws.write({**files, "k.cu": f"#include <cuda_fp16.h>\n#include <lib.h>\n{KERNEL}"})
    result = ws.write({"kernels.yaml": manifest("options: -Icuda")}).cli("build", "kernels.yaml", "-o", "out.cubinet")
    assert "the include dir cuda belongs to another CUDA toolkit" in result.stderr
    assert value(ws) == 2


def test_a_system_folders_warnings_are_no_errors(ws):
    ws.write({"lib/l.h": "#define VALUE 1\n#define VALUE 2\n", "k.cu": f"#include <l.h>\n{KERNEL}"})
    ws.write({"kernels.yaml": manifest("options: -isystem lib -Werror all-warnings")}).build()
    assert value(ws) == 2


def test_a_system_folder_is_searched_after_the_plain_ones_and_the_toolkits(ws):
    files = {
        "k.cu": f"#include <math_constants.h>\n#include <a.h>\n{KERNEL}",
        "system/math_constants.h": "#error the toolkit has this header too",
        "system/a.h": "#define VALUE 1",
        "plain/keep": "",
    }
    ws.write({**files, "kernels.yaml": manifest("options: -isystem system -I plain")}).build()
    assert value(ws) == 1
    ws.write({"plain/a.h": "#define VALUE 2"}).build()
    assert value(ws) == 2


def test_a_system_folders_warnings_are_not_shown(ws):
    ws.write({"lib/l.h": "#define VALUE 1\n#define VALUE 2\n", "k.cu": f"#include <l.h>\n{KERNEL}"})
    ws.write({"kernels.yaml": manifest("options: -isystem lib")})
    assert "redefined" not in ws.cli("build", "kernels.yaml", "-o", "out.cubinet").stderr


@pytest.mark.parametrize(
    "top",
    [
        "#define HAS(x) __has_include(#x)\n#if HAS(new.h)",
        "#define HAS(x) __has_include(<x>)\n#if HAS(bare)",
        "#define TEXT(x) #x\n#define HAS(x) __has_include(TEXT(n##x.h))\n#if HAS(ew)",
        "#define HAS __has_include\n#if HAS(<new.h>)",
        f"#if __has_include(/*{' ' * 600}*/ <new.h>)",
    ],
    ids=["quoted", "bare", "pasted", "renamed", "commented"],
)
def test_a_header_that_a_macro_asks_about_is_not_silently_missing(ws, top):
    files = {
        "k.cu": f"{top}\n#define VALUE 2\n#else\n#define VALUE 1\n#endif\n{KERNEL}",
        "inc/new.h": "",
        "inc/bare": "",
    }
    ws.write({**files, "kernels.yaml": manifest("include_dirs: inc")})
    assert re.search(r"copy of inc/(new\.h|bare), ", ws.failure())


def test_an_include_that_is_spelled_with_a_digraph(ws):
    files = {"k.cu": f'%:include "math_constants.h"\n{KERNEL}', "math_constants.h": "#define VALUE 2"}
    ws.write({**files, "kernels.yaml": manifest()}).build()
    assert value(ws) == 2


@pytest.mark.parametrize("options", ["-I-", "-Xcompiler -I-", r"-Xcompiler -Wp\,-Iinc"])
def test_options_that_reorder_the_search_in_other_ways_are_refused(options):
    with pytest.raises(cubinet.ArgumentError, match=r"the option '-[IX]"):
        parse_options(options)


PASTE = "#define TEXT_(x) #x\n#define TEXT(x) TEXT_(x)\n#define JOIN_(a, b) a##b\n#define JOIN(a, b) JOIN_(a, b)\n"
TWO_OR_ONE = "#define VALUE 2\n#else\n#define VALUE 1\n#endif\n"


@pytest.mark.parametrize(
    "top",
    [
        "#if __has_include(TEXT(JOIN(tuned_, __CUDA_ARCH__).h))",
        "#define HAS(...) __has_include(<JOIN(__VA_ARGS__).h>)\n#define N 800\n#if HAS(tuned_, N)",
        "#include <sys/cdefs.h>\n#define NAME TEXT(__CONCAT(tuned_, 800).h)\n#if __has_include(NAME)\n#undef NAME",
    ],
    ids=["the compiler's", "variadic", "the system's"],
)
def test_a_header_that_any_macro_asks_about_is_not_silently_missing(ws, top):
    source = f"{PASTE}{top}\n{TWO_OR_ONE}#undef NAME\n{KERNEL}"
    ws.write({"k.cu": source, "inc/tuned_800.h": "", "kernels.yaml": manifest("include_dirs: inc")})
    assert "copy of inc/tuned_800.h, " in ws.failure()


def test_an_edit_that_makes_a_macro_ask_about_another_header_is_noticed(ws):
    source = f"{PASTE}#define N 1\n#if __has_include(TEXT(JOIN(tuned_, N).h))\n{TWO_OR_ONE}{KERNEL}"
    ws.write({"k.cu": source, "inc/tuned_2.h": "", "kernels.yaml": manifest("include_dirs: inc")}).build()
    ws.edit("k.cu", "define N 1", "define N 2")
    assert "copy of inc/tuned_2.h, " in ws.failure()
    ws.write({"kernels.yaml": manifest("include_dirs: inc, headers: inc/*.h")}).build()
    assert value(ws) == 2


@pytest.mark.parametrize(
    ("top", "header", "message"),
    [
        ('#define NAME "own.h"\n#if __has_include(NAME)\n#endif', "own.h", r"copy of .*inc/own\.h"),
        ("#define NAME <cuda_fp16.h>\n#include NAME", "cuda_fp16.h", r"copy of .*inc/cuda_fp16\.h"),
        ("#include <cuda/std/array>", "cuda/std/__cccl/version.h", r"copy of .*/version\.h"),
        (f"{PASTE}#if __has_include(TEXT(JOIN(a, b)))\n#endif", "own.h", "cannot tell which header"),
    ],
    ids=["query", "include", "shadow", "pasted"],
)
def test_nvrtc_does_not_silently_miss_a_header_either(ws, monkeypatch, top, header, message):
    monkeypatch.setenv("CUBINET_NVCC", "none")
    ws.write({f"inc/{header}": "", "clean/keep": ""})
    source = f"{top}\n__global__ void k() {{}}"
    with pytest.raises(cubinet.CompileError, match=message):
        cubinet.jit(source, "k", options=["-I", str(ws / "inc")]).image("sm_80")
    if "copy of" in message:
        cubinet.jit(source, "k", options=["-I", str(ws / "clean")]).image("sm_80")
