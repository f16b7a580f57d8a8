__device__ int offset(int x) { return x + 1; }
