// What reaches Python of checks and warnings, and the spellings that PyTorch itself no longer has.
#include <ATen/Dispatch.h>
#include <ATen/cuda/Atomic.cuh>
#include <THC/THC.h>
#include <c10/util/Logging.h>

#include "bridge_functions.h"

extern THCState* state;

FUNCTION(fail) {
    int64_t kind = given[0].read().integer;
    TORCH_CHECK(kind != 0, "kind ", kind)
    TORCH_CHECK_INDEX(kind != 1, "kind ", kind)
    TORCH_CHECK_VALUE(kind != 2, "kind ", kind)
    TORCH_CHECK_TYPE(kind != 3, "kind ", kind)
    TORCH_CHECK_NOT_IMPLEMENTED(kind != 4, "kind ", kind)
    AT_CHECK(kind != 5, "kind ", kind);
    if (kind == 6) THError("kind %d", int(kind));
    THArgCheck(kind != 7, 2, "kind 7");
    CHECK_NE(kind, 8) << "kind 8";
    TORCH_INTERNAL_ASSERT(kind == 9, );  // as a project's own macro leaves it
    CHECK(kind == 9) << "not reached";
    LOG(WARNING) << "kind " << kind;
    return number(kind);
}

// Logs with the given level in force, and gives the one from before.
FUNCTION(log_under) {
    int before = FLAGS_caffe2_log_level;
    FLAGS_caffe2_log_level = int(given[0].read().integer);
    VLOG(1) << "verbose";
    LOG(INFO) << "info";
    LOG(WARNING) << "warning";
    LOG(ERROR) << "error";
    FLAGS_caffe2_log_level = before;
    return number(before);
}

FUNCTION(warn) {
    for (int i = 0; i < 2; i++) {
        TORCH_WARN("always ", i);
        TORCH_WARN_ONCE("once ", i);
    }
    return number(0);
}

struct OldType {
    at::ScalarType scalarType() const { return at::kHalf; }
};

template <class T>
__global__ void count_threads(T* total) {
    CUDA_KERNEL_ASSERT(total);
    atomicAdd(total, T(0.5f));
}

FUNCTION(count) {
    int threads = given[0].read().integer;
    return AT_DISPATCH_FLOATING_TYPES_AND_HALF(OldType(), "count", [&] {
        scalar_t result = 1;
        auto* total = static_cast<scalar_t*>(THCudaMalloc(state, sizeof result));
        THCudaCheck(cudaMemcpy(total, &result, sizeof result, cudaMemcpyHostToDevice));
        count_threads<<<THCCeilDiv(3, 2), threads>>>(total);
        AT_CUDA_CHECK(cudaMemcpy(&result, total, sizeof result, cudaMemcpyDeviceToHost));
        THCudaFree(state, total);
        C10_CUDA_KERNEL_LAUNCH_CHECK();
        return Object(value::real(result));
    });
}
