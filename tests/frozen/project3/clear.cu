__global__ void clear_kernel(float* data) { data[threadIdx.x] = 0; }
void clear(float* data, int size, cudaStream_t stream) { clear_kernel<<<1, size, 0, stream>>>(data); }
