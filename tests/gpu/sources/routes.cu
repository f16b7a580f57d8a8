// Launchers that all set y to 2x + 1, each by another route through the CUDA runtime, and some that fail.
//
// Where two streams must be ordered, the first is held up for `cycles`, so that a missing order gives a wrong result.
#include <cuda.h>

#include <cstdlib>
#include <stdexcept>
#include <thread>
#include <vector>

__global__ void affine(const float* x, float* y, float a, float b, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = a * x[i] + b;
}

// Each round takes more than a cycle, so this ends even if the clock jumps.
__global__ void spin(long long cycles) {
  const long long start = clock64();
  for (long long round = 0; round < cycles && clock64() - start < cycles; round++) {}
}

static void check(cudaError_t status) {
  if (status) throw std::runtime_error(cudaGetErrorName(status));
}

static void apply(const float* x, float* y, float a, float b, int n, cudaStream_t stream) {
  affine<<<(n + 63) / 64, 64, 0, stream>>>(x, y, a, b, n);
  check(cudaGetLastError());
}

static void follow(cudaStream_t waiter, cudaStream_t leader) {
  cudaEvent_t event;
  check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  check(cudaEventRecord(event, leader));
  check(cudaStreamWaitEvent(waiter, event));
  check(cudaEventDestroy(event));
}

void hold_up(long long cycles, cudaStream_t stream) {
  if (cycles) spin<<<1, 1, 0, stream>>>(cycles);
  check(cudaGetLastError());
}

void named_stream(const float* x, float* y, int n, long long cycles, cudaStream_t stream) {
  hold_up(cycles, stream);
  apply(x, y, 2, 1, n, stream);
}

void default_streams(const float* x, float* y, int n, long long cycles) {
  hold_up(cycles, nullptr);
  check(cudaMemcpyAsync(y, x, n * sizeof(float), cudaMemcpyDeviceToDevice));
  apply(y, y, 2, 0, n, cudaStreamLegacy);
  apply(y, y, 1, 1, n, cudaStreamPerThread);
}

void scratch_memory(const float* x, float* y, int n, long long cycles, cudaStream_t stream) {
  float* between;
  check(cudaMallocAsync(&between, n * sizeof(float), stream));
  hold_up(cycles, stream);
  apply(x, between, 2, 0, n, stream);
  apply(between, y, 1, 1, n, stream);
  check(cudaFreeAsync(between, stream));
}

// This is how CCCL reaches the driver.
void driver_function(const float* x, float* y, int n, long long cycles) {
  CUresult (*copy)(CUdeviceptr, CUdeviceptr, size_t, CUstream);
  CUresult status = cuGetProcAddress("cuMemcpyAsync", reinterpret_cast<void**>(&copy), 12000, 0, nullptr);
  check(static_cast<cudaError_t>(status));
  hold_up(cycles, nullptr);
  check(static_cast<cudaError_t>(copy(CUdeviceptr(y), CUdeviceptr(x), n * sizeof(float), nullptr)));
  apply(y, y, 2, 1, n, nullptr);
}

void forked_stream(const float* x, float* y, int n, long long cycles, cudaStream_t stream) {
  cudaStream_t side;
  check(cudaStreamCreateWithFlags(&side, cudaStreamNonBlocking));
  follow(side, stream);
  apply(x, y, 1, 0, n, side);
  hold_up(cycles, side);
  apply(y, y, 2, 0, n, side);
  follow(stream, side);
  apply(y, y, 1, 1, n, stream);
  check(cudaStreamDestroy(side));
}

// A blocking stream is ordered with the null stream, with no event.
void blocking_stream(const float* x, float* y, int n, long long cycles) {
  cudaStream_t side;
  check(cudaStreamCreate(&side));
  apply(x, y, 1, 0, n, side);
  hold_up(cycles, side);
  apply(y, y, 2, 0, n, side);
  apply(y, y, 1, 1, n, nullptr);
  check(cudaStreamDestroy(side));
}

void other_thread(const float* x, float* y, int n, long long cycles) {
  hold_up(cycles, nullptr);
  std::thread([=] { apply(x, y, 2, 0, n, nullptr); }).join();
  apply(y, y, 1, 1, n, nullptr);
}

void host_memory(const float* x, float* y, int n, long long cycles) {
  std::vector<float> values(n);
  hold_up(cycles, nullptr);
  check(cudaMemcpy(values.data(), x, n * sizeof(float), cudaMemcpyDeviceToHost));
  for (float& value : values) value = 2 * value + 1;
  check(cudaMemcpy(y, values.data(), n * sizeof(float), cudaMemcpyHostToDevice));
}

// The function runs on a thread of the driver's.
void host_function(const float* x, float* y, int n, long long cycles, cudaStream_t stream) {
  struct Work { float* values; int n; } work = {nullptr, n};
  auto compute = [](void* data) {
    const Work& work = *static_cast<Work*>(data);
    for (int i = 0; i < work.n; i++) work.values[i] = 2 * work.values[i] + 1;
  };
  check(cudaMallocHost(&work.values, n * sizeof(float)));
  hold_up(cycles, stream);
  check(cudaMemcpyAsync(work.values, x, n * sizeof(float), cudaMemcpyDeviceToHost, stream));
  check(cudaLaunchHostFunc(stream, compute, &work));
  check(cudaMemcpyAsync(y, work.values, n * sizeof(float), cudaMemcpyHostToDevice, stream));
  check(cudaStreamSynchronize(stream));
  check(cudaFreeHost(work.values));
}

// No GPU has this much shared memory, and it is the driver that refuses it.
void ignores_a_launch() { affine<<<1, 1, 1 << 30>>>(nullptr, nullptr, 0, 0, 0); }

cudaError_t returns_an_error() {
  cudaSetDevice(1000);
  return cudaGetLastError();
}

void throws() { check(cudaErrorInvalidValue); }

void exits() { std::exit(3); }
