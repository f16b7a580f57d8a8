// One kernel of each kind that a manifest names in its own way.
namespace lib {
enum class Op { add, mul = 4 };
enum Side { left, right };
template <class T> struct Box { T value; };
template <int N, Op OP> struct Traits {};
using Unary = float (*)(float);
__device__ int counter;
__device__ float twice(float x) { return 2 * x; }

template <class T, unsigned N, bool FAST, Op OP>
__global__ void __launch_bounds__(N > 32 ? N : 32) apply(T* __restrict__ x) { x[0] = OP == Op::add ? x[0] + N : x[0] * N; }

template <Side SIDE, char TAG, long SHIFT, auto ANY, Unary F, int* P>
static __global__ void values(float* x) { *x = F(SHIFT); }
template <template <class> class W, class... Rest> __global__ void packed(W<int>, Rest...) {}
template <class, int, class = void> __global__ void nameless() {}
template <int arch, bool SMALL = arch < 3> __global__ void reserved() {}
template <class T> __global__ void shaped(T) {}

template <class T> __global__ void boxed(Box<T>* box, T x) { box->value = x; }
template <class T> __global__ void boxed(T* out, T x) { *out = -x; }

template <class T> __global__ void special(T* x) { *x = 1; }
template <> __global__ void special<char>(char* x) { *x = 2; }

namespace {
struct Hidden {};
__global__ void anonymous(Hidden) {}
}  // namespace
__global__ void twin() {}
}  // namespace lib

namespace other::inner {
__global__ void twin() {}
}

#define FILL(TYPE, NAME) extern "C" __global__ void NAME(TYPE* x) { *x = '}'; }
FILL(int, fill_i32) FILL(float, fill_f32)
static __global__ void internal() {}
__global__ void pick(int* x) { *x = 1; } __global__ void pick(lib::Box<float>* x) { x->value = 2; }
__global__ void wrapped(int*) {}
void wrapped(int* x, int blocks) { wrapped<<<blocks, 1>>>(x); }
__global__ void elsewhere(int);
template <class T, int N = int{4}> __global__ void unused(T*) {}
template <class F> __global__ void each(F f) { f(); }

template <class T> void launch_all(T* x) {
  lib::apply<T, 64, true, lib::Op::add><<<1, 1>>>(x);
  lib::apply<T, 256, true, lib::Op::add><<<1, 1>>>(x);
  lib::apply<T, 64, true, lib::Op::mul><<<1, 1>>>(x);
  lib::apply<T, 256, true, lib::Op::mul><<<1, 1>>>(x);
  lib::boxed<<<1, 1>>>(x, *x);
  lib::boxed<<<1, 1>>>(static_cast<lib::Box<T>*>(nullptr), *x);
}

void host(float* x, int* n) {
  launch_all(x);
  launch_all(n);
  lib::values<lib::right, 'a', -3, 3u, lib::twice, &lib::counter><<<1, 1>>>(x);
  lib::packed<lib::Box><<<1, 1>>>({});
  lib::packed<lib::Box><<<1, 1>>>({}, 1, 2.f);
  lib::nameless<const char*, 2><<<1, 1>>>();
  lib::reserved<1><<<1, 1>>>();
  lib::shaped<<<1, 1>>>(lib::Traits<2, lib::Op::mul>{});
  lib::shaped<<<1, 1>>>(lib::Hidden{});
  lib::special<<<1, 1>>>(n);
  each<<<1, 1>>>([] __device__() {});
}
