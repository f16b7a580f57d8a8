// The call's stream takes the place of the default streams, for the caller and for the workers that serve it.
//
// The driver orders blocking streams only with the legacy stream. So that they are ordered with what stands for it,
// each side waits for an event on the other whenever work moves across, and the call's stream does when the call ends.
// Work that names the call's stream by its handle is on an ordinary stream, and gets no such order.
#include "runtime.h"

// What follows runs under the lock, in a context that is already current.
namespace {

bool is_legacy(CUstream stream) { return !stream || stream == CU_STREAM_LEGACY; }
bool is_default(CUstream stream) { return is_legacy(stream) || stream == CU_STREAM_PER_THREAD; }

SELDOM cudaError_t follow(State& call, CUstream waiter, CUstream leader) {
    TRY(DEVICE(cuEventRecord)(call.event, leader));
    return report(DEVICE(cuStreamWaitEvent)(waiter, call.event, 0));
}

cudaError_t join(State& call, SideStream* side) {
    if (!side->ahead) return cudaSuccess;
    side->ahead = false;
    return follow(call, call.stream, side->handle);
}

SideStream** link_to(State& call, CUstream stream) {
    SideStream** link = &call.sides;
    while (*link && (*link)->handle != stream) link = &(*link)->next;
    return link;
}

cudaError_t forget(State& call, SideStream** link, bool must_join) {
    SideStream* side = *link;
    cudaError_t status = must_join ? join(call, side) : cudaSuccess;
    *link = side->next;
    free(side);
    return status;
}

// Most questions about a stream that is being captured make the capture fail, so then the driver is not asked.
// An application that has brought a stream of its own into a capture has ordered it too.
cudaError_t is_blocking(CUstream stream, bool* answer) {
    *answer = is_legacy(stream) || made_blocking(stream);
    if (*answer) return cudaSuccess;
    CUstreamCaptureStatus capture;
    TRY(DEVICE(cuStreamIsCapturing)(stream, &capture));
    if (capture != CU_STREAM_CAPTURE_STATUS_NONE) return cudaSuccess;
    unsigned flags;
    TRY(DEVICE(cuStreamGetFlags)(stream, &flags));
    *answer = !(flags & CU_STREAM_NON_BLOCKING);
    return cudaSuccess;
}

SELDOM cudaError_t begin_side_work(State& call, CUstream stream, CUcontext context) {
    SideStream** link = link_to(call, stream);
    if (!*link) {
        bool blocks;
        CUcontext owner;
        TRY(is_blocking(stream, &blocks));
        if (!blocks) return cudaSuccess;
        TRY(DEVICE(cuStreamGetCtx)(stream, &owner));
        if (owner != context) return cudaSuccess;
        if (!call.event) TRY(DEVICE(cuEventCreate)(&call.event, CU_EVENT_DISABLE_TIMING));
        REQUIRE(*link = static_cast<SideStream*>(malloc(sizeof **link)), MemoryAllocation);
        // Code that names the call's stream knows of it, and orders its other streams with that itself.
        bool is_behind = is_legacy(stream) || call.uses_default || !call.names_stream;
        **link = {nullptr, stream, is_behind, false, false};
    }
    SideStream* side = *link;
    if (side->behind || is_legacy(stream)) {
        TRY(follow(call, stream, call.stream));
        side->linked = true;
    }
    side->behind = false;
    side->ahead = true;
    return cudaSuccess;
}

cudaError_t begin_default_work(State& call) {
    call.uses_default = true;
    for (SideStream* side = call.sides; side; side = side->next) {
        TRY(join(call, side));
        side->behind = true;
    }
    return cudaSuccess;
}

bool serves(const State& now, const State& call, CUcontext context) {
    if (call.role != Role::caller || host->is_plain) return false;
    if (now.role != Role::worker) return &call == &now && call.context.handle == context;
    return !call.context.handle || call.context.handle == context;
}

// The calls that a thread may be working for. A worker of a pool cannot tell which of several it is.
struct Served {
    int count;
    bool agree;  // on `stream`
    CUstream stream;
};

Served calls_served(const State& now, CUcontext context) {
    Served served = {0, true, nullptr};
    for (State* call = running; call; call = call->next) {
        if (!serves(now, *call, context)) continue;
        if (served.count++ && call->stream != served.stream) served.agree = false;
        served.stream = call->stream;
    }
    return served;
}

// The real legacy stream becomes a side stream of each call.
cudaError_t order_with_legacy(const State& now, CUcontext context) {
    for (State* call = running; call; call = call->next)
        if (serves(now, *call, context) && !is_legacy(call->stream))
            TRY(begin_side_work(*call, CU_STREAM_LEGACY, context));
    return cudaSuccess;
}

}  // namespace

// The stream that the launcher means, for a question about it.
CUstream cubinet::named(cudaStream_t stream) {
    CUcontext context;
    if (!is_default(stream) || DRIVER(cuCtxGetCurrent)(&context)) return stream;
    Lock lock;
    Served served = calls_served(state(), context);
    return served.count && served.agree ? served.stream : stream;
}

// The same, for work that is about to be queued on it.
cudaError_t cubinet::begin_work(cudaStream_t* stream) {
    TRY(need_context());
    if (host->is_plain) return cudaSuccess;
    State& now = state();
    if (now.role == Role::caller) {  // the common cases need no lock
        if (is_legacy(now.stream) && *stream != CU_STREAM_PER_THREAD) return cudaSuccess;
        if (*stream == now.stream && !is_default(*stream)) {
            now.names_stream = true;
            return cudaSuccess;
        }
    }
    CUcontext context;
    TRY(DEVICE(cuCtxGetCurrent)(&context));
    bool was_default = is_default(*stream);
    if (now.role == Role::caller && was_default && context == now.context.handle && !now.sides) {
        now.uses_default = true;
        *stream = now.stream;
        return cudaSuccess;
    }
    Lock lock;
    Served served = calls_served(now, context);
    if (!served.count || (!served.agree && !was_default)) return cudaSuccess;
    if (!served.agree) {
        *stream = CU_STREAM_LEGACY;
        return order_with_legacy(now, context);
    }
    if (was_default) *stream = served.stream;
    if (is_legacy(served.stream)) return cudaSuccess;
    for (State* call = running; call; call = call->next) {
        if (!serves(now, *call, context)) continue;
        if (was_default) TRY(begin_default_work(*call));
        else if (*stream == call->stream) call->names_stream = true;
        else TRY(begin_side_work(*call, *stream, context));
    }
    return cudaSuccess;
}

// For a function of the driver that takes no stream, and so uses the real legacy one.
cudaError_t cubinet::begin_legacy_work() {
    CUcontext context;
    TRY(DRIVER(cuCtxGetCurrent)(&context));
    Lock lock;
    return order_with_legacy(state(), context);
}

// For a stream that is about to be destroyed. Later work on the default stream must still follow what it has.
cudaError_t cubinet::forget_stream(CUstream stream) {
    TRY(need_context());
    Lock lock;
    for (State* call = running; call; call = call->next) {
        SideStream** link = link_to(*call, stream);
        if (*link) TRY(forget(*call, link, true));
    }
    return cudaSuccess;
}

cudaError_t cubinet::finish_streams(State& now) {
    if (!__atomic_load_n(&now.event, __ATOMIC_RELAXED)) return cudaSuccess;
    TRY(need_context());
    TRY(DEVICE(cuCtxSetCurrent)(now.context.handle));
    Lock lock;
    cudaError_t first = cudaSuccess;
    while (now.sides) {
        cudaError_t status = forget(now, &now.sides, now.sides->linked);
        if (!first) first = status;
    }
    DEVICE(cuEventDestroy)(now.event);
    now.event = nullptr;
    return first;
}
