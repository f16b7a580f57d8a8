#include <cuda_fp16.h>

#include <array>
#include <cuda/std/array>
#include <cuda/std/tuple>
#include <tuple>
#include <utility>

struct Params { float* out; float value; int calls; };
__global__ void put(Params params) { *params.out = params.value; }
int by_reference(Params& params, cudaStream_t stream) {
    put<<<1, 1, 0, stream>>>(params);
    return ++params.calls;
}
struct alignas(256) Aligned { int n; };
size_t misalignment(Aligned& aligned, int& count, Params&& moved) {
    return reinterpret_cast<size_t>(&aligned) % 256 + aligned.n + count + moved.calls;
}

static int tickets;
static int ticket() { return ++tickets; }
int digits(int a, int b = 5, int self = 7) noexcept { return 100 * a + 10 * b + self; }
int next_ticket(int base, int number = ticket(), std::array<int, 2> more = {{0, 0}}) { return base + number + more[1]; }
template <class T> T scaled(T x, T factor = T(3)) { return x * factor; }
int pick(int a) { return 1; }
int pick(int a, float b) { return 2; }
int choose(float a, int b = 4) { return b; }
int choose(const char* text) { return 0; }
template <class T> int shorter(T a, int b) { return 1; }
template <class T, class U> int shorter(U a) { return 2; }

void stream_last(float* out, float value = 2, cudaStream_t stream = 0) { put<<<1, 1, 0, stream>>>({out, value, 0}); }
void stream_first(cudaStream_t stream, float* out, float value = 3) { put<<<1, 1, 0, stream>>>({out, value, 0}); }
static cudaStream_t own_stream() { return nullptr; }
void other_default(float* out, float value = 4, cudaStream_t stream = own_stream()) {}
int not_a_stream(int stream = 3) { return stream; }

struct Dims { int sizes[3]; };
struct Nested { Dims dims; };
int arrays(std::array<int, 3> a, cuda::std::array<short, 2> b, Nested c, std::array<std::array<int, 2>, 1> d) {
    return a[2] + 10 * b[1] + 100 * c.dims.sizes[1] + 1000 * d[0][1];
}
double tuples(std::tuple<int, double, char> a, std::pair<int, float> b, cuda::std::tuple<char, int> c) {
    return std::get<0>(a) + std::get<1>(a) + 10 * std::get<2>(a) + 100 * b.second + 1000 * cuda::std::get<1>(c);
}
__global__ void wrappers(std::array<int, 3> a, std::tuple<int, float> b, cuda::std::tuple<short, short> c,
                         std::array<const float*, 2> d, std::array<int, 1> e) {}

// As CUTLASS declares an array of small numbers, and CuTe a tuple.
namespace cutlass {
struct half_t { unsigned short storage; };
template <class T, int N> struct Array { unsigned storage[N / 2]; };
}
struct ESO { short first_; };
struct Pair { int first_; ESO rest_; };
struct Empty {};
__global__ void packed(cutlass::Array<cutlass::half_t, 2> a, Pair b, std::tuple<Empty, int> c) {}
int past_empty(std::tuple<Empty, int> c) { return std::get<1>(c); }

struct Hooks { int (*ask)(int); };
int call_back(int (*ask)(int), Hooks hooks) { return (ask ? ask(20) : 0) + (hooks.ask ? hooks.ask(100) : 0); }
const float* advanced(const float* start, int count) { return start + count; }

namespace cutlass {
enum class Status { kSuccess, kErrorMisalignedOperand, kErrorInternal = 7 };
}
cutlass::Status cutlass_status(int number) { return static_cast<cutlass::Status>(number); }
enum Outcome : signed char { done, broken = -1 };
Outcome outcome(float* out, int threads, int result) {
    put<<<1, threads>>>({out, 1, 0});
    cudaGetLastError();
    return static_cast<Outcome>(result);
}

struct Config {
#ifndef __CUDA_ARCH__
    int verbose;
#endif
    int n, m;
};
int host_layout(Config config) { return config.n; }

struct Step { int count; float scale; };
struct Point { float x, y, z, w; };
struct Node { Node* next; long long key; };
struct Scene { const Point* points; Step steps[2]; };
struct Flags { unsigned low : 3, high : 5; };
enum class Colour { red };
__constant__ Step steps[2];
__constant__ Step first_step;
__global__ void step(Step s) {}
__global__ void point(Point p) {}
__global__ void scene(Scene s) {}
__global__ void flags(Flags f) {}
__global__ void vector(float2 v) {}
__global__ void wide(__int128 n) {}
__global__ void function(float (*f)(float)) {}
template <class T> __global__ void points_to(const T* p) {}
__global__ void stepped(int* out) { *out = steps[*out].count + first_step.count; }
int sum_steps(const Step* all, Step& one) { return all[1].count + one.count; }
