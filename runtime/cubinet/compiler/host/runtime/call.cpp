// One call of a launcher, from its context to its ending.
#include <cxxabi.h>

#include <exception>
#include <string>
#include <typeinfo>

#include "runtime.h"

extern "C" void (*cubinet_initialisers[])(), (*cubinet_initialisers_end[])();

namespace {

using Thunk = int (*)(void** arguments, void* result);

struct Thread {
    State* active;
    char* text;
};
thread_local Thread this_thread;

void* (*find_in_driver)(void*, const char*);
void* driver_library;

CUresult too_old() { return static_cast<CUresult>(cudaErrorCallRequiresNewerDriver); }

// The source's static initialisers run within the first call, so that they can use CUDA, throw and exit.
bool initialise() {
    sort_symbols();
    for (auto next = cubinet_initialisers; next != cubinet_initialisers_end; next++) (*next)();
    return true;
}

int threw(cubinet_call* call, const char* text) {
    keep_text(call, text);
    return CUBINET_THREW;
}

int threw_unknown(cubinet_call* call) {
    const std::type_info* type = abi::__cxa_current_exception_type();
    char* name = type ? abi::__cxa_demangle(type->name(), nullptr, nullptr, nullptr) : nullptr;
    threw(call, name ? name : "an unknown type");
    free(name);
    return CUBINET_THREW;
}

__attribute__((noinline)) int run_catching(cubinet_call* call, Thunk thunk) {
    try {
        static const bool initialised = initialise();
        (void)initialised;
        call->size = thunk(call->arguments, call->result);
        return CUBINET_RETURNED;
    } catch (const abi::__forced_unwind&) {  // the thread is being ended
        throw;
    } catch (const std::exception& error) {
        return threw(call, error.what());
    } catch (const std::string& text) {
        return threw(call, text.c_str());
    } catch (const char* text) {
        return threw(call, text);
    } catch (...) {
        return threw_unknown(call);
    }
}

__attribute__((noinline)) int run_until_exit(State& now, Thunk thunk) {
    switch (_setjmp(now.exit)) {
    case 0: return run_catching(now.call, thunk);
    case CUBINET_EXITED: return release_locks(now), CUBINET_EXITED;
    default: return release_locks(now), CUBINET_ABORTED;
    }
}

cudaError_t clean_up(State& now) {
    CUcontext current;
    TRY(DRIVER(cuCtxGetCurrent)(&current));
    if (current != now.context) TRY(DRIVER(cuCtxSetCurrent)(now.context));
    return now.sides || now.event ? finish_streams(now) : cudaSuccess;
}

int run(State& now, Thunk thunk) {
    cubinet_call* call = now.call;
    if (DRIVER(cuCtxGetCurrent)(&now.context) || !now.context) return CUBINET_NO_CONTEXT;
    if (!current_module(now)) return now.lacks_module ? CUBINET_NO_MODULE : CUBINET_NO_CONTEXT;
    int ending = run_until_exit(now, thunk);
    cudaError_t cleaned = clean_up(now);
    if (now.lacks_module) return CUBINET_NO_MODULE;
    if (ending != CUBINET_RETURNED) return ending;
    call->status = now.unseen ? now.unseen_error : cleaned;
    call->text = now.unseen_kernel;
    return now.unseen ? CUBINET_LAUNCH_FAILED : cleaned ? CUBINET_DRIVER_FAILED : CUBINET_RETURNED;
}

__attribute__((noinline)) State& idle_state() {
    static thread_local State idle{};
    return idle;
}

}  // namespace

State& cubinet::state() { return this_thread.active ? *this_thread.active : idle_state(); }

void cubinet::keep_text(cubinet_call* call, const char* text) {
    free(this_thread.text);
    call->text = this_thread.text = strdup(text ? text : "");
}

void cubinet::meet_driver(const cubinet_host* host) {
    if (__atomic_load_n(&find_in_driver, __ATOMIC_ACQUIRE)) return;
    __atomic_store_n(&driver_library, host->driver, __ATOMIC_RELAXED);
    __atomic_store_n(&find_in_driver, host->find, __ATOMIC_RELEASE);
}

void* cubinet::find_function(void** found, const char* name) {
    void* function = find_in_driver(driver_library, name);
    if (!function) function = reinterpret_cast<void*>(too_old);
    __atomic_store_n(found, function, __ATOMIC_RELAXED);
    return function;
}

extern "C" int cubinet_run(cubinet_call* call, Thunk thunk) {
    meet_driver(call->host);
    State now;
    now.call = call;
    Thread& thread = this_thread;
    State* outer = thread.active;
    thread.active = &now;
    int ending = run(now, thunk);
    thread.active = outer;
    return ending;
}
