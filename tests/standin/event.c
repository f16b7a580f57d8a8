/* Events. One that was recorded is complete, unless that happened in a capture. */
#include "standin.h"
#include <time.h>

typedef struct Event {
    struct Event *next;
    CUevent handle; /* never reused */
    CUcontext context;
    unsigned flags;
    bool recorded;
    CUstream stream;
    struct timespec time;
    Mark mark;
} Event;

static Event *events;

static Event **link_to(CUevent handle) {
    Event **link = &events;
    while (*link && (*link)->handle != handle) link = &(*link)->next;
    return link;
}

#define FIND(name, handle) Event *name = *link_to(handle); REQUIRE(name, INVALID_HANDLE)

static void release(Event **link) {
    Event *event = *link;
    *link = event->next;
    free(event);
}

void destroy_events(CUcontext context) {
    for (Event **link = &events; *link;) {
        if ((*link)->context == context) release(link);
        else link = &(*link)->next;
    }
}

static void note_wait(const char *kind, CUstream stream, const Event *event, const char *more) {
    char source[24] = "null";
    if (event->recorded) snprintf(source, sizeof source, "%zu", (size_t)event->stream);
    note(kind, stream, "\"event\":%zu,\"recorded_on\":%s%s", (size_t)event->handle, source, more);
}

CUresult cuEventCreate(CUevent *handle, unsigned flags) {
    static uintptr_t last = 0x600000000000;
    ENTER_CONTEXT(context);
    REQUIRE(handle && flags < 2 * CU_EVENT_INTERPROCESS, INVALID_VALUE);
    REQUIRE(!(flags & CU_EVENT_INTERPROCESS) || flags & CU_EVENT_DISABLE_TIMING, INVALID_VALUE);
    Event *event = malloc(sizeof *event);
    *event = (Event){events, *handle = (CUevent)(last += 16), context, flags};
    events = event;
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent handle) {
    ENTER;
    Event **link = link_to(handle);
    REQUIRE(*link, INVALID_HANDLE);
    release(link);
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent handle, CUstream stream) {
    CUcontext owner;
    TRY(cuStreamGetCtx(stream, &owner));
    ENTER;
    FIND(event, handle);
    REQUIRE(event->context == owner, INVALID_HANDLE);
    TRY(check_stream(stream, owner));
    event->recorded = true;
    event->stream = stream;
    event->mark = capture_mark(stream);
    clock_gettime(CLOCK_MONOTONIC, &event->time);
    if (!event->mark.capture) note("record", stream, "\"event\":%zu", (size_t)handle);
    return CUDA_SUCCESS;
}

CUresult cuEventRecordWithFlags(CUevent handle, CUstream stream, unsigned flags) {
    REQUIRE(flags != CU_EVENT_RECORD_EXTERNAL, NOT_SUPPORTED);
    REQUIRE(!flags, INVALID_VALUE);
    return cuEventRecord(handle, stream);
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent handle, unsigned flags) {
    ENTER_CONTEXT(context);
    FIND(event, handle);
    REQUIRE(flags <= CU_EVENT_WAIT_EXTERNAL, INVALID_VALUE);
    TRY(check_stream(stream, context));
    if (flags) return is_capturing(stream) ? capture_work(&(Work){WORK_NOTHING}, stream) : CUDA_ERROR_ILLEGAL_STATE;
    if (is_capturing(stream) || event->mark.capture)
        return event->recorded ? capture_wait(stream, &event->mark) : CUDA_SUCCESS;
    note_wait("wait", stream, event, "");
    return CUDA_SUCCESS;
}

static CUresult check_complete(const Event *event) {
    TRY(refuse_if_captured(&event->mark));
    return check_unsafe_call();
}

CUresult cuEventQuery(CUevent handle) {
    ENTER;
    FIND(event, handle);
    return check_complete(event);
}

CUresult cuEventSynchronize(CUevent handle) {
    ENTER;
    FIND(event, handle);
    TRY(check_complete(event));
    note_wait("event_synchronize", NULL, event, ",\"stream\":null");
    return CUDA_SUCCESS;
}

#undef cuEventElapsedTime
CUresult cuEventElapsedTime_v2(float *milliseconds, CUevent from, CUevent to) {
    ENTER;
    REQUIRE(milliseconds, INVALID_VALUE);
    FIND(start, from);
    FIND(end, to);
    REQUIRE(start->recorded && end->recorded && !((start->flags | end->flags) & CU_EVENT_DISABLE_TIMING),
            INVALID_HANDLE);
    TRY(refuse_if_captured(&start->mark));
    TRY(refuse_if_captured(&end->mark));
    *milliseconds = (end->time.tv_sec - start->time.tv_sec) * 1e3 + (end->time.tv_nsec - start->time.tv_nsec) / 1e6;
    return CUDA_SUCCESS;
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent from, CUevent to) {
    return cuEventElapsedTime_v2(milliseconds, from, to);
}
