#pragma once

// x[i] *= factor. Launch ceil(n / BLOCK) blocks of BLOCK threads.
template <class T, int BLOCK>
__global__ void __launch_bounds__(BLOCK) scale(T* x, T factor, int n) {
  const unsigned i = blockIdx.x * BLOCK + threadIdx.x;
  if (i < n) x[i] *= factor;
}
