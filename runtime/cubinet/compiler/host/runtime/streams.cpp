// Streams, events and callbacks. order.cpp says which stream is meant.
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

struct Callback {
    cudaHostFn_t function;
    cudaStreamCallback_t stream_function;
    cudaStream_t stream;  // as the host code named it
    cudaError_t status;
    void* data;
    bool is_in_graph;  // and so can run any number of times
};

void call_back(void* argument) {
    const Callback& callback = *static_cast<Callback*>(argument);
    if (callback.function) callback.function(callback.data);
    else callback.stream_function(callback.stream, callback.status, callback.data);
}

void forget_callback(void* callback) {
    free(callback);
    __atomic_sub_fetch(&pending_callbacks, 1, __ATOMIC_RELAXED);
}

// This runs on a thread of the driver's, which exit() must not end.
void run_callback(void* argument) {
    run_handler(call_back, argument, {});
    if (!static_cast<Callback*>(argument)->is_in_graph) forget_callback(argument);
}

void run_stream_callback(CUstream, CUresult status, void* argument) {
    static_cast<Callback*>(argument)->status = static_cast<cudaError_t>(status);
    run_callback(argument);
}

cudaError_t queue_callback(Callback callback) {
    REQUIRE(callback.function || callback.stream_function, InvalidValue);
    CUstream stream = callback.stream;
    CUstreamCaptureStatus capture;
    TRY(begin_work(&stream));
    TRY(DRIVER(cuStreamIsCapturing)(stream, &capture));
    callback.is_in_graph = capture != CU_STREAM_CAPTURE_STATUS_NONE;
    Callback* kept = static_cast<Callback*>(malloc(sizeof callback));
    REQUIRE(kept, MemoryAllocation);
    *kept = callback;
    __atomic_add_fetch(&pending_callbacks, 1, __ATOMIC_RELAXED);
    CUresult status = callback.function ? DRIVER(cuLaunchHostFunc)(stream, run_callback, kept)
                                        : DRIVER(cuStreamAddCallback)(stream, run_stream_callback, kept, 0);
    if (status) forget_callback(kept);
    return report(status);
}

}  // namespace

API(cudaStreamCreateWithPriority)(cudaStream_t* stream, unsigned flags, int priority) {
    TRY(DRIVER(cuStreamCreateWithPriority)(stream, flags, priority));
    note_made(Resource::stream, *stream, flags);
    return cudaSuccess;
}

API(cudaStreamCreateWithFlags)(cudaStream_t* stream, unsigned flags) {
    return cudaStreamCreateWithPriority(stream, flags, 0);
}

API(cudaStreamCreate)(cudaStream_t* stream) { return cudaStreamCreateWithFlags(stream, cudaStreamDefault); }

API(cudaStreamDestroy)(cudaStream_t stream) {
    DONE_IF_CONTEXT_IS_GONE;
    TRY(forget_stream(stream));
    note_freed(Resource::stream, stream);
    return report(DRIVER(cuStreamDestroy)(stream));
}

API(cudaStreamSynchronize)(cudaStream_t stream) {
    DONE_IF_CONTEXT_IS_GONE;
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
    return queue_callback({function, nullptr, stream, cudaSuccess, data, false});
}

API(cudaStreamAddCallback)(cudaStream_t stream, cudaStreamCallback_t function, void* data, unsigned flags) {
    REQUIRE(!flags, InvalidValue);
    return queue_callback({nullptr, function, stream, cudaSuccess, data, false});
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
    return device_of(owner, device);
}
#endif

API(cudaStreamSetAttribute)(cudaStream_t stream, cudaStreamAttrID id, const cudaStreamAttrValue* value) {
    return report(DRIVER(cuStreamSetAttribute)(named(stream), static_cast<CUstreamAttrID>(id),
                                               reinterpret_cast<const CUstreamAttrValue*>(value)));
}

API(cudaStreamGetAttribute)(cudaStream_t stream, cudaStreamAttrID id, cudaStreamAttrValue* value) {
    return report(DRIVER(cuStreamGetAttribute)(named(stream), static_cast<CUstreamAttrID>(id),
                                               reinterpret_cast<CUstreamAttrValue*>(value)));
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
    auto drivers_status = reinterpret_cast<CUstreamCaptureStatus*>(status);
    auto drivers_id = reinterpret_cast<cuuint64_t*>(id);
    CUresult result = DRIVER(cuStreamGetCaptureInfo)(named(stream), drivers_status, drivers_id, graph, nodes,
                                                     reinterpret_cast<const CUgraphEdgeData**>(edges), count);
    // The version that gives the edges came with CUDA 12.3.
    using Second = CUresult (*)(CUstream, CUstreamCaptureStatus*, cuuint64_t*, CUgraph*, const CUgraphNode**, size_t*);
    if (is_too_old(result) && !edges)
        result = DRIVER_FUNCTION(Second, "cuStreamGetCaptureInfo_v2", context)(named(stream), drivers_status,
                                                                               drivers_id, graph, nodes, count);
    return report(result);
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
    TRY(DRIVER(cuEventCreate)(event, flags));
    note_made(Resource::event, *event);
    return cudaSuccess;
}

API(cudaEventCreate)(cudaEvent_t* event) { return cudaEventCreateWithFlags(event, cudaEventDefault); }
API(cudaEventQuery)(cudaEvent_t event) { return report(DRIVER(cuEventQuery)(event)); }

API(cudaEventDestroy)(cudaEvent_t event) {
    DONE_IF_CONTEXT_IS_GONE;
    note_freed(Resource::event, event);
    return report(DRIVER(cuEventDestroy)(event));
}

API(cudaEventSynchronize)(cudaEvent_t event) {
    DONE_IF_CONTEXT_IS_GONE;
    return report(DRIVER(cuEventSynchronize)(event));
}

API(cudaEventRecordWithFlags)(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
    TRY(begin_work(&stream));
    return report(DRIVER(cuEventRecordWithFlags)(event, stream, flags));
}

API(cudaEventRecord)(cudaEvent_t event, cudaStream_t stream) { return cudaEventRecordWithFlags(event, stream, 0); }

// The second version, which cuda.h picks from 12.8, is not in every driver that can run a 12.8 image.
API(cudaEventElapsedTime)(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
    return report(DRIVER_AS(cuEventElapsedTime, "cuEventElapsedTime")(milliseconds, start, end));
}
