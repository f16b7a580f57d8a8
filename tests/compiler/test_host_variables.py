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
