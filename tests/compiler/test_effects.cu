// Kernels and launchers that do more than their parameters show, and some that only seem to.
#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

__global__ void put(float* y, float value) { y[threadIdx.x] = value; }
__global__ void mix(const float* x, float* y, float a) { y[threadIdx.x] = a * x[threadIdx.x] + y[threadIdx.x] / 2; }
// These two give other results if their arrays overlap.
__global__ void flip(const float* x, float* y, int n) { for (int i = 0; i < n; i++) y[n - 1 - i] = x[i]; }
__global__ void trade(float* x, float* y) { float old = x[0]; x[0] = y[1] + 1; y[0] += old; }

__device__ float total;
__global__ void reset() { total = 0; }
__global__ void push(const float* x, float* y) { y[0] = total = total / 2 + x[0]; }
__global__ void peek(float* y) { y[1] = total; }

__constant__ float squares[4] = {0, 1, 4, 9};
__global__ void square(float* y) { y[threadIdx.x] = squares[threadIdx.x]; }

__global__ void chatty(float* y) { printf("%f\n", y[0] = 1); }
__global__ void by_table(float* const* table) { table[0][threadIdx.x] += 1; }
__global__ void from_table(const float* const* table, float* y) { y[threadIdx.x] = table ? *table[0] : 0; }
__global__ void by_integer(unsigned long long address, float* y) { y[0] = *reinterpret_cast<float*>(address); }
__global__ void scatter(const long long* bytes, char* y, long long base) { y[base + bytes[threadIdx.x]] = 1; }
struct Pair { const float* from; float* to; };
__global__ void by_struct(Pair pair) { pair.to[threadIdx.x] = pair.from[threadIdx.x]; }
__global__ void cheat(Pair pair) { pair.to[0] = const_cast<float*>(pair.from)[threadIdx.x] = 7; }
__global__ void keep(unsigned long long* y, unsigned long long value, long long other) { y[0] = value; y[1] = other; }
__global__ void copy_bytes(const void* x, void* y) {
    static_cast<char*>(y)[threadIdx.x] = static_cast<const char*>(x)[threadIdx.x];
}

static int draws;
void rewind_draws() { draws = 0; }
void draw(float* y) { put<<<1, 1>>>(y, ++draws); }
void roll(float* y) { put<<<1, 1>>>(y, rand() % 1000); }
void report(float* y) { puts("called"); put<<<1, 1>>>(y, 1); }

void fill_at(size_t address, float value) { put<<<1, 4>>>(reinterpret_cast<float*>(address), value); }

static float* remembered;
void remember(float* y) { remembered = y; }
void fill_remembered(float value) { put<<<1, 4>>>(remembered, value); }

__constant__ float bias = 1;
__global__ void biased(float* y) { y[threadIdx.x] = bias; }
cudaError_t set_bias(float value, float* y) { return cudaMemcpyToSymbol(bias, &value, sizeof value); }

cudaError_t staged(const float* x, float* y, cudaStream_t stream) {
    float* scratch;
    if (cudaError_t error = cudaMalloc(&scratch, 16)) return error;
    flip<<<1, 1, 0, stream>>>(x, scratch, 4);
    flip<<<1, 1, 0, stream>>>(scratch, y, 4);
    cudaStreamSynchronize(stream);
    return cudaFree(scratch);
}

cudaError_t pure(const float* x, float* y, int n = 4) {
    if (n < 0) throw std::invalid_argument("n is " + std::to_string(n));
    std::vector<int> sizes(n, n);
    cudaFuncSetAttribute(flip, cudaFuncAttributeMaxDynamicSharedMemorySize, 1024);
    flip<<<1, 1>>>(x, y, sizes.back());
    return cudaGetLastError();
}

// Its kernel's symbol is as long as one of CUTLASS's.
template <class> __global__ void lengthy(float* y) { y[0] = 1; }
void launch_lengthy(float* y) { lengthy<std::make_index_sequence<400>><<<1, 1>>>(y); }

unsigned long long complement(unsigned long long value) { return ~value; }
float* second(float* y) { return y + 1; }

// Each of these casts const away somewhere else.
__device__ __noinline__ void store(int at, float* y) { y[at] = 7; }
__device__ __noinline__ void relay(const float* x) { store(threadIdx.x, const_cast<float*>(x)); }
__global__ void cheat_in_call(const float* x, float* y) { relay(x); y[0] = 1; }
void launch_cheat(const float* x, float* y) { cheat_in_call<<<1, 4>>>(x, y); }
void cheat_on_host(const float* x, cudaStream_t stream) { put<<<1, 4, 0, stream>>>((float*)x, 7); }

__device__ __noinline__ void move_one(const float* x, float* y) { y[threadIdx.x] = x[threadIdx.x]; }
__global__ void honest_call(const float* x, float* y) { move_one(x, y); }

__global__ void from_raw_table(void* table, float* y) { y[threadIdx.x] = table ? **static_cast<float**>(table) : 0; }

__global__ void cheat_by_choice(const float* x, float* y, int which) { (which ? (float*)x : y)[threadIdx.x] = 7; }
