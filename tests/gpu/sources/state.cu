// Kernels and launchers that share variables, on the device and on the host.
__device__ int total;
__constant__ int base = 10;
static int calls;

// A chain of these gives another total in any other order.
template <int DIGIT>
__global__ void append() { total = total * base + DIGIT; }

__global__ void report(float* out) { *out = total; }

// Returns the number of its calls.
int append_nine(cudaStream_t stream) {
  append<9><<<1, 1, 0, stream>>>();
  return ++calls;
}

int count_calls() { return calls; }

cudaError_t set_base(int value) { return cudaMemcpyToSymbol(base, &value, sizeof value); }

int read_total() {
  int value = -1;
  cudaMemcpyFromSymbol(&value, total, sizeof value);
  return value;
}
