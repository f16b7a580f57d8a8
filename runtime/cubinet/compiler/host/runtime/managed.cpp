// Prefetching of managed memory, and advice about it. CUDA 13 gave the plain names to the second versions.
#include "runtime.h"

SAME(cudaCpuDeviceId, CU_DEVICE_CPU);
SAME(cudaMemAttachSingle, CU_MEM_ATTACH_SINGLE);
SAME(cudaMemAdviseSetReadMostly, CU_MEM_ADVISE_SET_READ_MOSTLY);
SAME(cudaMemAdviseSetPreferredLocation, CU_MEM_ADVISE_SET_PREFERRED_LOCATION);
SAME(cudaMemAdviseUnsetAccessedBy, CU_MEM_ADVISE_UNSET_ACCESSED_BY);
SAME(cudaMemLocationTypeDevice, CU_MEM_LOCATION_TYPE_DEVICE);
SAME(cudaMemLocationTypeHost, CU_MEM_LOCATION_TYPE_HOST);
SAME(cudaMemLocationTypeHostNumaCurrent, CU_MEM_LOCATION_TYPE_HOST_NUMA_CURRENT);
SAME(cudaMemRangeAttributeReadMostly, CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY);
SAME(cudaMemRangeAttributeLastPrefetchLocationId, CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION_ID);
SAME(sizeof(cudaMemLocation), sizeof(CUmemLocation));

namespace {

CUmemLocation for_driver(cudaMemLocation location) {
    CUmemLocation converted;
    memcpy(&converted, &location, sizeof converted);
    return converted;
}

// Before CUDA 12.2 a driver has only the first versions. They take a device's number, and know no NUMA nodes.
using FirstPrefetch = CUresult (*)(CUdeviceptr, size_t, CUdevice, CUstream);
using FirstAdvise = CUresult (*)(CUdeviceptr, size_t, CUmem_advise, CUdevice);

bool is_numbered(cudaMemLocation location) {
    return location.type == cudaMemLocationTypeDevice || location.type == cudaMemLocationTypeHost;
}

CUdevice number_of(cudaMemLocation location) {
    return location.type == cudaMemLocationTypeHost ? CU_DEVICE_CPU : location.id;
}

bool ignores_location(cudaMemoryAdvise advice) {
    return advice == cudaMemAdviseSetReadMostly || advice == cudaMemAdviseUnsetReadMostly ||
           advice == cudaMemAdviseUnsetPreferredLocation;
}

cudaError_t prefetch(const void* pointer, size_t size, cudaMemLocation to, unsigned flags, cudaStream_t stream) {
    TRY(begin_work(&stream));
    CUdeviceptr address = on_device(pointer);
    CUresult status = DRIVER(cuMemPrefetchAsync_v2)(address, size, for_driver(to), flags, stream);
    if (is_too_old(status) && is_numbered(to) && !flags)
        status = DRIVER_FUNCTION(FirstPrefetch, "cuMemPrefetchAsync", context)(address, size, number_of(to), stream);
    return report(status);
}

cudaError_t advise(const void* pointer, size_t size, cudaMemoryAdvise advice, cudaMemLocation location) {
    auto converted = static_cast<CUmem_advise>(advice);
    CUdeviceptr address = on_device(pointer);
    CUresult status = DRIVER(cuMemAdvise_v2)(address, size, converted, for_driver(location));
    if (is_too_old(status) && (is_numbered(location) || ignores_location(advice)))
        status = DRIVER_FUNCTION(FirstAdvise, "cuMemAdvise", context)(address, size, converted, number_of(location));
    return report(status);
}

}  // namespace

#if CUDART_VERSION >= 13000
API(cudaMemPrefetchAsync)(const void* pointer, size_t size, cudaMemLocation to, unsigned flags, cudaStream_t stream) {
    return prefetch(pointer, size, to, flags, stream);
}

API(cudaMemAdvise)(const void* pointer, size_t size, cudaMemoryAdvise advice, cudaMemLocation location) {
    return advise(pointer, size, advice, location);
}
#else
API(cudaMemPrefetchAsync_v2)(const void* pointer, size_t size, cudaMemLocation to, unsigned flags,
                             cudaStream_t stream) {
    return prefetch(pointer, size, to, flags, stream);
}

API(cudaMemAdvise_v2)(const void* pointer, size_t size, cudaMemoryAdvise advice, cudaMemLocation location) {
    return advise(pointer, size, advice, location);
}

API(cudaMemPrefetchAsync)(const void* pointer, size_t size, int device, cudaStream_t stream) {
    TRY(begin_work(&stream));
    return report(DRIVER(cuMemPrefetchAsync)(on_device(pointer), size, device, stream));
}

API(cudaMemAdvise)(const void* pointer, size_t size, cudaMemoryAdvise advice, int device) {
    return report(DRIVER(cuMemAdvise)(on_device(pointer), size, static_cast<CUmem_advise>(advice), device));
}
#endif

API(cudaMemRangeGetAttribute)(void* value, size_t value_size, cudaMemRangeAttribute attribute, const void* pointer,
                              size_t size) {
    auto converted = static_cast<CUmem_range_attribute>(attribute);
    return report(DRIVER(cuMemRangeGetAttribute)(value, value_size, converted, on_device(pointer), size));
}

API(cudaStreamAttachMemAsync)(cudaStream_t stream, void* pointer, size_t size, unsigned flags) {
    TRY(begin_work(&stream));
    return report(DRIVER(cuStreamAttachMemAsync)(stream, on_device(pointer), size, flags));
}
