#include "ampere.cu"

void half_gemm(const void* a, const void* b, void* d, int m, int n, int k, cudaStream_t stream) {
    using T = cutlass::half_t;
    example::ampere_gemm<T, 128>(static_cast<const T*>(a), static_cast<const T*>(b), static_cast<T*>(d), m, n, k, stream);
}
