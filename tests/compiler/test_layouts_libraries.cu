// Structs of real libraries, for test_layouts.py. None takes a run with -G.
#include <cuda.h>
#include <cuda_bf16.h>
#include <cuda_fp8.h>
#include <thrust/complex.h>
#include <thrust/device_ptr.h>
#include <thrust/iterator/counting_iterator.h>
#include <cub/agent/single_pass_scan_operators.cuh>
#include <cub/grid/grid_even_share.cuh>
#include <cuda/std/array>
#include <cuda/std/complex>
#include <cuda/std/span>
#include <cuda/std/tuple>
#include <cuda/std/utility>

struct Empty {};

namespace cheap {
struct SmallFloats { char c; __nv_fp8_e4m3 a; __nv_fp8x4_e5m2 b; char d; __nv_bfloat16 e; __nv_bfloat162 f; };
struct Array { char c; cuda::std::array<short, 3> a; };
struct Pair { char c; cuda::std::pair<char, double> p; };
struct Complex { char c; cuda::std::complex<float> a; char d; thrust::complex<double> b; };
struct Tuple { char c; cuda::std::tuple<char, Empty, double, short> t; };
struct Span { char c; cuda::std::span<const float> opaque; };
struct Handles { char c; CUtensorMap map; cudaTextureObject_t texture; CUdeviceptr address; };
struct Iterators { char c; thrust::device_ptr<float> opaque1; thrust::counting_iterator<int> opaque2; };
struct EvenShare { char c; cub::GridEvenShare<int> opaque; };
struct TileState { char c; cub::ScanTileState<float> opaque; };
struct WideShare { char c; cub::GridEvenShare<unsigned long long> opaque; };
struct WideArray { char c; cuda::std::array<long long, 3> a; };
}

template <class T> __global__ void by_value(T value) {}
