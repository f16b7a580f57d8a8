// What the launch benchmarks call. The stand-in driver runs none of it.
__global__ void axpy(const float* x, float* y, float a, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}

struct Params {
    const float *q, *k, *v;
    float* out;
    long long q_stride, k_stride, v_stride, out_stride;
    int batch, heads, rows, columns, depth, window, splits, seed;
    float scale, dropout, cap;
    bool causal;
};

__global__ void attend(Params p) { p.out[threadIdx.x] = p.scale * p.q[threadIdx.x]; }

cudaError_t run_axpy(const float* x, float* y, float a, int n, cudaStream_t stream) {
    axpy<<<(n + 255) / 256, 256, 0, stream>>>(x, y, a, n);
    return cudaGetLastError();
}
