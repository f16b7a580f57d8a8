/* Settings and hints that change no result, peer access, and a stream's callbacks. */
#include "standin.h"

CUresult cuCtxSetCacheConfig(CUfunc_cache config) {
    ENTER_CONTEXT(context);
    REQUIRE(config <= CU_FUNC_CACHE_PREFER_EQUAL, INVALID_VALUE);
    context->cache_config = config;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCacheConfig(CUfunc_cache *config) {
    ENTER_CONTEXT(context);
    REQUIRE(config, INVALID_VALUE);
    *config = context->cache_config;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetFlags(unsigned *flags) {
    ENTER_CONTEXT(context);
    REQUIRE(flags, INVALID_VALUE);
    *flags = context->flags;
    return CUDA_SUCCESS;
}

static CUresult change_peer(CUcontext peer, bool enable) {
    ENTER_CONTEXT(context);
    TRY(check_context(peer));
    REQUIRE(peer->device != context->device, INVALID_DEVICE);
    unsigned bit = 1u << peer->device;
    if (enable) REQUIRE(!(context->peers & bit), PEER_ACCESS_ALREADY_ENABLED);
    else REQUIRE(context->peers & bit, PEER_ACCESS_NOT_ENABLED);
    context->peers ^= bit;
    return CUDA_SUCCESS;
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags) {
    REQUIRE(!flags, INVALID_VALUE);
    return change_peer(peer, true);
}

CUresult cuCtxDisablePeerAccess(CUcontext peer) { return change_peer(peer, false); }

CUresult cuDeviceCanAccessPeer(int *can, CUdevice device, CUdevice peer) {
    ENTER;
    REQUIRE(can, INVALID_VALUE);
    REQUIRE(device >= 0 && device < gpu_count && peer >= 0 && peer < gpu_count, INVALID_DEVICE);
    *can = device != peer;
    return CUDA_SUCCESS;
}

static CUresult check_range(CUdeviceptr pointer, size_t size, CUmemLocation location) {
    REQUIRE(size && is_managed(pointer, size), INVALID_VALUE);
    if (location.type == CU_MEM_LOCATION_TYPE_DEVICE)
        REQUIRE(location.id >= 0 && location.id < gpu_count, INVALID_DEVICE);
    return CUDA_SUCCESS;
}

static CUmemLocation location_of(CUdevice device) {
    CUmemLocationType type = device == CU_DEVICE_CPU ? CU_MEM_LOCATION_TYPE_HOST : CU_MEM_LOCATION_TYPE_DEVICE;
    return (CUmemLocation){.type = type, .id = device};  // by name, since later headers put `id` in a union
}

#undef cuMemPrefetchAsync
CUresult cuMemPrefetchAsync_v2(CUdeviceptr pointer, size_t size, CUmemLocation to, unsigned flags, CUstream stream) {
    ENTER_CONTEXT(context);
    REQUIRE(!flags && to.type != CU_MEM_LOCATION_TYPE_INVALID, INVALID_VALUE);
    TRY(check_range(pointer, size, to));
    TRY(enqueue(&(Work){WORK_NOTHING}, stream, context));
    note("prefetch", stream, "\"address\":%llu,\"size\":%zu", pointer, size);
    return CUDA_SUCCESS;
}

CUresult cuMemPrefetchAsync(CUdeviceptr pointer, size_t size, CUdevice to, CUstream stream) {
    return cuMemPrefetchAsync_v2(pointer, size, location_of(to), 0, stream);
}

#undef cuMemAdvise
CUresult cuMemAdvise_v2(CUdeviceptr pointer, size_t size, CUmem_advise advice, CUmemLocation location) {
    ENTER_CONTEXT(context);
    REQUIRE(advice >= CU_MEM_ADVISE_SET_READ_MOSTLY && advice <= CU_MEM_ADVISE_UNSET_ACCESSED_BY, INVALID_VALUE);
    return check_range(pointer, size, location);
}

CUresult cuMemAdvise(CUdeviceptr pointer, size_t size, CUmem_advise advice, CUdevice device) {
    return cuMemAdvise_v2(pointer, size, advice, location_of(device));
}

/* A callback runs at once, on the caller's thread. A graph here cannot hold one. */
static CUresult begin_callback(CUstream stream) {
    ENTER_CONTEXT(context);
    TRY(check_stream(stream, context));
    REQUIRE(!is_capturing(stream), NOT_SUPPORTED);
    note("callback", stream, "\"event\":null");
    return CUDA_SUCCESS;
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void *data) {
    REQUIRE(function, INVALID_VALUE);
    TRY(begin_callback(stream));
    function(data);
    return CUDA_SUCCESS;
}

CUresult cuStreamAddCallback(CUstream stream, CUstreamCallback function, void *data, unsigned flags) {
    REQUIRE(function && !flags, INVALID_VALUE);
    TRY(begin_callback(stream));
    function(stream, CUDA_SUCCESS, data);
    return CUDA_SUCCESS;
}
