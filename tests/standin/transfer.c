/* Copies and fills, each checked against its allocations. Those that take no stream go to the legacy one. */
#include "standin.h"

/* Rows that are not said to be on the device may be anywhere, but must not run off an allocation that they start in. */
static CUresult check_rows(Rows rows, size_t width, size_t height) {
    size_t span;
    REQUIRE(rows.start && (height == 1 || (width <= rows.pitch && rows.pitch <= MAX_PITCH)), INVALID_VALUE);
    REQUIRE(!__builtin_mul_overflow(rows.pitch, height - 1, &span) && span + width >= span, INVALID_VALUE);
    if (rows.device || is_allocated(rows.start, 1)) REQUIRE(is_allocated(rows.start, span + width), INVALID_VALUE);
    return CUDA_SUCCESS;
}

static CUresult check_transfer(const Transfer *transfer) {
    TRY(check_rows(transfer->to, transfer->width, transfer->height));
    if (!transfer->unit) return check_rows(transfer->from, transfer->width, transfer->height);
    REQUIRE((transfer->to.start | transfer->to.pitch) % transfer->unit == 0, INVALID_VALUE);
    return CUDA_SUCCESS;
}

CUresult perform_transfer(const Transfer *transfer, CUstream stream) {
    TRY(check_transfer(transfer)); /* a graph can outlive the memory */
    size_t width = transfer->width, unit = transfer->unit;
    for (size_t row = 0; row < transfer->height; row++) {
        char *to = (char *)transfer->to.start + row * transfer->to.pitch;
        if (!unit) memmove(to, (char *)transfer->from.start + row * transfer->from.pitch, width);
        else for (size_t at = 0; at < width; at += unit) memcpy(to + at, &transfer->value, unit);
    }
    note(unit ? "memset" : "copy", stream, "\"address\":%zu,\"size\":%zu", transfer->to.start,
         width * transfer->height);
    return CUDA_SUCCESS;
}

static CUresult submit(Transfer transfer, CUstream stream) {
    ENTER_CONTEXT(context);
    if (!transfer.width || !transfer.height) return CUDA_SUCCESS;
    TRY(check_transfer(&transfer));
    return enqueue(&(Work){WORK_TRANSFER, .transfer = transfer}, stream, context);
}

#define COPY(name, To, to_device, From, from_device) \
    CUresult name##Async(To to, From from, size_t size, CUstream stream) { \
        return submit((Transfer){{(uintptr_t)to, 0, to_device}, {(uintptr_t)from, 0, from_device}, size, 1}, stream); \
    } \
    CUresult name(To to, From from, size_t size) { return name##Async(to, from, size, NULL); }

COPY(cuMemcpy, CUdeviceptr, false, CUdeviceptr, false)
COPY(cuMemcpyHtoD, CUdeviceptr, true, const void *, false)
COPY(cuMemcpyDtoH, void *, false, CUdeviceptr, true)
COPY(cuMemcpyDtoD, CUdeviceptr, true, CUdeviceptr, true)

#define FILL(bits, Value) \
    CUresult cuMemsetD2D##bits##Async(CUdeviceptr to, size_t pitch, Value value, size_t count, size_t height, \
                                      CUstream stream) { \
        REQUIRE(count < SIZE_MAX / sizeof value, INVALID_VALUE); \
        return submit((Transfer){{to, pitch, true}, {0}, count * sizeof value, height, sizeof value, value}, stream); \
    } \
    CUresult cuMemsetD2D##bits(CUdeviceptr to, size_t pitch, Value value, size_t count, size_t height) { \
        return cuMemsetD2D##bits##Async(to, pitch, value, count, height, NULL); \
    } \
    CUresult cuMemsetD##bits##Async(CUdeviceptr to, Value value, size_t count, CUstream stream) { \
        return cuMemsetD2D##bits##Async(to, 0, value, count, 1, stream); \
    } \
    CUresult cuMemsetD##bits(CUdeviceptr to, Value value, size_t count) { \
        return cuMemsetD2D##bits(to, 0, value, count, 1); \
    }

FILL(8, unsigned char)
FILL(16, unsigned short)
FILL(32, unsigned)

/* One side of a CUDA_MEMCPY2D. */
static CUresult locate(Rows *rows, CUmemorytype type, const void *host, CUdeviceptr device, size_t x, size_t y,
                       size_t pitch, size_t width) {
    REQUIRE(type != CU_MEMORYTYPE_ARRAY, NOT_SUPPORTED);
    REQUIRE(type >= CU_MEMORYTYPE_HOST && type <= CU_MEMORYTYPE_UNIFIED, INVALID_VALUE);
    REQUIRE(!pitch || (pitch >= width + x && pitch <= MAX_PITCH), INVALID_VALUE);
    uintptr_t base = type == CU_MEMORYTYPE_HOST ? (uintptr_t)host : device;
    *rows = (Rows){base ? base + y * pitch + x : 0, pitch, type == CU_MEMORYTYPE_DEVICE};
    return CUDA_SUCCESS;
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D *copy, CUstream stream) {
    REQUIRE(copy, INVALID_VALUE);
    Transfer transfer = {.width = copy->WidthInBytes, .height = copy->Height};
    TRY(locate(&transfer.to, copy->dstMemoryType, copy->dstHost, copy->dstDevice, copy->dstXInBytes, copy->dstY,
               copy->dstPitch, transfer.width));
    TRY(locate(&transfer.from, copy->srcMemoryType, copy->srcHost, copy->srcDevice, copy->srcXInBytes, copy->srcY,
               copy->srcPitch, transfer.width));
    return submit(transfer, stream);
}

CUresult cuMemcpy2D(const CUDA_MEMCPY2D *copy) { return cuMemcpy2DAsync(copy, NULL); }
CUresult cuMemcpy2DUnaligned(const CUDA_MEMCPY2D *copy) { return cuMemcpy2DAsync(copy, NULL); }
