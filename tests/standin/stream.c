/* Streams. Work is done as it is queued, so every stream is always idle.
 *
 * Any integer passes as a stream, so that tests can give one for another framework's. Those that were not created
 * here count as non-blocking streams of the current context.
 */
#include "standin.h"

typedef struct Stream {
    struct Stream *next;
    CUstream handle;
    CUcontext context;
    unsigned flags;
    int priority;
} Stream;

static Stream *streams;

static Stream **link_to(CUstream handle) {
    Stream **link = &streams;
    while (*link && (*link)->handle != handle) link = &(*link)->next;
    return link;
}

static Stream look_up(CUstream handle, CUcontext current) {
    Stream *created = *link_to(handle);
    bool builtin = is_legacy(handle) || handle == CU_STREAM_PER_THREAD;
    return created ? *created : (Stream){NULL, handle, current, builtin ? CU_STREAM_DEFAULT : CU_STREAM_NON_BLOCKING};
}

/* Whether it synchronises with the legacy stream. */
bool is_blocking(CUstream stream) { return !(look_up(stream, NULL).flags & CU_STREAM_NON_BLOCKING); }

static void release(Stream **link) {
    Stream *stream = *link;
    *link = stream->next;
    free(stream);
}

void destroy_streams(CUcontext context) {
    for (Stream **link = &streams; *link;) {
        if ((*link)->context == context) release(link);
        else link = &(*link)->next;
    }
}

CUresult enqueue(const Work *work, CUstream stream, CUcontext context) {
    TRY(check_stream(stream, context));
    if (is_capturing(stream)) return capture_work(work, stream);
    if (work->kind == WORK_LAUNCH) return perform_launch(&work->launch, work->arguments, stream, context);
    return work->kind == WORK_TRANSFER ? perform_transfer(&work->transfer, stream) : CUDA_SUCCESS;
}

CUresult cuStreamCreateWithPriority(CUstream *handle, unsigned flags, int priority) {
    static uintptr_t last = 0x500000000000; /* wide enough to show a handle cut to 32 bits */
    ENTER_CONTEXT(context);
    REQUIRE(handle && flags <= CU_STREAM_NON_BLOCKING, INVALID_VALUE);
    Stream *stream = malloc(sizeof *stream);
    *handle = (CUstream)(last += 16);
    *stream = (Stream){streams, *handle, context, flags, MIN(0, MAX(priority, GREATEST_PRIORITY))};
    streams = stream;
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *handle, unsigned flags) { return cuStreamCreateWithPriority(handle, flags, 0); }

CUresult cuStreamDestroy(CUstream handle) {
    ENTER;
    REQUIRE(!is_legacy(handle) && handle != CU_STREAM_PER_THREAD, INVALID_HANDLE);
    abandon_captures(NULL, handle);
    Stream **link = link_to(handle);
    if (*link) release(link);
    return CUDA_SUCCESS;
}

CUresult cuCtxGetStreamPriorityRange(int *least, int *greatest) {
    ENTER_CONTEXT(context);
    if (least) *least = 0;
    if (greatest) *greatest = GREATEST_PRIORITY;
    return CUDA_SUCCESS;
}

/* The driver is known to refuse cuStreamGetDevice and cuStreamGetId in a capture, and to allow cuStreamGetCtx. */
#define GETTER(name, Type, member, is_capturable) \
    CUresult name(CUstream handle, Type *value) { \
        ENTER; \
        CUcontext context = NULL; \
        if (!*link_to(handle)) TRY(current_context(&context)); \
        REQUIRE(value, INVALID_VALUE); \
        if (!is_capturable) TRY(refuse_if_capturing(handle)); \
        *value = look_up(handle, context).member; \
        return CUDA_SUCCESS; \
    }

GETTER(cuStreamGetFlags, unsigned, flags, false)
GETTER(cuStreamGetPriority, int, priority, false)
GETTER(cuStreamGetCtx, CUcontext, context, true)
GETTER(cuStreamGetDevice, CUdevice, context->device, false)

#if CUDA_VERSION >= 12050
CUresult cuStreamGetCtx_v2(CUstream handle, CUcontext *context, CUgreenCtx *green) {
    if (green) *green = NULL;
    return cuStreamGetCtx(handle, context);
}
#endif

static CUresult check_waiting(CUstream stream, CUcontext context) {
    TRY(check_stream(stream, context));
    TRY(refuse_if_capturing(stream));
    return check_unsafe_call();
}

CUresult cuStreamQuery(CUstream stream) {
    ENTER_CONTEXT(context);
    return check_waiting(stream, context);
}

CUresult cuStreamSynchronize(CUstream stream) {
    ENTER_CONTEXT(context);
    TRY(check_waiting(stream, context));
    note("stream_synchronize", stream, "\"event\":null");
    return CUDA_SUCCESS;
}
