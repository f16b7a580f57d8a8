// The least that shows a kernel, a variable and a launcher at work. It has no includes, so that it builds in seconds.
__constant__ float offset;

__global__ void scale(const float* x, float* y, float a, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = a * x[i] + offset;
}

// Scales x twice, by way of memory of its own.
cudaError_t scale_twice(const float* x, float* y, float a, int n) {
  float* between;
  if (cudaError_t error = cudaMalloc(&between, n * sizeof(float))) return error;
  scale<<<(n + 63) / 64, 64>>>(x, between, a, n);
  scale<<<(n + 63) / 64, 64>>>(between, y, a, n);
  if (cudaError_t error = cudaGetLastError()) return error;
  if (cudaError_t error = cudaStreamSynchronize(nullptr)) return error;
  return cudaFree(between);
}
