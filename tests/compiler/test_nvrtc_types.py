"""Under NVRTC the standard names have the types that they have under nvcc, so a JIT picks the same overloads."""

import pytest

import cubinet

TYPES = """
    int8_t int64_t uint64_t intptr_t uintptr_t intmax_t int_least64_t int_fast8_t int_fast16_t uint_fast32_t
    int_fast64_t size_t ptrdiff_t ssize_t off_t clock_t cuda::std::int64_t cuda::std::uint_fast16_t __mbarrier_t
"""
EXPRESSIONS = """
    INT8_C(1) INT64_C(1) UINT64_C(1) INT64_MIN UINT64_MAX INT_FAST32_MAX SIZE_MAX PTRDIFF_MAX LONG_MAX UINT_MAX NULL
    std::pow(1.f,2) std::pow(1.f,2.f) std::sqrt(1) std::sqrt(1.f) std::fmod(1.f,2) std::fma(1.f,1,1.f) std::isnan(1.f)
    std::lround(1) std::copysign(1.f,1.0) std::abs(1L)
"""
HEADERS = ["cuda/std/cstdint", "cuda_pipeline.h", "cstdint", "cstddef", "cmath", "ctime", "sys/types.h"]


def types_in(text):
    return [param.type for param in cubinet.jit(text, "k").image("sm_80").params]


def test_each_name_has_the_type_that_nvcc_gives_it(monkeypatch):
    names = [*TYPES.split(), *(f"decltype({expression})" for expression in EXPRESSIONS.split())]
    kernel = f"__global__ void k({', '.join(names)}) {{}}"
    includes = [f"#include <{header}>\n" for header in HEADERS]
    wanted = types_in("".join(includes) + kernel)
    monkeypatch.setenv("CUBINET_NVCC", "none")
    for order in includes[::-1], includes[1:] + includes[:1], [*includes, "// a text that nvcc has not compiled\n"]:
        found = types_in("".join(order) + kernel)
        assert dict(zip(names, found, strict=True)) == dict(zip(names, wanted, strict=True))


@pytest.mark.parametrize("header", ["cuda/std/cstdint", "stdint.h"])
def test_a_source_that_declares_its_own_integers_for_nvrtc_keeps_them(monkeypatch, header):
    monkeypatch.setenv("CUBINET_NVCC", "none")
    text = f"typedef long long int64_t;\n#include <{header}>\n__global__ void k(int64_t) {{}}"
    assert types_in(text) == ["long long"]
