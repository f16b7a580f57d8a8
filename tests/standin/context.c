/* Contexts, and each thread's stack of them. */
#include "standin.h"

static struct CUctx_st contexts[1 << 18];
static _Atomic size_t used;
static CUcontext primaries[MAX_GPUS];
static unsigned long long last_id;

/* Handles from an earlier configuration are never reused: a PyCUDA object that one test left to the
 * garbage collector must not destroy the next test's context. */
static size_t first_reusable;
static _Atomic unsigned configuration;

typedef struct {
    unsigned configuration, depth;
    CUcontext items[64];
} Stack;

static Stack *thread_stack(void) {
    static _Thread_local Stack stack;
    if (stack.configuration != configuration) stack = (Stack){.configuration = configuration};
    return &stack;
}

static CUcontext top(void) {
    Stack *stack = thread_stack();
    return stack->depth ? stack->items[stack->depth - 1] : NULL;
}

static CUresult push(CUcontext context) {
    Stack *stack = thread_stack();
    REQUIRE(stack->depth < COUNT(stack->items), OUT_OF_MEMORY);
    stack->items[stack->depth++] = context;
    return CUDA_SUCCESS;
}

CUresult check_context(CUcontext context) {
    REQUIRE(IN_POOL(context, contexts, used), INVALID_CONTEXT);
    REQUIRE(context->id, CONTEXT_IS_DESTROYED);
    return CUDA_SUCCESS;
}

CUresult current_context(CUcontext *context) {
    TRY(check_context(*context = top()));
    return (*context)->fault;
}

static CUcontext unused_handle(void) {
    for (size_t i = first_reusable; i < used; i++)
        if (!contexts[i].id && !contexts[i].primary) return &contexts[i];
    return used < COUNT(contexts) ? &contexts[used++] : NULL;
}

static void destroy(CUcontext context) {
    abandon_captures(context, NULL);
    destroy_streams(context);
    destroy_events(context);
    unload_modules(context);
    free_memory(context, NULL);
    context->id = 0;
    context->cache_config = CU_FUNC_CACHE_PREFER_NONE;
    context->flags = context->peers = 0;
    context->fault = CUDA_SUCCESS;
}

void reset_contexts(void) {
    for (; first_reusable < used; first_reusable++) destroy(&contexts[first_reusable]);
    memset(primaries, 0, sizeof primaries);
    configuration++;
}

CUresult cuCtxCreate_v2(CUcontext *result, unsigned flags, CUdevice device) {
    ENTER;
    REQUIRE(result, INVALID_VALUE);
    REQUIRE(device >= 0 && device < gpu_count, INVALID_DEVICE);
    CUcontext context = unused_handle();
    REQUIRE(context, OUT_OF_MEMORY);
    TRY(push(context));
    context->device = device;
    context->flags = flags;
    context->id = ++last_id;
    *result = context;
    return CUDA_SUCCESS;
}

#if CUDA_VERSION >= 12050
CUresult cuCtxCreate_v4(CUcontext *result, CUctxCreateParams *params, unsigned flags, CUdevice device) {
    return cuCtxCreate_v2(result, flags, device);
}
#endif

CUresult cuCtxDestroy(CUcontext context) {
    ENTER;
    TRY(check_context(context));
    REQUIRE(!context->primary, INVALID_CONTEXT);
    if (context == top()) thread_stack()->depth--;
    destroy(context);
    return CUDA_SUCCESS;
}

/* PyCUDA destroys its contexts this way, and also drops a primary one that is garbage collected.
 * NVIDIA documents only that a use is dropped, so a context that survives stays current. */
CUresult cuCtxDetach(CUcontext context) {
    ENTER_CONTEXT(current);
    REQUIRE(context == current, INVALID_CONTEXT);
    if (context->primary && --context->users) return CUDA_SUCCESS;
    thread_stack()->depth--;
    destroy(context);
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
    ENTER;
    TRY(check_context(context));
    return push(context);
}

CUresult cuCtxPopCurrent(CUcontext *context) {
    ENTER;
    REQUIRE(top(), INVALID_CONTEXT);
    if (context) *context = top();
    thread_stack()->depth--;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
    ENTER;
    if (context) TRY(check_context(context));
    if (top()) thread_stack()->depth--;
    return context ? push(context) : CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
    REQUIRE(initialized, NOT_INITIALIZED);
    REQUIRE(context, INVALID_VALUE);
    *context = top();
    return CUDA_SUCCESS;
}

/* cuda.h leaves it undefined to pass a destroyed context, and lets even this function report a kernel's fault. */
CUresult cuCtxGetId(CUcontext context, unsigned long long *id) {
    REQUIRE(initialized, NOT_INITIALIZED);
    REQUIRE(id, INVALID_VALUE);
    if (context != top() && check_context(context) == CUDA_ERROR_CONTEXT_IS_DESTROYED && !context->primary)
        fputs("the stand-in for libcuda was passed a destroyed context, which could crash a real driver\n", stderr);
    context = context ?: top();
    TRY(check_context(context));
    *id = context->id;
    return context->fault;
}

CUresult cuCtxGetDevice_v2(CUdevice *device, CUcontext context) {
    ENTER;
    TRY(check_context(context = context ?: top()));
    REQUIRE(device, INVALID_VALUE);
    *device = context->device;
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize_v2(CUcontext context) {
    ENTER;
    TRY(check_context(context = context ?: top()));
    TRY(context->fault);
    TRY(refuse_if_any_capture(context));
    note("context_synchronize", NULL, "\"stream\":null,\"device\":%d", context->device);
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) { return cuCtxGetDevice_v2(device, NULL); }
CUresult cuCtxSynchronize(void) { return cuCtxSynchronize_v2(NULL); }

/* A primary context keeps its handle. A reset or the last release destroys it, and the next retain
 * revives it under a new id. Neither touches any thread's stack. */
#define ENTER_PRIMARY(name, device) \
    ENTER; REQUIRE(device >= 0 && device < gpu_count, INVALID_DEVICE); CUcontext name = primaries[device]

CUresult cuDevicePrimaryCtxRetain(CUcontext *result, CUdevice device) {
    ENTER_PRIMARY(context, device);
    REQUIRE(result, INVALID_VALUE);
    if (!context) {
        REQUIRE(context = primaries[device] = unused_handle(), OUT_OF_MEMORY);
        *context = (struct CUctx_st){.device = device, .primary = true};
    }
    if (!context->id) context->id = ++last_id;
    context->users++;
    *result = context;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
    ENTER_PRIMARY(context, device);
    REQUIRE(context && context->users, INVALID_CONTEXT);
    if (!--context->users) destroy(context);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset(CUdevice device) {
    ENTER_PRIMARY(context, device);
    if (context) destroy(context);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active) {
    ENTER_PRIMARY(context, device);
    REQUIRE(flags && active, INVALID_VALUE);
    *flags = context ? context->flags : 0;
    *active = context && context->id;
    return CUDA_SUCCESS;
}

/* The flags are kept only once the context has been retained. */
CUresult cuDevicePrimaryCtxSetFlags(CUdevice device, unsigned flags) {
    ENTER_PRIMARY(context, device);
    REQUIRE(!(flags & ~CU_CTX_FLAGS_MASK), INVALID_VALUE);
    if (context) context->flags = flags;
    return CUDA_SUCCESS;
}
