// Kernels that write out what reached them.
#include <cooperative_groups.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

// The three kinds of linkage that give a kernel an unusual symbol.
static __global__ void file_local(float* out) { *out = 1; }

namespace {
template <int N>
__global__ void anonymous(float* out) { *out = N; }
}  // namespace

extern "C" __global__ void unmangled(float* out) { *out = 4; }

enum class Small : unsigned char { last = 200 };
enum Plain { negative = -7 };

// In this order, most parameters need padding before them.
__global__ void scalars(bool yes, __half h, signed char c, __nv_bfloat16 b, Small small, double d, short s,
                        Plain plain, bool no, long long big, float f, unsigned u, double* out) {
  const double values[] = {double(yes), float(h), double(c), float(b), double(int(small)), d,
                           double(s), double(plain), double(no), double(big), f, double(u)};
  for (double value : values) *out++ = value;
}

template <int ALIGN>
struct alignas(ALIGN) Aligned {
  float items[ALIGN / 4];
};

template <int ALIGN>
__global__ void over_aligned(signed char before, Aligned<ALIGN> block, short after, float* out) {
  *out++ = before;
  for (float item : block.items) *out++ = item;
  *out = after;
}

namespace state {
__constant__ float weights[4];
__device__ float launches;
}  // namespace state

// Launch: one block of 4.
template <int SCALE>
__global__ void weigh(float* out) {
  out[threadIdx.x] = SCALE * state::weights[threadIdx.x];
  if (threadIdx.x == 0) state::launches += 1;
}

// Launch: one block of 256, and n floats of dynamic shared memory. The static kind counts against the limit too.
__global__ void reverse(float* x, int n) {
  __shared__ int starts[256];
  extern __shared__ float staged[];
  starts[threadIdx.x] = 255 - threadIdx.x;
  for (int i = threadIdx.x; i < n; i += 256) staged[n - 1 - i] = x[i];
  __syncthreads();
  for (int i = starts[255 - threadIdx.x]; i < n; i += 256) x[i] = staged[i];
}

// A chain of these gives another result in any other order.
__global__ void fold(float* x, int digit) { x[threadIdx.x] = (int(x[threadIdx.x]) * 31 + digit) % 10007; }

// Each block writes its rank in its cluster, and the cluster's size.
__global__ void clustered(float* out) {
#if __CUDA_ARCH__ >= 900
  const auto cluster = cooperative_groups::this_cluster();
  cluster.sync();
  out[2 * blockIdx.x] = cluster.block_rank();
  out[2 * blockIdx.x + 1] = cluster.num_blocks();
#endif
}

// Each block reads what the next one wrote. The barrier traps unless the launch is cooperative.
__global__ void rotate(float* scratch, float* out) {
  if (threadIdx.x == 0) scratch[blockIdx.x] = blockIdx.x;
  cooperative_groups::this_grid().sync();
  if (threadIdx.x == 0) out[blockIdx.x] = scratch[(blockIdx.x + 1) % gridDim.x];
}
