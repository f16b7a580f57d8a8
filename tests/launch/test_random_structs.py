"""For random structs and values, the bytes that a launch sends equal those that C++ makes of the same values."""

import itertools
import random
import subprocess
from collections.abc import Callable
from typing import NamedTuple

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


class RandomType(NamedTuple):
    """A C++ type, which a declaration spells as `before name after`."""

    before: str
    after: str
    fill: Callable[[str], object]  # takes the path to a C++ variable, and gives a new value for it


class TypeMaker:
    """Makes random types. Each value that a type's `fill` gives is also stored by a line of C++ in `statements`."""

    def __init__(self, seed):
        self.chance = random.Random(seed)
        self.numbers = itertools.count()
        self.declarations = []
        self.statements = []

    def _leaf(self, text, draw, spell=str):
        """Make a type whose values come from `draw`, and are written in C++ by `spell`."""

        def fill(path):
            value = draw()
            self.statements.append(f"{path} = ({text})({spell(value)});")
            return value

        return RandomType(text, "", fill)

    def _integer(self, width=None):
        """Make an integer type, or a bit-field of at most `width` bits."""
        name, bits = self.chance.choice(list(INTEGERS.items()))
        bits = min(width or bits, bits)
        if self.chance.random() < 0.5:
            text, low = f"signed {name}", -(2 ** (bits - 1))
        else:
            text, low = f"unsigned {name}", 0
        integer = self._leaf(text, lambda: self.chance.randrange(low, low + 2**bits), lambda n: f"{n % 2**64}ull")
        return integer._replace(after=f" : {bits}") if width else integer

    def _array(self, depth):
        element = self._any(depth)
        length = self.chance.randint(1, 3)

        def fill(path):
            return [element.fill(f"{path}[{index}]") for index in range(length)]

        return RandomType(element.before, f"[{length}]{element.after}", fill)

    def _vector(self):
        text, length = self.chance.choice([("float2", 2), ("int3", 3), ("uchar4", 4), ("double2", 2)])
        number = self._leaf("int", lambda: self.chance.randrange(200))
        return RandomType(text, "", lambda path: tuple(number.fill(f"{path}.{axis}") for axis in "xyzw"[:length]))

    def _any(self, depth):
        chance = self.chance
        makers = [
            self._integer,
            lambda: self._leaf(chance.choice(["float", "double"]), lambda: chance.uniform(-9, 9), float.hex),
            lambda: self._leaf("bool", lambda: chance.random() < 0.5, int),
            lambda: self._leaf(chance.choice(["Small", "Plain"]), lambda: chance.randrange(100)),
            lambda: self._leaf(chance.choice(["void*", "const int*"]), lambda: chance.getrandbits(47)),
            lambda: RandomType("Nothing", "", lambda _: ()),
        ]
        if depth < FLAT:
            makers.append(self._vector)
        if depth < 3:
            makers += [lambda: self._array(depth + 1), lambda: self.record(depth + 1)] * 2
        return chance.choice(makers)()

    def _fields(self, depth):
        """Return the types of one to five fields by name, and the C++ that declares them."""
        chance = self.chance
        fields = {}
        lines = []
        for _ in range(chance.randint(1, 5)):
            field = self._integer(chance.randint(1, 64)) if chance.random() < 0.3 else self._any(depth)
            name = f"f{next(self.numbers)}"
            fields[name] = field
            lines.append(f"{chance.choice(['public', 'public', 'private'])}: {field.before} {name}{field.after};")
        return fields, " ".join(lines)

    def record(self, depth, is_base=False):
        """Make and declare a struct or a union. A base is a struct, and its value is always a dict."""
        chance = self.chance
        name = f"S{next(self.numbers)}"
        is_union = not is_base and chance.random() < 0.2
        packing = chance.choice(["", "", "", "", 1, 2, 4])
        align = chance.choice(["", "", "", "alignas(16)"])
        # nvcc's host and device sides disagree with each other on a packed struct that has bases or is over-aligned.
        if packing:
            depth = FLAT
            align = ""
        bases = []
        if not is_union and depth <= 1:
            bases = [self.record(depth + 1, is_base=True) for _ in range(chance.randint(0, 2))]
        fields, body = self._fields(depth)
        head = f"{'union' if is_union else 'struct'} {align} {name}"
        if bases:
            head += " : " + ", ".join(f"{chance.choice(['public', 'private'])} {base.before}" for base in bases)
        self.declarations.append(f"#pragma pack({packing})\n{head} {{ {body} }};\n#pragma pack()")

        def fill(path):
            if is_union:
                field = chance.choice(list(fields))
                return {field: fields[field].fill(f"{path}.{field}")}
            value = {}
            for base in bases:
                value |= base.fill(path)
            for field in fields:
                value[field] = fields[field].fill(f"{path}.{field}")
            if not is_base and chance.random() < 0.5:
                return tuple(value.values())
            return value

        return RandomType(name, "", fill)


@pytest.mark.recipe
@pytest.mark.parametrize("seed", [1, 2])
def test_packed_bytes_equal_cxxs(ws, driver, seed):
    maker = TypeMaker(seed)
    values = {}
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
