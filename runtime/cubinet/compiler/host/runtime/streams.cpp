// Streams and events. The call's stream takes the place of the default streams.
//
// The driver orders blocking streams only with the legacy stream. So that they are ordered with the call's stream,
// each side waits for an event on the other whenever work moves across, and the call's stream does when the call ends.
#include "runtime.h"

SAME(cudaStreamNonBlocking, CU_STREAM_NON_BLOCKING);
SAME(cudaEventBlockingSync, CU_EVENT_BLOCKING_SYNC);
SAME(cudaEventDisableTiming, CU_EVENT_DISABLE_TIMING);
SAME(cudaEventInterprocess, CU_EVENT_INTERPROCESS);
SAME(cudaEventRecordExternal, CU_EVENT_RECORD_EXTERNAL);
SAME(cudaEventWaitExternal, CU_EVENT_WAIT_EXTERNAL);
SAME(cudaStreamCaptureStatusActive, CU_STREAM_CAPTURE_STATUS_ACTIVE);
SAME(cudaStreamCaptureStatusInvalidated, CU_STREAM_CAPTURE_STATUS_INVALIDATED);
SAME(cudaStreamCaptureModeThreadLocal, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
SAME(cudaStreamCaptureModeRelaxed, CU_STREAM_CAPTURE_MODE_RELAXED);
SAME(sizeof(cudaStreamAttrValue), sizeof(CUstreamAttrValue));

namespace {

bool is_legacy(CUstream stream) { return !stream || stream == CU_STREAM_LEGACY; }

CUstream own_stream(const State& now) { return static_cast<CUstream>(now.call->stream); }

CUstream named_in(const State& now, CUstream stream) {
    bool is_default = is_legacy(stream) || stream == CU_STREAM_PER_THREAD;
    return is_default && now.call && !now.elsewhere ? own_stream(now) : stream;
}

cudaError_t follow(State& now, CUstream waiter, CUstream leader) {
    TRY(DRIVER(cuEventRecord)(now.event, leader));
    return report(DRIVER(cuStreamWaitEvent)(waiter, now.event, 0));
}

cudaError_t join(State& now, SideStream* side) {
    if (!side->ahead) return cudaSuccess;
    side->ahead = false;
    return follow(now, own_stream(now), side->handle);
}

SideStream** link_to(State& now, CUstream stream) {
    SideStream** link = &now.sides;
    while (*link && (*link)->handle != stream) link = &(*link)->next;
    return link;
}

cudaError_t forget(State& now, SideStream** link) {
    SideStream* side = *link;
    cudaError_t status = join(now, side);
    *link = side->next;
    free(side);
    return status;
}

cudaError_t begin_side_work(State& now, CUstream stream) {
    SideStream** link = link_to(now, stream);
    if (!*link) {
        unsigned flags;
        CUcontext owner;
        TRY(DRIVER(cuStreamGetFlags)(stream, &flags));
        if (flags & CU_STREAM_NON_BLOCKING) return cudaSuccess;
        TRY(DRIVER(cuStreamGetCtx)(stream, &owner));
        if (owner != now.context) return cudaSuccess;
        if (!now.event) TRY(DRIVER(cuEventCreate)(&now.event, CU_EVENT_DISABLE_TIMING));
        REQUIRE(*link = static_cast<SideStream*>(malloc(sizeof **link)), MemoryAllocation);
        **link = {nullptr, stream, true, false};
    }
    if ((*link)->behind) TRY(follow(now, stream, own_stream(now)));
    (*link)->behind = false;
    (*link)->ahead = true;
    return cudaSuccess;
}

}  // namespace

// The stream that the launcher means, for a question about it.
CUstream cubinet::named(cudaStream_t stream) { return named_in(state(), stream); }

// The same, for work that is about to be queued on it.
cudaError_t cubinet::begin_work(cudaStream_t* stream) {
    State& now = state();
    *stream = named_in(now, *stream);
    if (!now.call || now.elsewhere || is_legacy(own_stream(now))) return cudaSuccess;
    if (*stream != own_stream(now)) return begin_side_work(now, *stream);
    for (SideStream* side = now.sides; side; side = side->next) {
        TRY(join(now, side));
        side->behind = true;
    }
    return cudaSuccess;
}

cudaError_t cubinet::finish_streams(State& now) {
    cudaError_t first = cudaSuccess;
    while (now.sides)
        if (cudaError_t status = forget(now, &now.sides)) first = first ? first : status;
    DRIVER(cuEventDestroy)(now.event);
    return first;
}

API(cudaStreamCreateWithPriority)(cudaStream_t* stream, unsigned flags, int priority) {
    return report(DRIVER(cuStreamCreateWithPriority)(stream, flags, priority));
}

API(cudaStreamCreateWithFlags)(cudaStream_t* stream, unsigned flags) {
    return report(DRIVER(cuStreamCreate)(stream, flags));
}

API(cudaStreamCreate)(cudaStream_t* stream) { return cudaStreamCreateWithFlags(stream, cudaStreamDefault); }

API(cudaStreamDestroy)(cudaStream_t stream) {
    State& now = state();
    SideStream** link = link_to(now, stream);
    if (*link) TRY(forget(now, link));
    return report(DRIVER(cuStreamDestroy)(stream));
}

API(cudaStreamSynchronize)(cudaStream_t stream) {
    TRY(begin_work(&stream));
    return report(DRIVER(cuStreamSynchronize)(stream));
}

API(cudaStreamQuery)(cudaStream_t stream) {
    TRY(begin_work(&stream));
    return report(DRIVER(cuStreamQuery)(stream));
}

API(cudaStreamWaitEvent)(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
    TRY(begin_work(&stream));
    return report(DRIVER(cuStreamWaitEvent)(stream, event, flags));
}

API(cudaLaunchHostFunc)(cudaStream_t stream, cudaHostFn_t function, void* data) {
    TRY(begin_work(&stream));
    return report(DRIVER(cuLaunchHostFunc)(stream, function, data));
}

API(cudaStreamGetFlags)(cudaStream_t stream, unsigned* flags) {
    return report(DRIVER(cuStreamGetFlags)(named(stream), flags));
}

API(cudaStreamGetPriority)(cudaStream_t stream, int* priority) {
    return report(DRIVER(cuStreamGetPriority)(named(stream), priority));
}

API(cudaStreamGetId)(cudaStream_t stream, unsigned long long* id) {
    return report(DRIVER(cuStreamGetId)(named(stream), id));
}

#if CUDART_VERSION >= 12080
API(cudaStreamGetDevice)(cudaStream_t stream, int* device) {
    CUcontext owner;  // cuStreamGetDevice would need a 12.8 driver
    TRY(DRIVER(cuStreamGetCtx)(named(stream), &owner));
    TRY(DRIVER(cuCtxPushCurrent)(owner));
    cudaError_t status = cudaGetDevice(device);
    TRY(DRIVER(cuCtxPopCurrent)(&owner));
    return status;
}
#endif

API(cudaStreamSetAttribute)(cudaStream_t stream, cudaStreamAttrID id, const cudaStreamAttrValue* value) {
    return report(DRIVER(cuStreamSetAttribute)(named(stream), static_cast<CUstreamAttrID>(id),
                                               reinterpret_cast<const CUstreamAttrValue*>(value)));
}

API(cudaDeviceGetStreamPriorityRange)(int* least, int* greatest) {
    return report(DRIVER(cuCtxGetStreamPriorityRange)(least, greatest));
}

API(cudaStreamIsCapturing)(cudaStream_t stream, cudaStreamCaptureStatus* status) {
    return report(DRIVER(cuStreamIsCapturing)(named(stream), reinterpret_cast<CUstreamCaptureStatus*>(status)));
}

#if CUDART_VERSION >= 13000
API(cudaStreamGetCaptureInfo)(cudaStream_t stream, cudaStreamCaptureStatus* status, unsigned long long* id,
                              cudaGraph_t* graph, const cudaGraphNode_t** nodes, const cudaGraphEdgeData** edges,
                              size_t* count) {
    return report(DRIVER(cuStreamGetCaptureInfo)(named(stream), reinterpret_cast<CUstreamCaptureStatus*>(status),
                                                 reinterpret_cast<cuuint64_t*>(id), graph, nodes,
                                                 reinterpret_cast<const CUgraphEdgeData**>(edges), count));
}
#else
API(cudaStreamGetCaptureInfo)(cudaStream_t stream, cudaStreamCaptureStatus* status, unsigned long long* id,
                              cudaGraph_t* graph, const cudaGraphNode_t** nodes, size_t* count) {
    return report(DRIVER(cuStreamGetCaptureInfo)(named(stream), reinterpret_cast<CUstreamCaptureStatus*>(status),
                                                 reinterpret_cast<cuuint64_t*>(id), graph, nodes, count));
}
#endif

API(cudaThreadExchangeStreamCaptureMode)(cudaStreamCaptureMode* mode) {
    return report(DRIVER(cuThreadExchangeStreamCaptureMode)(reinterpret_cast<CUstreamCaptureMode*>(mode)));
}

API(cudaEventCreateWithFlags)(cudaEvent_t* event, unsigned flags) {
    return report(DRIVER(cuEventCreate)(event, flags));
}

API(cudaEventCreate)(cudaEvent_t* event) { return cudaEventCreateWithFlags(event, cudaEventDefault); }
API(cudaEventDestroy)(cudaEvent_t event) { return report(DRIVER(cuEventDestroy)(event)); }
API(cudaEventQuery)(cudaEvent_t event) { return report(DRIVER(cuEventQuery)(event)); }
API(cudaEventSynchronize)(cudaEvent_t event) { return report(DRIVER(cuEventSynchronize)(event)); }

API(cudaEventRecordWithFlags)(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
    TRY(begin_work(&stream));
    return report(DRIVER(cuEventRecordWithFlags)(event, stream, flags));
}

API(cudaEventRecord)(cudaEvent_t event, cudaStream_t stream) { return cudaEventRecordWithFlags(event, stream, 0); }

// The second version, which cuda.h picks from 12.8, is not in every driver that can run a 12.8 image.
API(cudaEventElapsedTime)(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
    return report(DRIVER_AS(cuEventElapsedTime, "cuEventElapsedTime")(milliseconds, start, end));
}
