// The sizes of a launch that has one thread for each element, or for each `Step` of them.
#pragma once

#include <cubinet/cuda/context.h>

namespace at::cuda {

template <class T>
C10_HOST_DEVICE inline T ATenCeilDiv(T count, T step) { return (count + step - 1) / step; }

constexpr uint32_t AT_APPLY_THREADS_PER_BLOCK = 512;
constexpr uint32_t AT_APPLY_BLOCKS_PER_SM = 4;

constexpr int getApplyBlockSize() { return AT_APPLY_THREADS_PER_BLOCK; }
constexpr int getApplyBlocksPerSM() { return AT_APPLY_BLOCKS_PER_SM; }
inline dim3 getApplyBlock(int threads = AT_APPLY_THREADS_PER_BLOCK) { return dim3(static_cast<unsigned>(threads)); }

// Returns whether there is a device. The grid is cut down to what that allows.
template <int Step = 1>
bool getApplyGrid(uint64_t elements, dim3& grid, DeviceIndex device, int threads = AT_APPLY_THREADS_PER_BLOCK) {
    if (device == -1) return false;
    uint64_t wanted = ATenCeilDiv(elements, static_cast<uint64_t>(threads) * Step);
    uint64_t most = static_cast<uint64_t>(getDeviceProperties(device)->maxGridSize[0]);
    grid = dim3(static_cast<unsigned>(wanted < most ? wanted : most));
    return true;
}

}  // namespace at::cuda
