"""For random structs and values, the bytes that a launch sends equal those that C++ makes of the same values."""

import itertools
import random
import subprocess

import pytest

from cubinet.compiler.toolchain import wheel_toolkits

INTEGERS = {"char": 8, "short": 16, "int": 32, "long long": 64}
FLAT = 9  # a depth at which only scalars are made
HOST = """\
#include <cstdio>
#include <cstring>
#include <vector_types.h>
void show(void* bytes, size_t size) {
  for (size_t i = 0; i < size; ++i) printf("%02x", static_cast<unsigned char*>(bytes)[i]);
  puts("");
}
"""
PRELUDE = "enum class Small : unsigned char {};\nenum Plain { first = -1 };\nstruct Nothing {};\n"


class Maker:
    """Makes types. Each comes as its declarator's two halves, and a function from a C++ path to a value for it.

    That function adds the statement that stores the same value to `statements`.
    """

    def __init__(self, seed):
        self.chance, self.numbers = random.Random(seed), itertools.count()
        self.declarations, self.statements = [], []

    def _leaf(self, text, draw, spell=str):
        def fill(path):
            value = draw()
            self.statements.append(f"{path} = ({text})({spell(value)});")
            return value

        return text, "", fill

    def _integer(self, width=None):
        (name, bits), signed = self.chance.choice(list(INTEGERS.items())), self.chance.random() < 0.5
        used = min(width or bits, bits)
        low = -(1 << used - 1) if signed else 0
        text = f"{'signed' if signed else 'unsigned'} {name}"
        _, _, fill = self._leaf(
            text, lambda: self.chance.randrange(low, low + (1 << used)), lambda n: f"{n % 2**64}ull"
        )
        return text, f" : {used}" if width else "", fill

    def _array(self, depth):
        (text, bounds, fill), length = self.any(depth), self.chance.randint(1, 3)
        return text, f"[{length}]{bounds}", lambda path: [fill(f"{path}[{index}]") for index in range(length)]

    def _vector(self):
        text, length = self.chance.choice([("float2", 2), ("int3", 3), ("uchar4", 4), ("double2", 2)])
        _, _, fill = self._leaf("int", lambda: self.chance.randrange(200))
        return text, "", lambda path: tuple(fill(f"{path}.{axis}") for axis in "xyzw"[:length])

    def any(self, depth):
        chance = self.chance
        makers = [
            self._integer,
            lambda: self._leaf(chance.choice(["float", "double"]), lambda: chance.uniform(-9, 9), float.hex),
            lambda: self._leaf("bool", lambda: chance.random() < 0.5, int),
            lambda: self._leaf(chance.choice(["Small", "Plain"]), lambda: chance.randrange(100)),
            lambda: self._leaf(chance.choice(["void*", "const int*"]), lambda: chance.getrandbits(47)),
            lambda: ("Nothing", "", lambda _: ()),
        ]
        if depth < FLAT:
            makers.append(self._vector)
        if depth < 3:
            makers += [lambda: self._array(depth + 1), lambda: self.record(depth + 1)] * 2
        return chance.choice(makers)()

    def record(self, depth, may_be_union=True):
        chance, name = self.chance, f"S{next(self.numbers)}"
        is_union = may_be_union and chance.random() < 0.2
        # nvcc's host and device sides disagree with each other on a packed struct that has bases or is over-aligned.
        packing, align = chance.choice(["", "", "", "", 1, 2, 4]), chance.choice(["", "", "", "alignas(16)"])
        depth, align = (FLAT, "") if packing else (depth, align)
        bases = [] if is_union or depth > 1 else [self.record(depth + 1, False) for _ in range(chance.randint(0, 2))]
        lines, fills = [], {}
        for _ in range(chance.randint(1, 5)):
            text, rest, fill = self._integer(chance.randint(1, 64)) if chance.random() < 0.3 else self.any(depth)
            fills[field := f"f{next(self.numbers)}"] = fill
            lines.append(f"{chance.choice(['public', 'public', 'private'])}: {text} {field}{rest};")
        parents = ", ".join(f"{chance.choice(['public', 'private'])} {base}" for base, _, _ in bases)
        self.declarations.append(
            f"#pragma pack({packing})\n{'union' if is_union else 'struct'} {align} {name}{' : ' * bool(bases)}{parents}"
            f" {{ {' '.join(lines)} }};\n#pragma pack()"
        )

        def fill(path):
            value = {field: one for _, _, inherited in bases for field, one in inherited(path).items()}
            for field in [chance.choice(list(fills))] if is_union else fills:
                value[field] = fills[field](f"{path}.{field}")
            return tuple(value.values()) if may_be_union and not is_union and chance.random() < 0.5 else value

        return name, "", fill


@pytest.mark.recipe
@pytest.mark.parametrize("seed", [1, 2])
def test_packed_bytes_equal_cxxs(ws, driver, seed):
    maker, values = Maker(seed), {}
    for _ in range(40):
        name, _, fill = maker.record(0)
        maker.statements.append(f"{{ {name} v; memset((void*)&v, 0, sizeof v);")
        values[name] = fill("v")
        maker.statements.append("show(&v, sizeof v); }")
    types = PRELUDE + "\n".join(maker.declarations)
    files = {
        "k.cu": types + "\ntemplate <class T> __global__ void k(T v) {}",
        "kernels.yaml": f"archs: compute_80\nkernels: {{k: {{source: k.cu, template: {{T: [{', '.join(values)}]}}}}}}",
        "host.cc": "\n".join([HOST, types, "int main() {", *maker.statements, "}"]),
    }
    ws.write(files).build()
    include = f"-I{next(wheel_toolkits())}/include"
    subprocess.run(["g++", "-Werror", "-fno-access-control", include, "host.cc"], cwd=ws.root, check=True)
    expected = subprocess.run([ws / "a.out"], capture_output=True, text=True, check=True).stdout.split()
    driver.configure(driver=99000)
    bundle = ws.open(driver="libcuda")
    for (name, value), text in zip(values.items(), expected, strict=True):
        bundle.kernel("k", T=name).launch(1, 1, value)
        # For some over-aligned structs with bases, nvcc declares a parameter that is longer than their size.
        assert driver.launches[-1].args[0].hex()[: len(text)] == text, name
