#include "index.cuh"

template <class T>
__global__ void fill(T* x, T value, int n) {
    if (global_index() < n) x[global_index()] = value;
}
