/* Stream capture, and the calls that it forbids. A forbidden call fails, and invalidates the capture. */
#include "standin.h"

/* A stream that takes part in a capture. The first began it, and the others waited for one of its events. */
typedef struct {
    CUstream stream;
    Mark mark;
} Branch;

typedef struct Capture {
    struct Capture *next;
    uint64_t id;
    CUcontext context;
    CUstreamCaptureMode mode;
    pthread_t thread;
    CUgraph graph;
    bool invalid;
    int branch_count;
    Branch branches[MAX_BRANCHES];
} Capture;

static Capture *captures;
static _Thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

#define EACH(capture) (Capture *capture = captures; capture; capture = capture->next)

static bool is_ours(const Capture *capture) { return pthread_equal(capture->thread, pthread_self()); }

/* The stream's index in the capture, or -1. */
static int branch_of(const Capture *capture, CUstream stream) {
    if (stream == CU_STREAM_PER_THREAD && !is_ours(capture)) return -1;
    int index = capture->branch_count - 1;
    while (index >= 0 && capture->branches[index].stream != stream) index--;
    return index;
}

static Capture *capture_on(CUstream stream) {
    for EACH(capture)
        if (branch_of(capture, stream) >= 0) return capture;
    return NULL;
}

static Capture *capture_with(const Mark *mark) {
    for EACH(capture)
        if (capture->id == mark->capture) return capture;
    return NULL;
}

/* The capture that work on this stream would have to wait for, which only the legacy stream can have. */
static Capture *capture_blocking(CUstream stream, CUcontext context) {
    if (!is_legacy(stream)) return NULL;
    for EACH(capture)
        for (int i = 0; i < capture->branch_count; i++)
            if (capture->context == context && is_blocking(capture->branches[i].stream)) return capture;
    return NULL;
}

/* Succeeds if there is no capture. */
static CUresult invalidate(Capture *capture, CUresult error) {
    if (!capture) return CUDA_SUCCESS;
    capture->invalid = true;
    return error;
}

static void release(Capture *capture) {
    Capture **link = &captures;
    while (*link != capture) link = &(*link)->next;
    *link = capture->next;
    if (capture->graph) destroy_graph(capture->graph);
    free(capture);
}

void abandon_captures(CUcontext context, CUstream origin) {
    for (Capture *capture = captures, *next; capture; capture = next) {
        next = capture->next;
        if (origin ? capture->branches[0].stream == origin : capture->context == context) release(capture);
    }
}

bool is_capturing(CUstream stream) { return capture_on(stream); }

/* Whether anything may be queued on the stream. */
CUresult check_stream(CUstream stream, CUcontext context) {
    Capture *capture = capture_on(stream);
    REQUIRE(!capture || !capture->invalid, STREAM_CAPTURE_INVALIDATED);
    return invalidate(capture_blocking(stream, context), CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
}

/* For what cuda.h calls potentially unsafe, such as allocating: the modes decide. */
CUresult check_unsafe_call(void) {
    CUresult status = CUDA_SUCCESS;
    for EACH(capture) {
        bool forbidden = is_ours(capture) ? MAX(thread_mode, capture->mode) != CU_STREAM_CAPTURE_MODE_RELAXED
                                          : MAX(thread_mode, capture->mode) == CU_STREAM_CAPTURE_MODE_GLOBAL;
        if (forbidden) status = invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    }
    return status;
}

CUresult refuse_if_capturing(CUstream stream) {
    return invalidate(capture_on(stream), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

CUresult refuse_if_any_capture(CUcontext context) {
    CUresult status = CUDA_SUCCESS;
    for EACH(capture)
        if (capture->context == context) status = invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    return status;
}

CUresult refuse_if_captured(const Mark *mark) {
    TRY(invalidate(capture_with(mark), CUDA_ERROR_CAPTURED_EVENT));
    REQUIRE(!mark->capture, INVALID_VALUE);
    return CUDA_SUCCESS;
}

CUresult capture_work(const Work *work, CUstream stream) {
    Capture *capture = capture_on(stream);
    int index = branch_of(capture, stream);
    capture->branches[index].mark.nodes[index]++;
    add_node(capture->graph, work);
    return CUDA_SUCCESS;
}

Mark capture_mark(CUstream stream) {
    Capture *capture = capture_on(stream);
    return capture ? capture->branches[branch_of(capture, stream)].mark : (Mark){0};
}

/* A wait where the stream is capturing, or the event was captured, or both. */
CUresult capture_wait(CUstream stream, const Mark *mark) {
    Capture *own = capture_on(stream), *source = capture_with(mark);
    if (!source) return invalidate(own, CUDA_ERROR_STREAM_CAPTURE_ISOLATION) ?: CUDA_ERROR_INVALID_VALUE;
    if (own && own != source) return invalidate(own, invalidate(source, CUDA_ERROR_STREAM_CAPTURE_MERGE));
    if (is_legacy(stream)) return invalidate(source, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    if (!own) {
        REQUIRE(source->branch_count < MAX_BRANCHES, OUT_OF_MEMORY);
        source->branches[source->branch_count++] = (Branch){stream, *mark};
    }
    unsigned *nodes = source->branches[branch_of(source, stream)].mark.nodes;
    for (int i = 0; i < MAX_BRANCHES; i++) nodes[i] = MAX(nodes[i], mark->nodes[i]);
    return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    ENTER;
    REQUIRE(mode && *mode <= CU_STREAM_CAPTURE_MODE_RELAXED, INVALID_VALUE);
    CUstreamCaptureMode previous = thread_mode;
    thread_mode = *mode;
    *mode = previous;
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
    static uint64_t last_id;
    ENTER_CONTEXT(context);
    REQUIRE(mode <= CU_STREAM_CAPTURE_MODE_RELAXED, INVALID_VALUE);
    REQUIRE(!is_legacy(stream), STREAM_CAPTURE_UNSUPPORTED);
    REQUIRE(!capture_on(stream), ILLEGAL_STATE);
    CUgraph graph = new_graph();
    REQUIRE(graph, OUT_OF_MEMORY);
    Capture *capture = malloc(sizeof *capture);
    *capture = (Capture){captures, ++last_id, context, mode, pthread_self(), graph, .branch_count = 1};
    capture->branches[0] = (Branch){stream, {capture->id}};
    captures = capture;
    return CUDA_SUCCESS;
}

static CUresult check_ending(const Capture *capture) {
    REQUIRE(is_ours(capture) || capture->mode == CU_STREAM_CAPTURE_MODE_RELAXED, STREAM_CAPTURE_WRONG_THREAD);
    REQUIRE(!capture->invalid, STREAM_CAPTURE_INVALIDATED);
    for (int i = 1; i < capture->branch_count; i++)
        REQUIRE(capture->branches[0].mark.nodes[i] == capture->branches[i].mark.nodes[i], STREAM_CAPTURE_UNJOINED);
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
    ENTER_CONTEXT(context);
    Capture *capture = capture_on(stream);
    if (graph) *graph = NULL;
    REQUIRE(capture, ILLEGAL_STATE);
    if (branch_of(capture, stream)) return invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
    CUresult status = check_ending(capture);
    if (!status && graph) {
        *graph = capture->graph;
        capture->graph = NULL;
    }
    release(capture);
    return status;
}

/* Nodes have no handles here, so the set of dependencies is reported as empty. */
#undef cuStreamGetCaptureInfo
CUresult cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id, CUgraph *graph,
                                   const CUgraphNode **dependencies, size_t *count) {
    ENTER_CONTEXT(context);
    REQUIRE(status, INVALID_VALUE);
    REQUIRE(!capture_blocking(stream, context), STREAM_CAPTURE_IMPLICIT);
    Capture *capture = capture_on(stream);
    *status = CU_STREAM_CAPTURE_STATUS_NONE;
    if (!capture) return CUDA_SUCCESS;
    *status = capture->invalid ? CU_STREAM_CAPTURE_STATUS_INVALIDATED : CU_STREAM_CAPTURE_STATUS_ACTIVE;
    if (id) *id = capture->id;
    if (graph) *graph = capture->graph;
    if (dependencies) *dependencies = NULL;
    if (count) *count = 0;
    return CUDA_SUCCESS;
}

#if CUDA_VERSION >= 12030
CUresult cuStreamGetCaptureInfo_v3(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id, CUgraph *graph,
                                   const CUgraphNode **dependencies, const CUgraphEdgeData **edges, size_t *count) {
    if (edges) *edges = NULL;
    return cuStreamGetCaptureInfo_v2(stream, status, id, graph, dependencies, count);
}
#endif

CUresult cuStreamGetCaptureInfo(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id) {
    return cuStreamGetCaptureInfo_v2(stream, status, id, NULL, NULL, NULL);
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
    return cuStreamGetCaptureInfo(stream, status, NULL);
}
