template <class T> __global__ void add(T* x, T by) { x[threadIdx.x] += by; }
template <class T> int shift(T* x, int n, T by, T* total, cudaStream_t stream) {
  add<<<1, n, 0, stream>>>(x, by);
  *total = n * by;
  return n;
}
