// exit(), abort() and a failed assert end the call, and not the process.
// The linker sends each use of X to __wrap_X, and __real_X to X.
//
// They cannot throw, since their callers are compiled to expect no exception. So they jump, and as with the real ones
// no destructor runs. The locks that would stop the next call are tracked, and given up.
#include <cxxabi.h>
#include <pthread.h>
#include <stdio.h>

#include "runtime.h"

extern "C" {
[[noreturn]] void __real_exit(int), __real__exit(int), __real_abort();
[[noreturn]] void __real___assert_fail(const char*, const char*, unsigned, const char*);
int __real___cxa_guard_acquire(abi::__guard*);
void __real___cxa_guard_release(abi::__guard*), __real___cxa_guard_abort(abi::__guard*);
int __real_pthread_mutex_lock(pthread_mutex_t*), __real_pthread_mutex_unlock(pthread_mutex_t*);
}

namespace {

void end_call(int status) {
    State& now = state();
    if (!now.call) return;
    fflush(stdout);
    now.call->status = status;
    _longjmp(now.exit, CUBINET_EXITED);
}

void abort_call(const char* text) {
    State& now = state();
    if (!now.call) return;
    keep_text(now.call, text);
    _longjmp(now.exit, CUBINET_ABORTED);
}

void hold(void* lock, void (*release)(void*)) {
    State& now = state();
    if (now.holding < sizeof now.held / sizeof *now.held) now.held[now.holding++] = {lock, release};
}

void drop(void* lock) {
    State& now = state();
    for (unsigned at = now.holding; at--;) {
        if (now.held[at].lock != lock) continue;
        now.held[at] = now.held[--now.holding];
        return;
    }
}

}  // namespace

void cubinet::release_locks(State& now) {
    while (now.holding) {
        Held held = now.held[--now.holding];
        held.release(held.lock);
    }
}

extern "C" {

void __wrap_exit(int status) { end_call(status), __real_exit(status); }
void __wrap__exit(int status) { end_call(status), __real__exit(status); }
void __wrap__Exit(int status) { __wrap__exit(status); }
void __wrap_quick_exit(int status) { __wrap__exit(status); }
void __wrap_abort() { abort_call("it called abort()"), __real_abort(); }

void __wrap___assert_fail(const char* condition, const char* file, unsigned line, const char* function) {
    char text[1024];
    snprintf(text, sizeof text, "%s:%u: assert(%s) failed", file, line, condition);
    abort_call(text);
    __real___assert_fail(condition, file, line, function);
}

// Static objects are never destroyed: by then their contexts are gone, and a checked cudaFree would call exit().
int __wrap___cxa_atexit(void (*)(void*), void*, void*) { return 0; }

int __wrap___cxa_guard_acquire(abi::__guard* guard) {
    int first = __real___cxa_guard_acquire(guard);
    if (first) hold(guard, [](void* lock) { __real___cxa_guard_abort(static_cast<abi::__guard*>(lock)); });
    return first;
}

void __wrap___cxa_guard_release(abi::__guard* guard) { drop(guard), __real___cxa_guard_release(guard); }
void __wrap___cxa_guard_abort(abi::__guard* guard) { drop(guard), __real___cxa_guard_abort(guard); }

int __wrap_pthread_mutex_lock(pthread_mutex_t* mutex) {
    int failure = __real_pthread_mutex_lock(mutex);
    if (!failure) hold(mutex, [](void* lock) { __real_pthread_mutex_unlock(static_cast<pthread_mutex_t*>(lock)); });
    return failure;
}

int __wrap_pthread_mutex_unlock(pthread_mutex_t* mutex) { return drop(mutex), __real_pthread_mutex_unlock(mutex); }
}
