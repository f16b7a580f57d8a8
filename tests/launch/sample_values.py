"""Arguments, right and wrong, on which test_native.py compares the extension with Python."""

import collections
import ctypes
import dataclasses
import enum
import math
from fractions import Fraction

import numpy as np
from hypothesis import strategies as st

import cubinet
from cubinet.arguments import integer_range

from .support import Array
from .test_dlpack import Producer

View = dataclasses.make_dataclass("View", ["scale", "data", "dims"])
Named = collections.namedtuple("Named", "data dims scale")
Level = enum.IntEnum("Level", "low high")
# What can be wrong with a struct's dict.
FAULTS = [
    lambda given: dict(list(given.items())[1:]),
    lambda given: dict(list(given.items())[1:]) | {"other": 0},
    lambda given: given | {"other": 1, ...: 0},
    lambda given: given | {"other": 1},
    lambda given: given | {...: False},
    lambda given: given | {...: 1},
    lambda given: [*given.values(), 0],
]


def gpu_array(pycuda, address, shape=(4, 4), dtype="f4", **more):
    return pycuda.gpuarray.GPUArray(shape, dtype, gpudata=address, **more)


def seldom(unusual, usual, one_in):
    """Draws from `unusual` on one roll in so many. Hypothesis favours a range's ends, so it is neither."""
    return st.integers(0, one_in - 1).flatmap(lambda roll: unusual if roll == one_in // 2 else usual)


def values_for(param, arrays, rare):
    """Mostly values that suit `param`, at and around its limits; and `rare` ones, which may not."""
    if param.pointee:
        usual = arrays
    elif "float" in param.kind:
        edges = st.sampled_from([-1, -1.0, 2**53, 2**60 + 2**36 + 1, 3.4028235e38, 3.4028236e38, np.float16(0.1)])
        usual = st.floats(width=32) | st.floats(-1e9, 1e9) | st.integers(-99, 99) | edges
    elif param.element:
        length = param.size // param.element.size
        items = st.lists(values_for(param.element, arrays, rare), min_size=length, max_size=length)
        usual = items | items.map(tuple)
    elif param.members is None:
        usual = integers_for(param)
    else:
        usual = structs_for(param, arrays, rare)
    return seldom(rare, usual, one_in=16)


def integers_for(param):
    if param.kind == "bool":
        low, high = 0, 1
    else:
        low, high = integer_range(param.kind, param.bits.width if param.bits else 8 * param.size)
    edges = [low, high, low, high, 1, 1, True, np.int8(1), Level.low, low - 1, high + 1]
    return seldom(st.sampled_from(edges), st.integers(low, high), one_in=4)


def structs_for(param, arrays, rare):
    """A struct's values in each form that it takes, and now and then with a fault."""
    fields = param.fields
    if param.type == "Odd":
        fields = fields[:2]  # only one member of its union can be given
    whole = st.fixed_dictionaries({field.name: values_for(field, arrays, rare) for field in fields})
    forms = [
        dict,
        dict,
        lambda given: dict(reversed(given.items())),
        lambda given: tuple(given.values()),
        lambda given: dict(list(given.items())[1:]) | {...: 0},
        lambda given: given | {...: 0},
        collections.OrderedDict,
    ]
    if param.type == "View":
        forms += [lambda given: View(**given), lambda given: Named(**given)]
    return st.builds(lambda form, given: form(given), st.sampled_from(forms * 3 + FAULTS), whole)


def samples(pycuda):
    """Values that suit a pointer to const float, and odd ones of every kind."""
    x = gpu_array(pycuda, 4096)
    good = [None, 0, 1 << 47, 2**64 - 1, np.uint64(64), x, gpu_array(pycuda, 8192, 3), cubinet.strided(x.T)]
    good += [Array(), Array(stream=55), Producer(), ctypes.c_void_p(32), gpu_array(pycuda, None, 0)]
    odd = [x.T, gpu_array(pycuda, 4098), gpu_array(pycuda, 64, dtype="i4"), Array(stream=66), Array(read_only=True)]
    odd += [cubinet.strided(1.5), -1, 2**64, 10**400, 0.5, 1e300, True, np.True_, "1", b"1234", None, (), [1, 2, 3], {}]
    odd += [np.float64(2), np.uint64(2**64 - 1), np.ones(2, "i4"), ctypes.c_int(1), Level.high, Fraction(1, 3)]
    odd += [sign * 2**bits + by for bits in (7, 8, 15, 16, 31, 32, 63) for sign in (1, -1) for by in (-1, 0)]
    return good, [*odd, 2, 2**60 + 2**36 + 1, 3.4028235e38, 3.4028236e38, math.inf, math.nan]


def one_changed(value, others):
    """`value`, with each part of it in turn replaced by each of the `others`."""
    if isinstance(value, dict):
        yield from (fault(value) for fault in FAULTS)
        for key, old in value.items():
            for new in [*others, *one_changed(old, others)]:
                yield value | {key: new}
    elif isinstance(value, tuple):
        for index, old in enumerate(value):
            for new in [*others, *one_changed(old, others)]:
                yield (*value[:index], new, *value[index + 1 :])
