// Launchers for test_host.py, which reach their kernels in every way that C++ offers.
#include <algorithm>
#include <cmath>
#include <functional>
#include <memory>
#include <vector>

extern "C" int cublasCreate_v2(void**);
namespace other { int helper(float); }

__global__ void k_plain() {}
static __global__ void k_static() {}
namespace { __global__ void k_anonymous() {} }
extern "C" __global__ void k_c() {}
template <int N> __global__ void k_template() {}
template <class F> __global__ void k_lambda(F function) { function(); }
__global__ void k_table() {}
__global__ void k_virtual() {}
__global__ void k_initialiser() {}
__global__ void k_queried() {}
__global__ void k_caught() {}
__global__ void k_unused() {}

void direct() { k_plain<<<1, 1>>>(), k_static<<<1, 1>>>(), k_anonymous<<<1, 1>>>(), k_c<<<1, 1>>>(); }
template <int N> void templated() { k_template<N><<<1, 1>>>(); }
void with_lambda(int* out) { k_lambda<<<1, 1>>>([=] __device__() { *out = 1; }); }

void (*table[])() = {k_table, k_plain};
void through_table(int at) { table[at]<<<1, 1>>>(); }

struct Base { virtual ~Base() = default; virtual void run() {} };
struct Derived : Base { void run() override { k_virtual<<<1, 1>>>(); } };
void through_vtable(int count) {
    std::vector<std::shared_ptr<Base>> all(count, std::make_shared<Derived>());
    for (auto& one : all) one->run();
}

static std::vector<std::function<void()>> registry = {[] { k_initialiser<<<1, 1>>>(); }};
void through_registry() { registry[0](); }

int queries(float x) {
    cudaFuncAttributes attributes;
    return cudaFuncGetAttributes(&attributes, k_queried) + std::pow(x, x) + std::log2(double(x));
}

void in_handler(int at) {
    try {
        registry.at(at);
    } catch (...) {
        k_caught<<<1, 1>>>();
    }
}

void uses_cublas() { cublasCreate_v2(nullptr), other::helper(1); }
void uses_graphs() { cudaGraphLaunch(nullptr, nullptr); }
__managed__ int counter;
void uses_managed() { counter++; }

int main() {
    k_unused<<<1, 1>>>();
    uses_cublas();
    uses_graphs();
}

// Macros that would break a header with plain names.
#define T 1
#define N 2
#define call 3
#define result 4
#define visibility 5
