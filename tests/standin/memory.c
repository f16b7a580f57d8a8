/* Device memory: zeroed host memory, with every access checked against its allocation. */
#include "standin.h"

typedef struct Allocation {
    struct Allocation *next;
    CUcontext context;
    CUmodule module; /* set for a module's global */
    CUdeviceptr start;
    size_t size;
} Allocation;

enum { ALIGNMENT = 256 };
static Allocation *allocations;

CUdeviceptr allocate(CUcontext context, CUmodule module, size_t size) {
    Allocation *block = size < SIZE_MAX / 2 ? calloc(1, sizeof *block + ALIGNMENT + size) : NULL;
    if (!block) return 0;
    *block = (Allocation){allocations, context, module, ROUND_UP((uintptr_t)(block + 1), ALIGNMENT), size};
    allocations = block;
    return block->start;
}

static void release(Allocation **link) {
    Allocation *block = *link;
    *link = block->next;
    free(block);
}

void free_memory(CUcontext context, CUmodule module) {
    for (Allocation **link = &allocations; *link;) {
        if ((*link)->context == context && (!module || (*link)->module == module)) release(link);
        else link = &(*link)->next;
    }
}

static Allocation *containing(CUdeviceptr pointer, size_t size) {
    for (Allocation *block = allocations; block; block = block->next) {
        size_t offset = pointer - block->start;
        if (offset < block->size && size <= block->size - offset) return block;
    }
    return NULL;
}

CUresult cuMemAlloc(CUdeviceptr *pointer, size_t size) {
    ENTER_CONTEXT(context);
    REQUIRE(pointer && size, INVALID_VALUE);
    REQUIRE(*pointer = allocate(context, NULL, size), OUT_OF_MEMORY);
    return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr pointer) {
    ENTER_CONTEXT(context);
    for (Allocation **link = &allocations; *link; link = &(*link)->next)
        if ((*link)->start == pointer && !(*link)->module) {
            release(link);
            return CUDA_SUCCESS;
        }
    return pointer ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr pointer) {
    ENTER;
    Allocation *block = containing(pointer, 1);
    REQUIRE(value && block, INVALID_VALUE);
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: *(int *)value = block->context->device; break;
    case CU_POINTER_ATTRIBUTE_CONTEXT: *(CUcontext *)value = block->context; break;
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE: *(unsigned *)value = CU_MEMORYTYPE_DEVICE; break;
    default: return CUDA_ERROR_NOT_SUPPORTED;
    }
    return CUDA_SUCCESS;
}

/* Needs no context. */
EXPORT CUresult standin_read(void *to, CUdeviceptr from, size_t size) {
    LOCK;
    REQUIRE(!size || containing(from, size), INVALID_VALUE);
    memcpy(to, (void *)from, size);
    return CUDA_SUCCESS;
}

static CUresult copy(uintptr_t to, bool to_device, uintptr_t from, bool from_device, size_t size) {
    ENTER_CONTEXT(context);
    if (!size) return CUDA_SUCCESS;
    REQUIRE(to && (!to_device || containing(to, size)), INVALID_VALUE);
    REQUIRE(from && (!from_device || containing(from, size)), INVALID_VALUE);
    memmove((void *)to, (void *)from, size);
    return CUDA_SUCCESS;
}

static CUresult fill(CUdeviceptr to, const void *value, size_t width, size_t count) {
    ENTER_CONTEXT(context);
    REQUIRE(!count || (count < SIZE_MAX / width && to % width == 0 && containing(to, count * width)), INVALID_VALUE);
    for (size_t i = 0; i < count; i++) memcpy((char *)to + i * width, value, width);
    return CUDA_SUCCESS;
}

#define COPY(name, To, to_device, From, from_device) \
    CUresult name(To to, From from, size_t size) { \
        return copy((uintptr_t)to, to_device, (uintptr_t)from, from_device, size); \
    } \
    CUresult name##Async(To to, From from, size_t size, CUstream stream) { return name(to, from, size); }

#define FILL(name, Value) \
    CUresult name(CUdeviceptr to, Value value, size_t count) { return fill(to, &value, sizeof value, count); } \
    CUresult name##Async(CUdeviceptr to, Value value, size_t count, CUstream stream) { return name(to, value, count); }

COPY(cuMemcpyHtoD, CUdeviceptr, true, const void *, false)
COPY(cuMemcpyDtoH, void *, false, CUdeviceptr, true)
COPY(cuMemcpyDtoD, CUdeviceptr, true, CUdeviceptr, true)
FILL(cuMemsetD8, unsigned char)
FILL(cuMemsetD16, unsigned short)
FILL(cuMemsetD32, unsigned)
