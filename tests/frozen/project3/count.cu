__device__ int total;
template <int BY> __global__ void count(int* out) { *out = total += BY; }
