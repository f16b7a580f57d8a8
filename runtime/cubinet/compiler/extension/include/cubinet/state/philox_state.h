// What a kernel needs to draw from PyTorch's Philox generator.
#pragma once

#include <cstdint>
#include <tuple>

namespace at {

// In a CUDA graph, the seed and the offset are read from device memory, where each replay finds new ones.
struct PhiloxCudaState {
    PhiloxCudaState() = default;
    PhiloxCudaState(uint64_t seed, uint64_t offset) {
        seed_.val = seed;
        offset_.val = offset;
    }
    PhiloxCudaState(int64_t* seed, int64_t* offset, uint64_t offset_in_graph)
        : offset_intragraph_(offset_in_graph), captured_(true) {
        seed_.ptr = seed;
        offset_.ptr = offset;
    }

    union Payload {
        uint64_t val;
        int64_t* ptr;
    };

    Payload seed_{};
    Payload offset_{};
    uint64_t offset_intragraph_ = 0;
    bool captured_ = false;
};

namespace cuda::philox {

// Returns the seed and the offset.
#ifdef __CUDACC__
__host__ __device__ __forceinline__
#else
inline
#endif
std::tuple<uint64_t, uint64_t> unpack(PhiloxCudaState state) {
    if (!state.captured_) return {state.seed_.val, state.offset_.val};
    uint64_t seed = static_cast<uint64_t>(*state.seed_.ptr);
    return {seed, static_cast<uint64_t>(*state.offset_.ptr) + state.offset_intragraph_};
}

}  // namespace cuda::philox
}  // namespace at
