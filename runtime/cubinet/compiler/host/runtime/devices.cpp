// Devices, their properties, and versions. A device's handle in the driver is its number.
#include "runtime.h"

#define DRIVERS_PROPERTY(member, drivers)
#define PROPERTY(member, ours, drivers) SAME(cudaDevAttr##ours, CU_DEVICE_ATTRIBUTE_##drivers);
#include "properties.inc"
#undef PROPERTY
#undef DRIVERS_PROPERTY
SAME(cudaDevP2PAttrAccessSupported, CU_DEVICE_P2P_ATTRIBUTE_ACCESS_SUPPORTED);
SAME(cudaDevP2PAttrCudaArrayAccessSupported, CU_DEVICE_P2P_ATTRIBUTE_CUDA_ARRAY_ACCESS_SUPPORTED);
SAME(cudaDeviceScheduleBlockingSync, CU_CTX_SCHED_BLOCKING_SYNC);
SAME(cudaDeviceLmemResizeToMax, CU_CTX_LMEM_RESIZE_TO_MAX);
SAME(cudaErrorPeerAccessAlreadyEnabled, CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED);
SAME(cudaLimitStackSize, CU_LIMIT_STACK_SIZE);
SAME(cudaLimitMallocHeapSize, CU_LIMIT_MALLOC_HEAP_SIZE);
SAME(cudaLimitPersistingL2CacheSize, CU_LIMIT_PERSISTING_L2_CACHE_SIZE);

namespace {

const struct {
    unsigned short offset;
    unsigned char size, attribute;
} properties[] = {
#define PROPERTY(member, ours, drivers) DRIVERS_PROPERTY(member, drivers)
#define DRIVERS_PROPERTY(member, drivers) \
    {offsetof(cudaDeviceProp, member), sizeof(cudaDeviceProp::member), CU_DEVICE_ATTRIBUTE_##drivers},
#include "properties.inc"
#undef PROPERTY
};

}  // namespace

cudaError_t cubinet::check_device(int device) {
    int count;
    TRY(DEVICE(cuDeviceGetCount)(&count));
    REQUIRE(0 <= device && device < count, InvalidDevice);
    return cudaSuccess;
}

API(cudaGetDeviceCount)(int* count) {
    REQUIRE(count, InvalidValue);
    *count = 0;
    return report(DEVICE(cuDeviceGetCount)(count));
}

API(cudaDeviceSynchronize)() {
    DONE_IF_CONTEXT_IS_GONE;
    return report(DRIVER(cuCtxSynchronize)());
}

API(cudaDeviceGetAttribute)(int* value, cudaDeviceAttr attribute, int device) {
    return report(DEVICE(cuDeviceGetAttribute)(value, static_cast<CUdevice_attribute>(attribute), device));
}

API(cudaGetDeviceProperties)(cudaDeviceProp* to, int device) {
    REQUIRE(to, InvalidValue);
    TRY(check_device(device));
    *to = {};
    TRY(DEVICE(cuDeviceGetName)(to->name, sizeof to->name, device));
    TRY(DRIVER_FUNCTION(decltype(&cuDeviceGetUuid), "cuDeviceGetUuid_v2", driver)(&to->uuid, device));
    TRY(DEVICE(cuDeviceTotalMem)(&to->totalGlobalMem, device));
    for (const auto& property : properties) {
        int value;
        CUresult status = DEVICE(cuDeviceGetAttribute)(&value, CUdevice_attribute(property.attribute), device);
        if (status == CUDA_ERROR_INVALID_VALUE) continue;  // the driver is older than the attribute
        TRY(status);
        char* member = reinterpret_cast<char*>(to) + property.offset;
        size_t wide = static_cast<unsigned>(value);
        if (property.size == sizeof wide) memcpy(member, &wide, sizeof wide);
        else memcpy(member, &value, sizeof value);
    }
    return cudaSuccess;
}

API(cudaDeviceGetLimit)(size_t* value, cudaLimit limit) {
    return report(DRIVER(cuCtxGetLimit)(value, static_cast<CUlimit>(limit)));
}

API(cudaDeviceSetLimit)(cudaLimit limit, size_t value) {
    return report(DRIVER(cuCtxSetLimit)(static_cast<CUlimit>(limit), value));
}

API(cudaDeviceCanAccessPeer)(int* can, int device, int peer) {
    return report(DEVICE(cuDeviceCanAccessPeer)(can, device, peer));
}

API(cudaDeviceGetP2PAttribute)(int* value, cudaDeviceP2PAttr attribute, int from, int to) {
    return report(DEVICE(cuDeviceGetP2PAttribute)(value, static_cast<CUdevice_P2PAttribute>(attribute), from, to));
}

API(cudaDeviceEnablePeerAccess)(int peer, unsigned flags) {
    CUcontext context;
    TRY(need_context());
    TRY(context_for_device(peer, &context));
    return report(DRIVER(cuCtxEnablePeerAccess)(context, flags));
}

API(cudaDeviceDisablePeerAccess)(int peer) {
    CUcontext context;
    TRY(need_context());
    TRY(context_for_device(peer, &context));
    return report(DRIVER(cuCtxDisablePeerAccess)(context));
}

API(cudaDeviceGetPCIBusId)(char* id, int size, int device) {
    return report(DEVICE(cuDeviceGetPCIBusId)(id, size, device));
}

API(cudaDeviceGetByPCIBusId)(int* device, const char* id) { return report(DEVICE(cuDeviceGetByPCIBusId)(device, id)); }

// Mapped host memory is always on, so that flag is ignored here and always reported.
API(cudaSetDeviceFlags)(unsigned flags) {
    int device;
    REQUIRE(!(flags & ~cudaDeviceMask), InvalidValue);
    TRY(cudaGetDevice(&device));
    return report(DEVICE(cuDevicePrimaryCtxSetFlags)(device, flags & ~cudaDeviceMapHost));
}

API(cudaGetDeviceFlags)(unsigned* flags) {
    TRY(DRIVER(cuCtxGetFlags)(flags));
    *flags |= cudaDeviceMapHost;
    return cudaSuccess;
}

API(cudaDeviceSetCacheConfig)(cudaFuncCache config) {
    return report(DRIVER(cuCtxSetCacheConfig)(static_cast<CUfunc_cache>(config)));
}

API(cudaDeviceGetCacheConfig)(cudaFuncCache* config) {
    return report(DRIVER(cuCtxGetCacheConfig)(reinterpret_cast<CUfunc_cache*>(config)));
}

// Every GPU that CUDA 12 supports has banks of four bytes, and the call does nothing on those.
API(cudaDeviceSetSharedMemConfig)(cudaSharedMemConfig config) {
    REQUIRE(static_cast<unsigned>(config) <= cudaSharedMemBankSizeEightByte, InvalidValue);
    return report(need_context());
}

API(cudaDeviceGetSharedMemConfig)(cudaSharedMemConfig* config) {
    REQUIRE(config, InvalidValue);
    *config = cudaSharedMemBankSizeFourByte;
    return report(need_context());
}

API(cudaCtxResetPersistingL2Cache)() { return report(DRIVER(cuCtxResetPersistingL2Cache)()); }

// The toolkit declares these two in a header of their own, which not every install has.
using Plain = CUresult (*)();
extern "C" cudaError_t cudaProfilerStart() { return report(DRIVER_FUNCTION(Plain, "cuProfilerStart", context)()); }
extern "C" cudaError_t cudaProfilerStop() { return report(DRIVER_FUNCTION(Plain, "cuProfilerStop", context)()); }

// With no driver, the version is 0.
API(cudaDriverGetVersion)(int* version) {
    REQUIRE(version, InvalidValue);
    if (DEVICE(cuDriverGetVersion)(version)) *version = 0;
    return cudaSuccess;
}

API(cudaRuntimeGetVersion)(int* version) {
    REQUIRE(version, InvalidValue);
    *version = CUDART_VERSION;
    return cudaSuccess;
}
