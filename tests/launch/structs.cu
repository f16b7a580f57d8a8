// Kernels with every kind of struct that real ones take.
#include <cuda.h>
#include <cuda_fp16.h>

// As ArrayFire passes an array.
template <class T> struct Param {
  T* ptr;
  long long dims[4], strides[4];
};

template <class T> __global__ void transpose(Param<T> out, Param<const T> in) {
  long long column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y;
  if (column < in.dims[0] && row < in.dims[1])
    out.ptr[row * out.strides[0] + column * out.strides[1]] = in.ptr[column * in.strides[0] + row * in.strides[1]];
}

namespace ns {
enum class Mode : unsigned char { plain, fancy };
struct Empty {};
struct Particle { float x, y; };
struct Left { int id; short only_left; };
template <int N> struct Right { __host__ __device__ Right() {} int id; char last; };

class Everything : public Left, private Right<1>, Empty {
  char in_the_tail;
  unsigned low : 3;
  int : 2;
  int wide : 9;
  bool flag : 1;
  Mode mode;
  union { float real; int whole; };
  union Choice { short pair[2]; unsigned bits; } choice;
  Empty nothing;
  Particle at[2];
  const __half* halves;
  float4* quads;
  Particle* particles;
  float3 scale;
  __half gain;
  __int128 big;
};

struct Polymorphic { __device__ virtual int get() { return x; } int x; };
struct Program { Mode modes[2]; float* rows[2]; union { float real; int whole; }; };
struct Maps { CUtensorMap a; int n; };

struct PerTarget {
#if __CUDA_ARCH__ >= 900
  int extra;
#endif
#ifdef __CUDACC_DEBUG__
  int only_when_debugging;
#endif
  int n;
};
}  // namespace ns

__global__ void everything(ns::Everything params) {}
__global__ void program(ns::Program p, dim3 size) {}
__global__ void polymorphic(ns::Polymorphic p) {}
__global__ void per_target(ns::PerTarget p) {}
__global__ void mapped(const __grid_constant__ CUtensorMap map, const __grid_constant__ ns::Maps maps) {}

__constant__ ns::Particle sources[2];
__device__ Param<float> target;
__constant__ float2 twiddles[2][2];
__device__ double factor;
template <int N> __constant__ short table[N];
template <int N> __global__ void with_globals(float* out) {
  *out = sources[1].y + target.dims[0] + twiddles[1][0].x + factor + table<N>[0];
}
