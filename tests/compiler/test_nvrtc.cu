// Device code that nvcc takes with --expt-relaxed-constexpr. Each part stands alone.
#if PART == 1  // what needs no #include
__global__ void k(float* x, uint n, int64_t m, cudaTextureObject_t texture, cudaStream_t, cudaError_t*) {
  assert(x != NULL);
  x[0] = INFINITY + NAN + HUGE_VALF + M_SQRT1_2 + INT_MAX + std::sqrt(x[1]) + std::abs(x[2]) + std::isnan(x[3]);
  x[1] = tex2D<float>(texture, n, m) + sizeof(std::size_t) + sizeof(ssize_t) + clock64();
}
#elif PART == 2  // the C headers
#include <cfloat>
#include <cinttypes>
#include <climits>
#include <cmath>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <cstring>
using namespace std;
struct S { char a; double b; };
static_assert(offsetof(S, b) == 8 && UINT64_C(1) << 63 > INT64_MAX && SIZE_MAX == ULONG_MAX && INT8_MIN == -128, "");
static_assert(FLT_EPSILON == 1.f / (1 << 23) && DBL_MANT_DIG == 53 && sizeof(std::uintptr_t) == 8, "");
constexpr float lowest = -INFINITY;
__global__ void k(float* x, std::uint8_t* y, int64_t n) {
  std::memcpy(y, x, 4);
  std::printf("%" PRId64, n);
  x[0] = sqrt(x[0]) + std::pow(x[1], 2) + std::fmax(x[2], lowest) + std::exp(double(n)) + std::erf(x[3]) + abs(n);
}
#elif PART == 3  // the commonest C++ headers
#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <type_traits>
#include <utility>
struct Own {};
namespace std { template <> struct numeric_limits<Own> { static constexpr int digits = 3; }; }
template <class T> using L = std::numeric_limits<T>;
template <class A, class B> constexpr bool same = std::is_same<A, B>::value;
enum class E : short {};
static_assert(L<Own>::digits == 3 && L<int>::min() == -2147483648LL && L<std::uint64_t>::max() == ~0ULL, "");
static_assert(L<signed char>::lowest() == -128 && L<bool>::max() && L<const short>::digits10 == 4, "");
static_assert(L<float>::infinity() > L<float>::max() && L<double>::denorm_min() > 0 && !L<unsigned>::is_signed, "");
static_assert(same<std::decay_t<const int (&)[2]>, const int*> && same<std::common_type_t<char, long, int>, long>, "");
static_assert(same<std::make_unsigned_t<long>, unsigned long> && same<std::underlying_type_t<E>, short>, "");
static_assert(same<std::make_index_sequence<5>, std::index_sequence<0, 1, 2, 3, 4>>, "");
static_assert(std::is_signed<float>::value && !std::is_signed<Own>::value && std::is_pointer<int* const>::value, "");
static_assert(std::is_convertible<int, float>::value && !std::is_convertible<E, int>::value, "");
static_assert(std::max({1, 5, 2}) == 5 && std::min(3, 2) == 2 && std::make_pair(1, 2.f).second == 2, "");
template <class T, std::enable_if_t<std::is_integral<T>::value, int> = 0> __device__ T pass(T&& x) { return x; }
__global__ void k(int* x, const std::array<int, 3> a) { *x = std::max(a[1], pass(std::move(*x))) + L<int>::max(); }
#elif PART == 4  // types
#include <cuComplex.h>
#include <cuda.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <cuda_runtime.h>
#include <device_launch_parameters.h>
#include <math_constants.h>
__global__ void k(__int128* a, __uint128_t b, half2 c, nv_bfloat16 d, __nv_fp8_e4m3 e, cuDoubleComplex f, wchar_t g,
                  const __grid_constant__ CUtensorMap h, dim3 i, longlong2 j) {
  *a = b * (__low2float(c) + float(d) + float(e) + cuCabs(f) + CUDART_PI_F > g) + i.x + j.y;
}
#elif PART == 5  // the device runtime
__global__ void k(unsigned* x) {
  cudaGridDependencySynchronize();
  __nanosleep(1);
  atomicAdd_block(x, __reduce_add_sync(~0u, __dp4a(x[1], x[2], 0u)) + __cvta_generic_to_shared(x) + __ldcs(x));
  cudaTriggerProgrammaticLaunchCompletion();
}
#elif PART == 6  // the runtime's libraries
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cuda_pipeline.h>
namespace cg = cooperative_groups;
__global__ void k(int* x) {
  *x = cg::reduce(cg::tiled_partition<32>(cg::this_thread_block()), *x, cg::plus<int>());
  __pipeline_commit();
  cg::this_grid().sync();
}
#elif PART == 7  // what needs the `cccl` and `crt` headers
#include <cstdint>
#include <cmath>
#include <complex>
#include <functional>
#include <numeric>
#include <tuple>
#include <mma.h>
#include <cub/block/block_reduce.cuh>
#include <cfloat>
#include <climits>
__global__ void k(std::int64_t* x, std::complex<float> z) {
  nvcuda::wmma::fragment<nvcuda::wmma::accumulator, 16, 16, 16, float> sum;
  nvcuda::wmma::fill_fragment(sum, z.real());
  *x = cub::BlockReduce<std::int64_t, 64>().Sum(std::get<1>(std::make_tuple(1, *x))) + std::gcd(4, 6) + sum.x[0];
}
#endif
