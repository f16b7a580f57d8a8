"""Which of a launcher's variables count as state, whose users must be built together."""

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


def test_a_const_object_with_a_mutable_member_is_state():
    source = "struct Box { mutable int n; Box() : n(0) {} }; static const Box box; int next() { return ++box.n; }"
    assert state_of(Built(source, ["next"]), "next") == {"box"}
