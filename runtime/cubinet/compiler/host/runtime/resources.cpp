// What host code has made and not yet freed, which is what cudaDeviceReset frees.
// The context itself is the application's, with all its arrays, and so it stays.
#include "runtime.h"

namespace {

struct Made {
    Made* next;
    Resource kind;
    void* handle;
    unsigned flags;  // of a stream
    unsigned long long context;
    unsigned long long buffer;  // another library may have freed the memory, and got its address again
};

constexpr size_t bucket_count = 1021;
Made* buckets[bucket_count];

Made** bucket_of(void* handle) { return &buckets[reinterpret_cast<uintptr_t>(handle) % bucket_count]; }

// The lock must be held. The link is to null if there is no such thing.
Made** link_to(Resource kind, void* handle) {
    Made** link = bucket_of(handle);
    while (*link && ((*link)->handle != handle || (*link)->kind != kind)) link = &(*link)->next;
    return link;
}

unsigned long long buffer_id(Resource kind, void* handle) {
    unsigned long long id = 0;
    if (kind != Resource::stream && kind != Resource::event)
        DEVICE(cuPointerGetAttribute)(&id, CU_POINTER_ATTRIBUTE_BUFFER_ID, on_device(handle));
    return id;
}

Made* take_all_in(unsigned long long context) {
    Lock lock;
    Made* taken = nullptr;
    for (Made*& bucket : buckets) {
        for (Made** link = &bucket; *link;) {
            Made* made = *link;
            if (made->context != context) {
                link = &made->next;
                continue;
            }
            *link = made->next;
            made->next = taken;
            taken = made;
        }
    }
    return taken;
}

cudaError_t destroy(const Made& made) {
    if (made.buffer != buffer_id(made.kind, made.handle)) return cudaSuccess;
    switch (made.kind) {
    case Resource::memory: return cudaFree(made.handle);
    case Resource::host_memory: return cudaFreeHost(made.handle);
    case Resource::registration: return cudaHostUnregister(made.handle);
    case Resource::stream: return cudaStreamDestroy(static_cast<cudaStream_t>(made.handle));
    default: return cudaEventDestroy(static_cast<cudaEvent_t>(made.handle));
    }
}

}  // namespace

void cubinet::note_made(Resource kind, void* handle, unsigned flags) {
    note_freed(kind, handle);  // if another library freed the last one with this handle
    Context context;
    Made* made = read_context(&context) ? static_cast<Made*>(malloc(sizeof(Made))) : nullptr;
    if (!made) return;
    unsigned long long buffer = buffer_id(kind, handle);
    Lock lock;
    *made = {*bucket_of(handle), kind, handle, flags, context.id, buffer};
    *bucket_of(handle) = made;
}

void cubinet::note_freed(Resource kind, void* handle) {
    Lock lock;
    Made** link = link_to(kind, handle);
    Made* made = *link;
    if (made) *link = made->next;
    free(made);
}

// Tells whether the host code made this stream, and as a blocking one. The lock must be held.
bool cubinet::made_blocking(CUstream stream) {
    const Made* made = *link_to(Resource::stream, stream);
    return made && !(made->flags & CU_STREAM_NON_BLOCKING);
}

// Tells whether the host code had memory in a context, and all of it is gone, as when the context has been destroyed.
bool cubinet::memory_has_vanished(unsigned long long context) {
    Lock lock;
    bool had_memory = false;
    for (const Made* bucket : buckets) {
        for (const Made* made = bucket; made; made = made->next) {
            if (made->context != context || !made->buffer) continue;
            if (made->buffer == buffer_id(made->kind, made->handle)) return false;
            had_memory = true;
        }
    }
    return had_memory;
}

// As in NVIDIA's runtime, memory from a pool is not freed.
API(cudaDeviceReset)() {
    DONE_IF_CONTEXT_IS_GONE;
    unsigned long long context;
    TRY(cudaDeviceSynchronize());
    TRY(DRIVER(cuCtxGetId)(nullptr, &context));
    cudaError_t first = cudaSuccess;
    for (Made* made = take_all_in(context); made;) {
        cudaError_t status = destroy(*made);
        if (!first) first = status;
        Made* next = made->next;
        free(made);
        made = next;
    }
    return first;
}
