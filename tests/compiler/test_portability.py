"""Common C++ in host code needs no new libstdc++, and what stands in for the new functions does their work."""

import pytest

from cubinet_build._pack.manylinux import platform_tag
from hosts import Built

SOURCE = """
#include <exception>
#include <sstream>

static int alive = 0;
struct Counted {
    Counted() { alive++; }
    Counted(const Counted&) { alive++; }
    ~Counted() { alive--; }
};

// Each digit is the number of objects that are alive after one step.
int keep_exceptions(int is_thrown) {
    std::exception_ptr first;
    if (is_thrown) {
        try { throw Counted(); } catch (...) { first = std::current_exception(); }
    } else {
        first = std::make_exception_ptr(Counted());
    }
    int digits = alive;
    std::exception_ptr second = first;
    first = nullptr;
    digits = 10 * digits + alive;
    try { std::rethrow_exception(second); } catch (const Counted&) {
        second = nullptr;
        digits = 10 * digits + alive;
    }
    return 10 * digits + alive;
}

int pass_through_streams(int number) {
    std::ostringstream out;
    std::stringstream both;
    std::istringstream in;
    out << number;
    both << out.str() << 0;
    both >> number;
    in.str(both.str() + "1");
    in >> number;
    return number;
}
"""


@pytest.mark.slow
def test_exception_pointers_and_string_streams_work_with_an_old_tag(driver):
    built = Built(SOURCE, ["keep_exceptions", "pass_through_streams"], ["-Xcompiler", "-O0"])  # nothing is inlined
    assert int(platform_tag([built.host]).split("_")[2]) <= 27  # which make_exception_ptr needs
    driver.create_context()
    call = built.open()
    assert [call("keep_exceptions", is_thrown) for is_thrown in (0, 1)] == [1110, 1110]
    assert call("pass_through_streams", 42) == 4201
