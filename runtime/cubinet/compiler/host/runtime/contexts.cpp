// The driver, and the context that host code runs in. Neither is asked for until a CUDA call needs it.
#include "runtime.h"

const cubinet_host* cubinet::host;

namespace {

constexpr int most_devices = 256;
CUcontext primaries[most_devices];  // they stay retained, as in NVIDIA's runtime
void* driver_library;

CUresult too_old() { return static_cast<CUresult>(cudaErrorCallRequiresNewerDriver); }
CUresult refused() { return static_cast<CUresult>(current_thread().refusal); }

// Code may well ask whether there is a GPU. So the lack of one fails the call only if a context was needed.
cudaError_t need_driver(Need need) {
    if (__atomic_load_n(&driver_library, __ATOMIC_ACQUIRE)) return cudaSuccess;
    void* library = host->driver;
    if (!library && !host_can_answer()) return cudaErrorCudartUnloading;
    if (int failure = library ? 0 : host->get_driver(&library)) {
        if (need == Need::context) fail(state(), CUBINET_HOST_FAILED, failure, nullptr);
        return cudaErrorNoDevice;
    }
    __atomic_store_n(&driver_library, library, __ATOMIC_RELEASE);
    return cudaSuccess;
}

cudaError_t primary_context(int device, CUcontext* context) {
    REQUIRE(device < most_devices, InvalidDevice);
    unsigned flags;
    int is_active;
    TRY(DEVICE(cuDevicePrimaryCtxGetState)(device, &flags, &is_active));
    *context = __atomic_load_n(&primaries[device], __ATOMIC_ACQUIRE);
    unsigned long long id;
    if (*context && is_active && !DEVICE(cuCtxGetId)(*context, &id)) return cudaSuccess;
    TRY(DEVICE(cuDevicePrimaryCtxRetain)(context, device));
    __atomic_store_n(&primaries[device], *context, __ATOMIC_RELEASE);
    return cudaSuccess;
}

// NVIDIA's runtime gives a thread the first GPU. Where that fails, the host can say why.
cudaError_t ask_for_context(State& now, CUcontext* context) {
    if (host->is_plain && !primary_context(0, context)) return cudaSuccess;
    if (!host_can_answer()) return cudaErrorCudartUnloading;
    int failure = host->get_context(reinterpret_cast<void**>(context));
    if (!failure) return cudaSuccess;
    fail(now, CUBINET_HOST_FAILED, failure, nullptr);
    return cudaErrorInitializationError;
}

void set_own_context(State& now, Context context) {
    Lock lock;
    now.context = context;
    now.has_context = now.role != Role::worker;  // a worker looks again each time
}

cudaError_t lend(State& now, CUcontext handle) {
    Context context = {handle, 0};
    TRY(DEVICE(cuCtxPushCurrent)(handle));
    now.context_is_lent = true;
    TRY(DEVICE(cuCtxGetId)(nullptr, &context.id));
    set_own_context(now, context);
    return cudaSuccess;
}

// The context of the call that started a worker, or else that of the newest call. It is null if none has one.
CUcontext context_served(const State& worker) {
    Lock lock;
    CUcontext newest = nullptr;
    for (State* other = running; other; other = other->next) {
        if (other->role != Role::caller) continue;
        if (other->call == worker.call) return other->context.handle;
        if (!newest) newest = other->context.handle;
    }
    return newest;
}

cudaError_t move_worker(State& worker, CUcontext handle) {
    Context context = {handle, 0};
    TRY(DEVICE(cuCtxSetCurrent)(handle));
    TRY(DEVICE(cuCtxGetId)(nullptr, &context.id));
    set_own_context(worker, context);
    return cudaSuccess;
}

// A worker goes where the calls go, as far as its own choice of a GPU or a context allows.
cudaError_t follow_calls(State& worker) {
    end_if_told();
    Context current;
    bool has_current = read_context(&current);
    if (has_current && current.id != worker.context.id) return cudaSuccess;
    CUcontext wanted = context_served(worker);
    if (has_current && (!wanted || wanted == current.handle)) return cudaSuccess;
    if (worker.has_chosen_device) TRY(context_for_device(worker.chosen_device, &wanted));
    if (!wanted) TRY(ask_for_context(worker, &wanted));
    return move_worker(worker, wanted);
}

// The context is noted only for the sake of the call's workers and destructors.
cudaError_t use_any_context(State& now) {
    Context current;
    if (!read_context(&current)) {
        TRY(ask_for_context(now, &current.handle));
        TRY(DEVICE(cuCtxSetCurrent)(current.handle));
        TRY(DEVICE(cuCtxGetId)(nullptr, &current.id));
    }
    if (now.context.handle && now.context.id == current.id) return cudaSuccess;
    Lock lock;
    now.context = current;
    return cudaSuccess;
}

// The handle of a destroyed context points to freed memory. So the driver is given it only if nothing else can tell.
bool still_exists(Context context) {
    Context current;
    if (read_context(&current) && current.id == context.id) return true;
    if (memory_has_vanished(context.id)) return false;
    unsigned long long id;
    return !DEVICE(cuCtxGetId)(context.handle, &id) && id == context.id;
}

bool is_plain_call(const State& now) { return host->is_plain && now.role == Role::caller; }

SELDOM cudaError_t find_context(State& now) {
    if (context_is_gone()) return cudaErrorCudartUnloading;
    if (now.has_context) return cudaSuccess;  // it has just been borrowed
    TRY(need_driver(Need::context));
    if (now.role == Role::worker) return follow_calls(now);
    if (is_plain_call(now)) return use_any_context(now);
    Context current;
    if (read_context(&current)) {
        set_own_context(now, current);
        return cudaSuccess;
    }
    TRY(ask_for_context(now, &current.handle));
    return lend(now, current.handle);
}

}  // namespace

bool cubinet::host_can_answer() { return state().role == Role::caller || host->can_answer(); }

cudaError_t cubinet::need_context() {
    State& now = state();
    return now.has_context ? cudaSuccess : find_context(now);
}

SELDOM void* cubinet::find_function(void** found, const char* name, Need need) {
    cudaError_t status = need == Need::context ? need_context() : cudaSuccess;
    if (!status) status = need_driver(need);
    if (status) {
        current_thread().refusal = status;
        return reinterpret_cast<void*>(refused);
    }
    void* function = __atomic_load_n(found, __ATOMIC_RELAXED);
    if (function) return function;
    function = host->find(driver_library, name);
    if (!function) function = reinterpret_cast<void*>(too_old);
    __atomic_store_n(found, function, __ATOMIC_RELAXED);
    return function;
}

// Returns false if the thread has no context, or one that has been destroyed or has failed.
bool cubinet::read_context(Context* context) {
    if (DEVICE(cuCtxGetCurrent)(&context->handle) || !context->handle) return false;
    return !DEVICE(cuCtxGetId)(nullptr, &context->id);
}

// For a state that no other thread can see yet. `known` is the `context` of its cubinet_call.
void cubinet::take_current_context(State& now, uint64_t known) {
    if (known) {
        now.context.id = known - 1;
        now.has_context = !DEVICE(cuCtxGetCurrent)(&now.context.handle) && now.context.handle;
    } else {
        now.has_context = read_context(&now.context);
    }
    if (!now.has_context) now.context = {};
}

// The first time, this gives a handler the context that its object was used in, if that still exists.
bool cubinet::context_is_gone() {
    State& now = state();
    Context wanted = now.to_borrow;
    if (wanted.handle) {
        now.to_borrow = {};
        now.has_lost_context = !still_exists(wanted) || lend(now, wanted.handle);
    }
    return now.has_lost_context;
}

// Leaves the thread's context as the call found it.
cudaError_t cubinet::restore_context(State& now) {
    CUcontext current;
    if (now.context_is_lent) return report(DEVICE(cuCtxPopCurrent)(&current));
    if (!now.has_context) return cudaSuccess;
    TRY(DEVICE(cuCtxGetCurrent)(&current));
    return current == now.context.handle ? cudaSuccess : report(DEVICE(cuCtxSetCurrent)(now.context.handle));
}

cudaError_t cubinet::device_of(CUcontext context, int* device) {
    CUcontext current;
    TRY(DEVICE(cuCtxGetCurrent)(&current));
    if (current == context) return report(DEVICE(cuCtxGetDevice)(device));
    TRY(DEVICE(cuCtxPushCurrent)(context));
    CUresult status = DEVICE(cuCtxGetDevice)(device);
    TRY(DEVICE(cuCtxPopCurrent)(&context));
    return report(status);
}

// The call's own GPU means the call's context, and any other its primary one.
cudaError_t cubinet::context_for_device(int device, CUcontext* context) {
    TRY(check_device(device));
    State& now = state();
    *context = now.role == Role::worker ? context_served(now) : now.context.handle;
    int own = -1;
    if (*context && !host->is_plain) TRY(device_of(*context, &own));
    return own == device ? cudaSuccess : primary_context(device, context);
}

// A worker follows its call's context, which a plain call notes only when it makes a CUDA call.
void cubinet::note_context_for_workers() {
    State& now = state();
    Context current;
    if (!is_plain_call(now) || !host->driver || !read_context(&current)) return;
    Lock lock;
    now.context = current;
}

API(cudaGetDevice)(int* device) {
    REQUIRE(device, InvalidValue);
    *device = 0;
    DONE_IF_CONTEXT_IS_GONE;
    CUcontext current;
    if (is_plain_call(state()) && !DEVICE(cuCtxGetCurrent)(&current) && !current) return cudaSuccess;
    return report(DRIVER(cuCtxGetDevice)(device));
}

API(cudaSetDevice)(int device) {
    DONE_IF_CONTEXT_IS_GONE;
    TRY(need_driver(Need::context));
    State& now = state();
    CUcontext wanted;
    if (is_plain_call(now)) {
        TRY(context_for_device(device, &wanted));
        return report(DEVICE(cuCtxSetCurrent)(wanted));
    }
    Context current;
    if (now.role != Role::worker && !now.has_context && read_context(&current)) set_own_context(now, current);
    TRY(context_for_device(device, &wanted));
    if (now.role == Role::worker) {
        now.has_chosen_device = true;
        now.chosen_device = device;
        return move_worker(now, wanted);
    }
    return now.has_context ? report(DEVICE(cuCtxSetCurrent)(wanted)) : lend(now, wanted);
}
