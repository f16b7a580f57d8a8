__device__ int far(int x);
__global__ void linked(int* x) { *x = far(*x); }
