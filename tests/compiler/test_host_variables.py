"""Which of a launcher's variables count as state, whose users must be built together."""

import pytest

from cubinet.model import HOST
from hosts import Built

SOURCE = """
#include <cuda/atomic>
#include <memory>
#include <string>
namespace cuda { int verbosity; }
namespace cuda { __device__ int launches; }
__global__ void count() { cuda::launches++; }
namespace nv { int level; }
static const auto shared = std::make_shared<int>(0);
static const auto owned = std::make_unique<int>(0);
static const std::string title = "a constant with a constructor";
void put(int value) { cuda::verbosity = nv::level = *shared = *owned = value; }
int sum() {
    count<<<1, 1>>>();
    return cuda::verbosity + nv::level + *shared + *owned + title.size();
}
"""


def test_state_is_found_in_a_namespace_like_the_toolkits_and_behind_a_const_smart_pointer():
    built = Built(SOURCE, ["put", "sum"])
    names = {name.removeprefix(HOST) for name in built.facts["sum"].state}
    assert names == {"cuda::launches", "cuda::verbosity", "nv::level", "shared", "owned"}


INDIRECT = """
#include <functional>
#include <map>
#include <string>
#include <vector>
static int heard;
static const std::function<void(int)> hook = [](int value) { heard = value; };
struct Handle { int* cell; Handle() : cell(new int) {} };
static const Handle handle;
static const std::vector<Handle> handles(1);
static const std::map<std::string, std::vector<int>> table = {{"a", {1}}};
struct Sizes { int rows; const char* name; Sizes() : rows(rand()), name("") {} };
static const Sizes sizes;
void call_hook(int value) { hook(value); }
int was_heard() { return heard; }
int through_members() { return *handle.cell + *handles[0].cell; }
int constants() { return table.size() + sizes.rows; }
"""


def state_of(built, name):
    return {variable.removeprefix(HOST) for variable in built.facts[name].state}


def test_state_is_found_behind_what_an_initialiser_stored():
    built = Built(INDIRECT, ["call_hook", "was_heard", "through_members", "constants"])
    assert "heard" in state_of(built, "call_hook") & state_of(built, "was_heard")
    assert {"handle", "handles"} <= state_of(built, "through_members")
    assert state_of(built, "constants") == set()


@pytest.mark.slow
def test_statics_are_shared_by_launchers_that_only_write_them_and_only_read_them(ws):
    source = """
        static int count;
        static struct { int used, unused; } pair;
        template <int N> void put() { count = N; pair.used += N; }
        template <int N> int get() { return N * count + pair.used; }
    """
    manifest = """
        archs: [compute_80]
        launchers:
          put: &both {source: k.cu, shard: 1, template: {N: [10]}}
          get: *both
    """
    ws.write({"k.cu": source, "kernels.yaml": manifest}).build()
    bundle = ws.open()
    bundle.launcher("put", N=10)()
    assert bundle.launcher("get", N=10)() == 110


@pytest.mark.slow
def test_a_static_is_state_though_another_file_has_a_constant_of_its_name(ws):
    main = "int bump();\nstatic const int count = rand();\nint run() { return count + bump(); }"
    linked = "static int count;\nint bump() { return ++count; }"
    manifest = "archs: [compute_80]\nlaunchers: {run: {source: k.cu, link: more.cpp}}"
    ws.write({"k.cu": main, "more.cpp": linked, "kernels.yaml": manifest}).build()
    assert list(ws.open().launcher("run")._signature(80).image._state) == [HOST + "count"]


def test_a_const_object_with_a_mutable_member_is_state():
    source = "struct Box { mutable int n; Box() : n(0) {} }; static const Box box; int next() { return ++box.n; }"
    assert state_of(Built(source, ["next"]), "next") == {"box"}
