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

// Each warp has a barrier instruction of its own, so whichever comes first in the code must wait for the other.
__global__ void swap_between_warps(int* out) {
  __shared__ volatile int sent[2];
  if (threadIdx.x < 32) {
    sent[0] = 10;
    asm volatile("bar.sync 0;" ::: "memory");
    out[0] = sent[1];
  } else {
    sent[1] = 11;
    asm volatile("bar.sync 0, 64;" ::: "memory");
    out[1] = sent[0];
  }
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

#define OF_THREE(index, text) asm(text ";" : "=r"(out[index]) : "r"(a), "r"(b), "r"(c))

__global__ void video(unsigned a, unsigned b, unsigned c, unsigned *out) {
    OF_THREE(0, "vadd.s32.s32.s32 %0, %1.h1, %2.h0");
    OF_THREE(1, "vsub.s32.u32.u32 %0, %1.b1, %2.h1");
    OF_THREE(2, "vadd.u32.u32.u32.sat %0.b2, %1.b2, %2.b1, %3");
    OF_THREE(3, "vabsdiff.s32.s32.s32.add %0, %1.b1, %2.b1, %3");
    OF_THREE(4, "vmin.s32.s32.s32.max %0, %1, %2, %3");
    OF_THREE(5, "vmad.s32.s32.u32.po.shr7 %0, %1.b1, %2.h0, %3");
    OF_THREE(6, "slct.u32.s32 %0, %2, %3, %1");
    OF_THREE(7, "set.ge.u32.s32 %0, %1, %2");
    OF_THREE(8, "set.ge.u32.u32 %0, %1, %2");
    OF_THREE(9, "set.lt.f32.s32 %0, %1, %2");
    OF_THREE(10, "set.lt.u32.f16x2 %0, %1, %3");
    OF_THREE(11, "vadd.u32.s32.s32.sat.min %0, %1, %2.h0, %3");
}

__global__ void hinted(const int *in, int *out) {
    __shared__ __align__(16) int staged[4];
    unsigned long long policy;
    asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
    unsigned target = __cvta_generic_to_shared(staged);
    asm volatile("cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, %2; cp.async.wait_all;"
                 :
                 : "r"(target), "l"(in), "l"(policy)
                 : "memory");
    for (int i = 0; i < 4; i++)
        asm volatile("red.global.add.L2::cache_hint.s32 [%0], %1, %2;" : : "l"(out + i), "r"(staged[i]), "l"(policy));
}
