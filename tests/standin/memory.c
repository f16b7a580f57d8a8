/* Device, managed and page-locked memory. All of it is zeroed host memory, whose bounds are known. */
#include "standin.h"

typedef enum { DEVICE, MANAGED, HOST } Kind;

typedef struct Allocation {
    struct Allocation *next;
    CUcontext context;
    CUmodule module; /* set for a module's global */
    CUdeviceptr start;
    size_t size;
    Kind kind;
    unsigned long long id;
} Allocation;

enum { ALIGNMENT = 256, PITCH_ALIGNMENT = 512 };
static Allocation *allocations;

/* While kernels are being interpreted, what other threads free is only set aside. */
static int borrowers;
static Allocation *set_aside;

CUdeviceptr allocate(CUcontext context, CUmodule module, size_t size) {
    static unsigned long long last_id;
    Allocation *block = size < SIZE_MAX / 2 ? calloc(1, sizeof *block + ALIGNMENT + size) : NULL;
    if (!block) return 0;
    CUdeviceptr start = ROUND_UP((uintptr_t)(block + 1), ALIGNMENT);
    *block = (Allocation){allocations, context, module, start, size, DEVICE, ++last_id};
    allocations = block;
    return start;
}

static void release(Allocation **link) {
    Allocation *block = *link;
    *link = block->next;
    if (borrowers) {
        block->next = set_aside;
        set_aside = block;
    } else free(block);
}

void free_memory(CUcontext context, CUmodule module) {
    for (Allocation **link = &allocations; *link;) {
        if ((*link)->context == context && (!module || (*link)->module == module)) release(link);
        else link = &(*link)->next;
    }
}

/* Lists what a kernel in this context can reach, as [start, size] pairs. It stays valid until return_memory. */
void lend_memory(FILE *list, CUcontext context) {
    const char *separator = "";
    for (Allocation *block = allocations; block; block = block->next) {
        if (block->kind == DEVICE && block->context->device != context->device) continue;
        fprintf(list, "%s[%llu,%zu]", separator, block->start, block->size);
        separator = ",";
    }
    borrowers++;
}

void return_memory(void) {
    if (--borrowers) return;
    while (set_aside) release(&set_aside);
}

static Allocation *containing(CUdeviceptr pointer, size_t size) {
    for (Allocation *block = allocations; block; block = block->next) {
        size_t offset = pointer - block->start;
        if (offset < block->size && size <= block->size - offset) return block;
    }
    return NULL;
}

bool is_allocated(CUdeviceptr pointer, size_t size) { return containing(pointer, size); }

bool is_managed(CUdeviceptr pointer, size_t size) {
    Allocation *block = containing(pointer, size);
    return block && block->kind == MANAGED;
}

static CUresult allocate_now(CUdeviceptr *pointer, size_t size, Kind kind) {
    ENTER_CONTEXT(context);
    REQUIRE(pointer && size, INVALID_VALUE);
    TRY(check_unsafe_call());
    REQUIRE(*pointer = allocate(context, NULL, size), OUT_OF_MEMORY);
    allocations->kind = kind;
    return CUDA_SUCCESS;
}

/* Where the list holds the allocation that the caller may free by this pointer, or null. */
static Allocation **freeable(CUdeviceptr pointer, bool host) {
    for (Allocation **link = &allocations; *link; link = &(*link)->next)
        if ((*link)->start == pointer && !(*link)->module && ((*link)->kind == HOST) == host) return link;
    return NULL;
}

static CUresult free_now(CUdeviceptr pointer, bool host) {
    ENTER_CONTEXT(context);
    if (!pointer) return CUDA_SUCCESS;
    Allocation **link = freeable(pointer, host);
    REQUIRE(link, INVALID_VALUE);
    TRY(check_unsafe_call());
    release(link);
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *pointer, size_t size) { return allocate_now(pointer, size, DEVICE); }
CUresult cuMemAllocHost(void **pointer, size_t size) { return cuMemHostAlloc(pointer, size, 0); }
CUresult cuMemFree(CUdeviceptr pointer) { return free_now(pointer, false); }
CUresult cuMemFreeHost(void *pointer) { return free_now((CUdeviceptr)pointer, true); }

CUresult cuMemHostAlloc(void **pointer, size_t size, unsigned flags) {
    CUdeviceptr start;
    REQUIRE(pointer && flags < 2 * CU_MEMHOSTALLOC_WRITECOMBINED, INVALID_VALUE);
    TRY(allocate_now(&start, size, HOST));
    *pointer = (void *)start;
    return CUDA_SUCCESS;
}

CUresult cuMemAllocManaged(CUdeviceptr *pointer, size_t size, unsigned flags) {
    REQUIRE(flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST, INVALID_VALUE);
    return allocate_now(pointer, size, MANAGED);
}

CUresult cuMemAllocPitch(CUdeviceptr *pointer, size_t *pitch, size_t width, size_t height, unsigned element) {
    size_t size;
    REQUIRE(pitch && (element == 4 || element == 8 || element == 16), INVALID_VALUE);
    *pitch = ROUND_UP(width, PITCH_ALIGNMENT);
    REQUIRE(!__builtin_mul_overflow(*pitch, height, &size), OUT_OF_MEMORY);
    return allocate_now(pointer, size, DEVICE);
}

CUresult cuMemAllocAsync(CUdeviceptr *pointer, size_t size, CUstream stream) {
    ENTER_CONTEXT(context);
    REQUIRE(pointer, INVALID_VALUE);
    TRY(enqueue(&(Work){WORK_NOTHING}, stream, context));
    *pointer = size ? allocate(context, NULL, size) : 0;
    REQUIRE(*pointer || !size, OUT_OF_MEMORY);
    return CUDA_SUCCESS;
}

/* What a graph frees is needed again at each replay, so it lasts as long as the context. */
CUresult cuMemFreeAsync(CUdeviceptr pointer, CUstream stream) {
    ENTER_CONTEXT(context);
    if (!pointer) return CUDA_SUCCESS;
    Allocation **link = freeable(pointer, false);
    REQUIRE(link, INVALID_VALUE);
    TRY(enqueue(&(Work){WORK_NOTHING}, stream, context));
    if (!is_capturing(stream)) release(link);
    return CUDA_SUCCESS;
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *pointer, void *host, unsigned flags) {
    ENTER_CONTEXT(context);
    Allocation *block = containing((CUdeviceptr)host, 1);
    REQUIRE(pointer && !flags && block && block->kind == HOST, INVALID_VALUE);
    *pointer = (CUdeviceptr)host;
    return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t *available, size_t *total) {
    ENTER_CONTEXT(context);
    size_t taken = 0;
    for (Allocation *block = allocations; block; block = block->next)
        if (block->kind != HOST && block->context->device == context->device) taken += block->size;
    if (available) *available = TOTAL_MEMORY - MIN(taken, TOTAL_MEMORY);
    if (total) *total = TOTAL_MEMORY;
    return CUDA_SUCCESS;
}

/* With no block, each attribute has its null value. */
static CUresult describe(void *value, CUpointer_attribute attribute, CUdeviceptr pointer, const Allocation *block) {
    REQUIRE(value, INVALID_VALUE);
#define ANSWER(name, Type, answer) case CU_POINTER_ATTRIBUTE_##name: *(Type *)value = block ? (answer) : 0; break
    switch (attribute) {
        ANSWER(CONTEXT, CUcontext, block->context);
        ANSWER(MEMORY_TYPE, unsigned, block->kind == HOST ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE);
        ANSWER(DEVICE_POINTER, CUdeviceptr, pointer);
        ANSWER(HOST_POINTER, CUdeviceptr, block->kind == DEVICE ? 0 : pointer);
        ANSWER(IS_MANAGED, unsigned, block->kind == MANAGED);
        ANSWER(BUFFER_ID, unsigned long long, block->id);
        ANSWER(RANGE_START_ADDR, CUdeviceptr, block->start);
        ANSWER(RANGE_SIZE, size_t, block->size);
        ANSWER(MAPPED, bool, true);
        ANSWER(SYNC_MEMOPS, bool, false);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: *(int *)value = block ? block->context->device : CU_DEVICE_INVALID; break;
    default: return CUDA_ERROR_NOT_SUPPORTED;
    }
    return CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr pointer) {
    ENTER;
    Allocation *block = containing(pointer, 1);
    REQUIRE(block && (attribute != CU_POINTER_ATTRIBUTE_HOST_POINTER || block->kind != DEVICE), INVALID_VALUE);
    return describe(value, attribute, pointer, block);
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **values, CUdeviceptr pointer) {
    ENTER;
    REQUIRE(count && attributes && values, INVALID_VALUE);
    for (unsigned i = 0; i < count; i++) TRY(describe(values[i], attributes[i], pointer, containing(pointer, 1)));
    return CUDA_SUCCESS;
}

/* Needs no context. */
EXPORT CUresult standin_read(void *to, CUdeviceptr from, size_t size) {
    LOCK;
    REQUIRE(!size || containing(from, size), INVALID_VALUE);
    memcpy(to, (void *)from, size);
    return CUDA_SUCCESS;
}
