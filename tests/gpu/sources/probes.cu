// Kernels that write out what reached them.
#include <cooperative_groups.h>
#include <cuda.h>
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

// As ArrayFire passes an array.
struct View { float* ptr; long long dims[2], strides[2]; };

__global__ void transpose_view(View out, View in) {
  long long column = threadIdx.x, row = blockIdx.x;
  if (column < in.dims[1] && row < in.dims[0])
    out.ptr[column * out.strides[0] + row * out.strides[1]] = in.ptr[row * in.strides[0] + column * in.strides[1]];
}

// The same as `fold`, but it may be scheduled while the launch before it still runs.
__global__ void fold_early(float* x, int digit) {
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
  cudaTriggerProgrammaticLaunchCompletion();
#endif
  x[threadIdx.x] = (int(x[threadIdx.x]) * 31 + digit) % 10007;
}

// Copies the box of 8 by 32 floats at (row, column) through shared memory, with the tensor memory accelerator.
__global__ void load_box(const __grid_constant__ CUtensorMap map, int row, int column, float* out) {
#if __CUDA_ARCH__ >= 900
  __shared__ alignas(128) float box[8 * 32];
  __shared__ alignas(8) unsigned long long barrier;
  unsigned to = __cvta_generic_to_shared(box), at = __cvta_generic_to_shared(&barrier);
  if (threadIdx.x == 0) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(at) : "memory");
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(at), "r"(int(sizeof box)) : "memory");
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];"
                 ::"r"(to), "l"(&map), "r"(column), "r"(row), "r"(at) : "memory");
  }
  __syncthreads();
  // A map that gives too few bytes would leave the barrier open for ever, so the wait ends after about two seconds.
  unsigned done = 0;
  for (const long long start = clock64(); !done && clock64() - start < 4'000'000'000;)
    asm volatile("{ .reg .pred p; mbarrier.test_wait.parity.shared::cta.b64 p, [%1], 0; selp.u32 %0, 1, 0, p; }"
                 : "=r"(done) : "r"(at) : "memory");
  if (!done) __trap();
  out[threadIdx.x] = box[threadIdx.x];
#endif
}
