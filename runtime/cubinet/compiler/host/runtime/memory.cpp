// Allocation, on the device and pinned on the host.
#include "runtime.h"

SAME(sizeof(void*), sizeof(CUdeviceptr));
SAME(cudaMemAttachGlobal, CU_MEM_ATTACH_GLOBAL);
SAME(cudaMemAttachHost, CU_MEM_ATTACH_HOST);
SAME(cudaHostAllocPortable, CU_MEMHOSTALLOC_PORTABLE);
SAME(cudaHostAllocMapped, CU_MEMHOSTALLOC_DEVICEMAP);
SAME(cudaHostAllocWriteCombined, CU_MEMHOSTALLOC_WRITECOMBINED);
SAME(cudaHostRegisterPortable, CU_MEMHOSTREGISTER_PORTABLE);
SAME(cudaHostRegisterMapped, CU_MEMHOSTREGISTER_DEVICEMAP);
SAME(cudaHostRegisterReadOnly, CU_MEMHOSTREGISTER_READ_ONLY);
SAME(cudaMemoryTypeHost, CU_MEMORYTYPE_HOST);
SAME(cudaMemoryTypeDevice, CU_MEMORYTYPE_DEVICE);
SAME(cudaMemPoolAttrUsedMemHigh, CU_MEMPOOL_ATTR_USED_MEM_HIGH);
SAME(cudaMemPoolAttrReleaseThreshold, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD);

// Unlike the driver, the runtime takes a size of zero, and gives null.
#define BEGIN_ALLOCATION(pointer, size) \
    REQUIRE(pointer, InvalidValue); \
    *pointer = nullptr; \
    if (!(size)) return cudaSuccess

static CUdeviceptr* as_result(void** pointer) { return reinterpret_cast<CUdeviceptr*>(pointer); }

static cudaError_t allocated(CUresult status, Resource kind, void** pointer) {
    if (!status) note_made(kind, *pointer);
    return report(status);
}

API(cudaMalloc)(void** pointer, size_t size) {
    BEGIN_ALLOCATION(pointer, size);
    return allocated(DRIVER(cuMemAlloc)(as_result(pointer), size), Resource::memory, pointer);
}

API(cudaMallocManaged)(void** pointer, size_t size, unsigned flags) {
    BEGIN_ALLOCATION(pointer, size);
    return allocated(DRIVER(cuMemAllocManaged)(as_result(pointer), size, flags), Resource::memory, pointer);
}

API(cudaMallocPitch)(void** pointer, size_t* pitch, size_t width, size_t height) {
    REQUIRE(pitch, InvalidValue);
    *pitch = 0;
    BEGIN_ALLOCATION(pointer, width && height);
    return allocated(DRIVER(cuMemAllocPitch)(as_result(pointer), pitch, width, height, 16), Resource::memory, pointer);
}

// With null, this is the usual way to make a context.
API(cudaFree)(void* pointer) {
    DONE_IF_CONTEXT_IS_GONE;
    if (!pointer) return report(need_context());
    note_freed(Resource::memory, pointer);
    return report(DRIVER(cuMemFree)(on_device(pointer)));
}

API(cudaMallocAsync)(void** pointer, size_t size, cudaStream_t stream) {
    BEGIN_ALLOCATION(pointer, size);
    TRY(begin_work(&stream));
    return report(DRIVER(cuMemAllocAsync)(as_result(pointer), size, stream));
}

API(cudaMallocFromPoolAsync)(void** pointer, size_t size, cudaMemPool_t pool, cudaStream_t stream) {
    BEGIN_ALLOCATION(pointer, size);
    TRY(begin_work(&stream));
    return report(DRIVER(cuMemAllocFromPoolAsync)(as_result(pointer), size, pool, stream));
}

API(cudaFreeAsync)(void* pointer, cudaStream_t stream) {
    DONE_IF_CONTEXT_IS_GONE;
    if (!pointer) return cudaSuccess;
    note_freed(Resource::memory, pointer);
    TRY(begin_work(&stream));
    return report(DRIVER(cuMemFreeAsync)(on_device(pointer), stream));
}

API(cudaDeviceGetDefaultMemPool)(cudaMemPool_t* pool, int device) {
    return report(DRIVER(cuDeviceGetDefaultMemPool)(pool, device));
}

API(cudaDeviceGetMemPool)(cudaMemPool_t* pool, int device) { return report(DRIVER(cuDeviceGetMemPool)(pool, device)); }
API(cudaMemPoolTrimTo)(cudaMemPool_t pool, size_t kept) { return report(DRIVER(cuMemPoolTrimTo)(pool, kept)); }

API(cudaMemPoolGetAttribute)(cudaMemPool_t pool, cudaMemPoolAttr attribute, void* value) {
    return report(DRIVER(cuMemPoolGetAttribute)(pool, static_cast<CUmemPool_attribute>(attribute), value));
}

API(cudaMemPoolSetAttribute)(cudaMemPool_t pool, cudaMemPoolAttr attribute, void* value) {
    return report(DRIVER(cuMemPoolSetAttribute)(pool, static_cast<CUmemPool_attribute>(attribute), value));
}

API(cudaHostAlloc)(void** pointer, size_t size, unsigned flags) {
    BEGIN_ALLOCATION(pointer, size);
    return allocated(DRIVER(cuMemHostAlloc)(pointer, size, flags), Resource::host_memory, pointer);
}

API(cudaMallocHost)(void** pointer, size_t size) { return cudaHostAlloc(pointer, size, cudaHostAllocDefault); }

API(cudaFreeHost)(void* pointer) {
    DONE_IF_CONTEXT_IS_GONE;
    if (!pointer) return cudaSuccess;
    note_freed(Resource::host_memory, pointer);
    return report(DRIVER(cuMemFreeHost)(pointer));
}

API(cudaHostGetFlags)(unsigned* flags, void* pointer) { return report(DRIVER(cuMemHostGetFlags)(flags, pointer)); }

API(cudaHostRegister)(void* pointer, size_t size, unsigned flags) {
    return allocated(DRIVER(cuMemHostRegister)(pointer, size, flags), Resource::registration, &pointer);
}

API(cudaHostUnregister)(void* pointer) {
    DONE_IF_CONTEXT_IS_GONE;
    note_freed(Resource::registration, pointer);
    return report(DRIVER(cuMemHostUnregister)(pointer));
}

API(cudaHostGetDevicePointer)(void** pointer, void* pinned, unsigned flags) {
    return report(DRIVER(cuMemHostGetDevicePointer)(as_result(pointer), pinned, flags));
}

API(cudaMemGetInfo)(size_t* available, size_t* total) { return report(DRIVER(cuMemGetInfo)(available, total)); }

API(cudaPointerGetAttributes)(cudaPointerAttributes* to, const void* pointer) {
    REQUIRE(to, InvalidValue);
    *to = {};
    unsigned type = 0, managed = 0;
    CUpointer_attribute wanted[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                    CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
                                    CU_POINTER_ATTRIBUTE_HOST_POINTER};
    void* values[] = {&type, &managed, &to->device, &to->devicePointer, &to->hostPointer};
    TRY(DRIVER(cuPointerGetAttributes)(5, wanted, values, on_device(pointer)));
    to->type = managed ? cudaMemoryTypeManaged : static_cast<cudaMemoryType>(type);
    if (to->type == cudaMemoryTypeUnregistered) to->device = cudaInvalidDeviceId;
    return cudaSuccess;
}
