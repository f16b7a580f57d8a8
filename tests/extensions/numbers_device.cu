// Kernels whose PTX must be the same under cubinet's headers and PyTorch's.
#include <ATen/AccumulateType.h>
#include <ATen/NumericUtils.h>
#include <ATen/OpMathType.h>
#include <ATen/ceil_div.h>
#include <ATen/core/TensorAccessor.h>
#include <ATen/cuda/AsmUtils.cuh>
#include <ATen/cuda/Atomic.cuh>
#include <ATen/cuda/DeviceUtils.cuh>
#include <ATen/cuda/NumericLimits.cuh>
#include <ATen/cuda/detail/IntegerDivider.cuh>
#include <ATen/cuda/detail/KernelUtils.h>
#include <ATen/native/cuda/KernelUtils.cuh>
#include <ATen/native/cuda/block_reduce.cuh>
#include <c10/cuda/CUDAMathCompat.h>
#include <c10/util/MathConstants.h>
#include <c10/util/complex.h>

#define KERNEL(name, parameters, ...) extern "C" __global__ void name parameters { __VA_ARGS__; }
#define FOR(Type, suffix, name, ...) \
    KERNEL(name##_##suffix, (Type* x, float* f, double* d, int n), using T [[maybe_unused]] = Type; __VA_ARGS__)
#define HALVES(...) FOR(at::Half, half, __VA_ARGS__) FOR(at::BFloat16, bfloat, __VA_ARGS__)
#define REALS(...) HALVES(__VA_ARGS__) FOR(float, float, __VA_ARGS__) FOR(double, double, __VA_ARGS__)
#define INTEGERS(...) \
    FOR(uint8_t, byte, __VA_ARGS__) FOR(int8_t, char, __VA_ARGS__) FOR(int16_t, short, __VA_ARGS__) \
    FOR(int, int, __VA_ARGS__) FOR(int64_t, long, __VA_ARGS__)
#define BYTES(...) \
    FOR(at::Float8_e4m3fn, e4m3, __VA_ARGS__) FOR(at::Float8_e5m2, e5m2, __VA_ARGS__) \
    FOR(at::Float8_e4m3fnuz, e4m3uz, __VA_ARGS__) FOR(at::Float8_e5m2fnuz, e5m2uz, __VA_ARGS__) \
    FOR(at::Float8_e8m0fnu, e8m0, __VA_ARGS__)
#define COMPLEXES(...) FOR(c10::complex<float>, cfloat, __VA_ARGS__) FOR(c10::complex<double>, cdouble, __VA_ARGS__)
namespace reduce = at::native::cuda_utils;
namespace compat = c10::cuda::compat;

HALVES(chain, x[0] = x[1] * x[2] + x[3] / x[4] - x[5])
HALVES(with_integers, f[0] = x[1] * n + 1; f[1] = int64_t(n) - x[2])
HALVES(with_reals, x[0] = x[1] * f[1] + 0.5f; d[0] = 0.1 / x[2])
HALVES(compound, x[0] += f[0]; f[1] *= x[1]; x[2] /= x[3]; d[0] -= x[4])
HALVES(negate, x[0] = -x[1])
HALVES(compare, x[0] = x[1] > x[2] ? x[1] : x[2]; f[0] = x[3] == x[4]; f[1] = x[5] < 0; x[6] = std::max(x[7], x[8]))
HALVES(convert, x[0] = d[0]; x[1] = n; f[0] = static_cast<int>(x[2]))
HALVES(functions, f[0] = exp(x[1]); f[1] = std::sqrt(x[2]) * x[3])
HALVES(limits, using L = std::numeric_limits<T>; x[0] = L::lowest(); x[1] = L::infinity(); x[2] = L::epsilon())
HALVES(accumulate, at::acc_type<T, true> sum = 0; for (int i = 0; i < n; i++) sum += x[i]; f[0] = sum)
FOR(at::Half, half, native, __half h = x[0]; x[1] = __hmul(h, h))
FOR(at::BFloat16, bfloat, native, auto h = x[0].operator __nv_bfloat16(); x[1] = __hmul(h, h))
#ifdef __CUDA_ARCH__
HALVES(load, x[0] = __ldg(x + 1))
#else
HALVES(load, x[0] = x[1])
#endif
BYTES(narrow, x[0] = f[0])
BYTES(widen, f[0] = x[0])

COMPLEXES(sum, x[0] = x[1] + x[2] - x[3]; x[4] += x[5])
COMPLEXES(product, x[0] = x[1] * x[2])
COMPLEXES(quotient, x[0] = x[1] / x[2])
COMPLEXES(mixed, typename T::value_type r = f[0]; x[0] = r - x[1] * r + n; x[2] = std::conj(x[3]) / r)
COMPLEXES(length, d[0] = std::abs(x[0]); d[1] = std::norm(x[1]))
FOR(c10::complex<float>, cfloat, exponent, x[0] = std::exp(x[1]))
FOR(c10::complex<at::Half>, chalf, product, x[0] *= x[1]; x[2] = c10::complex<float>(x[3]) * f[0])
COMPLEXES(add, gpuAtomicAdd(x, x[1]))
COMPLEXES(shuffle, x[0] = WARP_SHFL_DOWN(x[1], n))

REALS(add, x[2] = gpuAtomicAdd(x, x[1]); atomicAdd(x + 3, x[4]); gpuAtomicAddNoReturn(x + 5, f[0]))
REALS(multiply, x[2] = gpuAtomicMul(x, x[1]))
REALS(greatest, gpuAtomicMax(x, x[1]))
REALS(least, gpuAtomicMin(x, x[1]))
REALS(fast_add, at::native::fastAtomicAdd(x, n, int(f[0]), x[1], true))
INTEGERS(add, atomicAdd(x, x[1]))
INTEGERS(multiply, gpuAtomicMul(x, x[1]))
INTEGERS(greatest, gpuAtomicMax(x, x[1]))
FOR(bool, bool, add, gpuAtomicAdd(x, x[1]))

REALS(shuffle, x[0] = WARP_SHFL_DOWN(x[1], 1); f[0] = WARP_SHFL_XOR(f[1], n) + WARP_BALLOT(n))
REALS(block_sum, x[0] = reduce::BlockReduceSum(x[1], x + 2))
REALS(block_max, x[0] = reduce::BlockReduceMax(x[1], x + 2))
REALS(classify, f[0] = at::_isnan(x[0]); f[1] = at::_isinf(x[1]))
#define BOUNDS using L = at::numeric_limits<T>; x[0] = L::lower_bound(); x[1] = L::upper_bound(); x[2] = L::lowest()
REALS(bounds, BOUNDS)
INTEGERS(bounds, BOUNDS)
REALS(pi, constexpr T pi = c10::pi<T>; x[0] = pi)
FOR(unsigned, unsigned, lanes, x[0] = at::cuda::getLaneMaskLt(); x[1] = at::cuda::getLaneMaskGe())
FOR(float, float, fast, x[0] = at::exp(x[1]) + at::log1p(x[2]); x[3] = compat::max(compat::rsqrt(x[4]), x[5]))
FOR(float, float, loop, CUDA_KERNEL_LOOP(i, n) x[i] = at::round_up(i, n))
KERNEL(divide, (at::cuda::detail::IntDivider<unsigned> by, unsigned* x), x[0] = by.divmod(x[1]).mod)
KERNEL(access32, (at::PackedTensorAccessor32<float, 3, at::RestrictPtrTraits> a, int n),
       a[n][threadIdx.x][1] = a[1][2][n] * a.size(1))
KERNEL(access64, (const at::PackedTensorAccessor64<float, 2> a, at::PackedTensorAccessor64<at::Half, 1> b, int n),
       b[threadIdx.x] = a[1][n] * a.stride(0))
extern "C" __global__ void C10_LAUNCH_BOUNDS_2(1024, 4) bounded(int* x) { x[0] = C10_WARP_SIZE; }
