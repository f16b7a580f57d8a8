// Kernels for test_interpreter.py. Unless a comment says otherwise, each takes one block with a thread per element.
#include <cassert>
#include <cuda_fp16.h>

struct View {
  const int* data;
  int rows, cols;
  int stride[2];
};

__device__ __noinline__ int at(const View& view, int row, int col) {
  return view.data[row * view.stride[0] + col * view.stride[1]];
}

// Launch: block (cols, rows).
__global__ void gather(const __grid_constant__ View view, int* out) {
  out[threadIdx.y * view.cols + threadIdx.x] = at(view, threadIdx.y, threadIdx.x);
}

// Changing the struct by a run-time index forces a copy in local memory. Launch: block (cols, rows).
__global__ void gather_flipped(View view, int axis, int* out) {
  view.data += ((axis ? view.cols : view.rows) - 1) * view.stride[axis];
  view.stride[axis] *= -1;
  out[threadIdx.y * view.cols + threadIdx.x] = at(view, threadIdx.y, threadIdx.x);
}

struct Bits {
  int small : 5;
  unsigned wide : 20;
  long long large : 39;
};

__global__ void unpack(Bits bits, long long* out) {
  out[0] = bits.small;
  out[1] = bits.wide;
  out[2] = bits.large;
}

struct Wide {
  __int128 a, b;
};

__global__ void wide(Wide in, __int128* out) {
  const __int128 values[] = {in.a + in.b, in.a - in.b, in.a * in.b, in.a / in.b, in.a % in.b, in.a >> (in.b & 127)};
  for (__int128 value : values) *out++ = value;
}

__global__ void integers(const int* x, int* out) {
  const int a = x[threadIdx.x], b = x[threadIdx.x ^ 1];
  const int values[] = {a / b, a % b, __mulhi(a, b), __popc(a), __clz(a), int(__brev(a)), __ffs(a), (signed char)a,
                        int(__byte_perm(a, b, 0x5140)), int(__funnelshift_l(a, b, 7)), a >> (b & 31)};
  for (int i = 0; i < 11; ++i) out[i * blockDim.x + threadIdx.x] = values[i];
}

__global__ void reals(const double* x, double* out) {
  const double a = x[threadIdx.x];
  const __half2 pair = __floats2half2_rn(a, 2);
  const double values[] = {exp(a), sin(a), fma(a, a, -__dmul_rn(a, a)), __double2float_rd(a), __fadd_ru(a, 1e-30f),
                           double(int(a * 1e9)), __low2float(__hmul2(pair, __lowhigh2highlow(pair)))};
  for (int i = 0; i < 7; ++i) out[i * blockDim.x + threadIdx.x] = values[i];
}

__device__ __noinline__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
__device__ __noinline__ int negate(int n) { return -n; }

__constant__ short offsets[4] = {-3, 500};
__device__ float scales[2] = {0.5f, 4};
__device__ float* scale = &scales[1];
__device__ int (*functions[])(int) = {fibonacci, negate};

__global__ void calls(int* out) {
  out[threadIdx.x] = *scale * functions[threadIdx.x % 2](threadIdx.x) + offsets[threadIdx.x % 4];
}

// Launch: any grid. Values are below 8.
__global__ void histogram(const int* x, float* counts) {
  __shared__ int bins[8];
  if (threadIdx.x < 8) bins[threadIdx.x] = 0;
  __syncthreads();
  atomicAdd(&bins[x[blockIdx.x * blockDim.x + threadIdx.x]], 1);
  __syncthreads();
  if (threadIdx.x < 8) atomicAdd(&counts[threadIdx.x], bins[threadIdx.x]);
}

__global__ void warps(const int* x, int* out) {
  int a = x[threadIdx.x];
  if (__builtin_expect(a % 3 == 0, 0)) a = negate(a);
  const int values[] = {__shfl_xor_sync(~0u, a, 5), __shfl_down_sync(~0u, a, 1, 8), __reduce_min_sync(~0u, a),
                        __popc(__ballot_sync(~0u, a < 0)), __popc(__match_any_sync(~0u, a)),
                        __syncthreads_count(a < 0)};
  for (int i = 0; i < 6; ++i) out[i * blockDim.x + threadIdx.x] = values[i];
}

__global__ void count_up(int* out) { out[threadIdx.x] += threadIdx.x; }

// Each of these goes wrong when n is 4.
__global__ void overrun_shared(int* out, int n) {
  __shared__ volatile int first[4], second[4];
  first[n] = second[n] = 1;
  *out = first[0] + second[0];
}

__global__ void overrun_dynamic(int* out, int n) {
  extern __shared__ int items[];
  *out = items[n];
}

__global__ void overrun_local(int* out, int n) {
  volatile int items[4] = {};
  *out = items[n];
}

__global__ void misalign(int* out, int n) { *(int*)((char*)out + n / 4) = 1; }
__global__ void insist(int* out, int n) { assert(n < 4); }

__global__ void unheard_of(int* out, int n) {
  if (n == 4) asm volatile("pmevent 1;");
}

struct Four {
  int items[4];
};

__global__ void overrun_param(const __grid_constant__ Four four, int n, int* out) { *out = four.items[n]; }
