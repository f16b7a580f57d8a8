// The wider types in which a type's arithmetic and its sums are done.
#pragma once

#include <cubinet/numbers/scalar_type.h>

#ifdef __CUDACC__
#include <cuda.h>  // without it, a source's test of CUDA_VERSION would quietly be false
#endif

struct __half;

namespace c10 {
enum class DeviceType : int8_t;
}

namespace at {

template <class T> struct OpMathType { using type = T; };
#define CUBINET_IN_FLOAT(Type, Name) template <> struct OpMathType<Type> { using type = float; };
CUBINET_IN_FLOAT(Half, Half)
CUBINET_IN_FLOAT(BFloat16, BFloat16)
AT_FORALL_FLOAT8_TYPES(CUBINET_IN_FLOAT)
#undef CUBINET_IN_FLOAT
template <class T> struct OpMathType<c10::complex<T>> { using type = c10::complex<typename OpMathType<T>::type>; };
template <class T> using opmath_type = typename OpMathType<T>::type;

template <class T, bool is_cuda>
struct AccumulateType { using type = std::conditional_t<std::is_integral_v<T>, int64_t, opmath_type<T>>; };
template <bool is_cuda> struct AccumulateType<bool, is_cuda> { using type = bool; };
template <> struct AccumulateType<float, false> { using type = double; };
template <> struct AccumulateType<c10::complex<float>, false> { using type = c10::complex<double>; };
template <> struct AccumulateType<__half, true> { using type = float; };
template <class T, bool is_cuda> using acc_type = typename AccumulateType<T, is_cuda>::type;

// The CPU is the first type of device.
template <class T, DeviceType device> struct AccumulateTypeDevice : AccumulateType<T, device != DeviceType{}> {};
template <class T, DeviceType device> using acc_type_device = typename AccumulateTypeDevice<T, device>::type;

ScalarType toOpMathType(ScalarType type);
ScalarType toAccumulateType(ScalarType type, bool is_cuda);
inline ScalarType toAccumulateType(ScalarType type, DeviceType device) {
    return toAccumulateType(type, device != DeviceType{});
}

}  // namespace at
