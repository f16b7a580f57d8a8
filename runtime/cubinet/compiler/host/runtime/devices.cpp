// Devices, their properties, and versions. A device's handle in the driver is its number.
#include "runtime.h"

#define PROPERTY(member, ours, drivers) SAME(cudaDevAttr##ours, CU_DEVICE_ATTRIBUTE_##drivers);
#include "properties.inc"
#undef PROPERTY
SAME(cudaLimitStackSize, CU_LIMIT_STACK_SIZE);
SAME(cudaLimitMallocHeapSize, CU_LIMIT_MALLOC_HEAP_SIZE);
SAME(cudaLimitPersistingL2CacheSize, CU_LIMIT_PERSISTING_L2_CACHE_SIZE);

namespace {

const struct {
    unsigned short offset;
    unsigned char size, attribute;
} properties[] = {
#define PROPERTY(member, ours, drivers) \
    {offsetof(cudaDeviceProp, member), sizeof(cudaDeviceProp::member), CU_DEVICE_ATTRIBUTE_##drivers},
#include "properties.inc"
#undef PROPERTY
};

cudaError_t check_device(int device) {
    int count;
    TRY(cudaGetDeviceCount(&count));
    REQUIRE(0 <= device && device < count, InvalidDevice);
    return cudaSuccess;
}

}  // namespace

API(cudaGetDeviceCount)(int* count) { return report(DRIVER(cuDeviceGetCount)(count)); }
API(cudaGetDevice)(int* device) { return report(DRIVER(cuCtxGetDevice)(device)); }

// The call's own GPU means the call's context, and any other its primary one, which stays retained as in cudart.
API(cudaSetDevice)(int device) {
    TRY(check_device(device));
    State& now = state();
    CUcontext wanted = now.context;
    int own = -1;
    if (now.elsewhere) TRY(DRIVER(cuCtxSetCurrent)(now.context));
    now.elsewhere = false;
    now.module = nullptr;
    if (now.call) TRY(cudaGetDevice(&own));
    if (device == own) return cudaSuccess;
    TRY(DRIVER(cuDevicePrimaryCtxRetain)(&wanted, device));
    TRY(DRIVER(cuCtxSetCurrent)(wanted));
    now.elsewhere = now.call;
    return cudaSuccess;
}

API(cudaDeviceSynchronize)() { return report(DRIVER(cuCtxSynchronize)()); }

// The context is the application's, with all its arrays. So this only waits.
API(cudaDeviceReset)() { return cudaDeviceSynchronize(); }

API(cudaDeviceGetAttribute)(int* value, cudaDeviceAttr attribute, int device) {
    return report(DRIVER(cuDeviceGetAttribute)(value, static_cast<CUdevice_attribute>(attribute), device));
}

API(cudaGetDeviceProperties)(cudaDeviceProp* to, int device) {
    REQUIRE(to, InvalidValue);
    TRY(check_device(device));
    *to = {};
    TRY(DRIVER(cuDeviceGetName)(to->name, sizeof to->name, device));
    TRY(DRIVER_AS(cuDeviceGetUuid, "cuDeviceGetUuid_v2")(&to->uuid, device));
    TRY(DRIVER(cuDeviceTotalMem)(&to->totalGlobalMem, device));
    for (const auto& property : properties) {
        int value;
        TRY(cudaDeviceGetAttribute(&value, static_cast<cudaDeviceAttr>(property.attribute), device));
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
    return report(DRIVER(cuDeviceCanAccessPeer)(can, device, peer));
}

API(cudaDriverGetVersion)(int* version) { return report(DRIVER(cuDriverGetVersion)(version)); }

API(cudaRuntimeGetVersion)(int* version) {
    REQUIRE(version, InvalidValue);
    *version = CUDART_VERSION;
    return cudaSuccess;
}
