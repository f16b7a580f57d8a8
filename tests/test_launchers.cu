// Launchers as people write them.
#include <cuda.h>

#include <cstdlib>
#include <stdexcept>
#include <type_traits>

template <class T, int STEP>
__global__ void add_kernel(T* x, T by, int n) {
  if (threadIdx.x < n) x[threadIdx.x] += by * STEP;
}

template <class T, int STEP>
cudaError_t add(T* x, cudaStream_t stream, T by, int n) {
  add_kernel<T, STEP><<<1, n, 0, stream>>>(x, by, n);
  return cudaGetLastError();
}

// In the style of NVIDIA's samples: a switch over launches on the null stream, and nothing checked.
template <int THREADS>
static __global__ void sum_kernel(const int* in, int* out) {
  extern __shared__ int partial[];
  partial[threadIdx.x] = in[threadIdx.x];
  __syncthreads();
  if (threadIdx.x == 0)
    for (int i = 0; i < THREADS; ++i) *out += partial[i];
}

void sum(int threads, const int* in, int* out) {
  dim3 grid(1), block(threads);
  int bytes = threads * sizeof(int);
  switch (threads) {
    case 64: sum_kernel<64><<<grid, block, bytes>>>(in, out); break;
    case 32: sum_kernel<32><<<grid, block, bytes>>>(in, out); break;
    case 4: sum_kernel<4><<<grid, block, bytes>>>(in, out); break;
    default: sum_kernel<1><<<grid, block, bytes>>>(in, out);
  }
}

struct Shape {
  int dims[2];
  float scale;
};

float measure(const Shape& shape, size_t& count, const short* extra, double* out) {
  count = shape.dims[0] * shape.dims[1] + (extra ? *extra : 0);
  *out = shape.scale;
  return shape.scale * count;
}

enum class Verdict : signed char { bad = -2, good = 1 };
template <class T> T same(T value) { return value; }

template <int N> struct Tile {
  static int area(const int* side) { return N * *side; }
};

size_t second(cudaStream_t, cudaStream_t other) { return size_t(other); }

int pick(int) { return 1; }
double pick(float, int) { return 2.5; }

CUresult fail(int how) {
  if (how == 1) throw std::runtime_error("no such tile");
  if (how == 2) exit(3);
  if (how == 3) add_kernel<int, 1><<<1, 4096>>>(nullptr, 0, 0);
  return how == 4 ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

__constant__ int bias;
__global__ void biased(int* x) { *x += bias; }
void add_bias(int* x) { biased<<<1, 1>>>(x); }

// A table that is filled in once, as libraries do.
__constant__ int table;
__global__ void read_table(int* x) { *x = table; }
int look_up(int* x) {
  static int calls, seven = 7;
  if (!calls) cudaMemcpyToSymbol(table, &seven, sizeof seven);
  read_table<<<1, 1>>>(x);
  return ++calls;
}

int first_bytes(const void* blob, const Shape* shape, const char* const* rows) {
  return (blob ? *static_cast<const char*>(blob) : 0) + (shape ? shape->dims[1] : 0) + (rows ? **rows : 0);
}

long double longest(const int (&dims)[3]) { return dims[2] + 0.5; }
using Status = const cudaError_t;
Status refuse() { return cudaErrorInvalidValue; }

#define EXPORT(T) extern "C" T
EXPORT(int) exported(const int* dims) { return *dims; }
int renamed(const int* in_the_header);
int renamed(const int* dims) { return *dims; }
int compared(const int* dims, bool narrow = sizeof(long) < 8) { return *dims; }
template <class T> std::enable_if_t<std::is_integral_v<T>> bump(T* dims) { ++*dims; }
int caller(const int* a, int b) {
  if (b) exported(a + b);
  return compared(a + b, b > 1);
}

static __constant__ int gain;
__global__ void gained(int* x) { *x *= gain; }
void set_gain(int value) { cudaMemcpyToSymbol(gain, &value, sizeof value); }
template <int N> void apply_gain(int* x) { gained<<<1, N>>>(x); }
