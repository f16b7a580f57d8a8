// The functions of test_bridge.py that use a GPU.
#include "bridge_functions.h"

__global__ void add_one(const float* from, float* to) { to[threadIdx.x] = from[threadIdx.x] + 1; }

// Takes a tensor, a stream, and what to call first.
FUNCTION(increment) {
    if (given.arguments->count > 2) given[2].call();
    TensorHandle from = given.tensor(0), to = TensorHandle::from(empty_like(from));
    add_one<<<1, from.view(CUBINET_SIZES).sizes[0], 0, reinterpret_cast<cudaStream_t>(given.integer(1))>>>(
        static_cast<float*>(from.view(CUBINET_DATA).data), static_cast<float*>(to.view(CUBINET_DATA).data));
    if (cudaError_t status = cudaGetLastError()) throw c10::Error(cudaGetErrorString(status));
    return Object(to.value());
}

FUNCTION(get_device) {
    int device = -1;
    cudaGetDevice(&device);
    return number(device);
}

FUNCTION(set_device) { return number(cudaSetDevice(given.integer(0))); }
