// Static initialisers, and what runs when a thread or the process ends: destructors and atexit handlers.
//
// Each of those runs in the context that its object was made in. If it calls exit() or fails, only it ends.
#include <stdio.h>

#include "runtime.h"

extern "C" void (*cubinet_initialisers[])(), (*cubinet_initialisers_end[])();
REAL(int, __cxa_atexit, (void (*)(void*), void*, void*))

bool cubinet::process_is_ending;
Context cubinet::last_context;

namespace {

struct Handler {
    void (*function)(void*);
    void* argument;
    Context context;
    unsigned attempt;  // of the static initialisers, or 0 if they did not register it
};

// Initialisers that fail are run again by the next call. They then make their objects anew, in the same places.
unsigned attempts;
bool is_initialised;

Handler* new_handler(void (*function)(void*), void* argument) {
    Handler* handler = static_cast<Handler*>(malloc(sizeof(Handler)));
    if (!handler) return nullptr;
    *handler = {function, argument, {}, is_initialised ? 0 : attempts};
    if (state().context.handle && !read_context(&handler->context)) handler->context = {};
    return handler;
}

Handler take_handler(void* argument, Context otherwise) {
    Handler handler = *static_cast<Handler*>(argument);
    free(argument);
    if (!handler.context.handle) handler.context = otherwise;
    return handler;
}

bool is_called_elsewhere() {
    Lock lock;
    for (State* other = running; other; other = other->next)
        if (other->role == Role::caller && other->thread != &current_thread()) return true;
    return false;
}

// A daemon thread can be in a call while the process ends. Statics are not destroyed under it.
bool wait_for_calls() {
    for (int waited = 0; waited < 1000 && is_called_elsewhere(); waited++) sleep_a_millisecond();
    return !is_called_elsewhere();
}

void run_at_exit(void* argument) {
    static bool is_safe;
    // After a fork, a destructor could wait for threads or locks that only the parent has.
    if (!process_is_ending) is_safe = !lost_threads_in_fork() && wait_for_calls();
    process_is_ending = true;
    Handler handler = take_handler(argument, last_context);
    bool is_stale = handler.attempt && handler.attempt != attempts;
    if (is_safe && !is_stale) run_handler(handler.function, handler.argument, handler.context);
}

void run_at_thread_end(void* argument) {
    Handler handler = take_handler(argument, current_thread().last_context);
    run_handler(handler.function, handler.argument, handler.context);
}

// There is no call to raise it.
void print_failure(const Failure& failure) {
    const char* who = "cubinet: a destructor or a callback in host code";
    if (failure.ending == CUBINET_EXITED) fprintf(stderr, "%s called exit(%d)\n", who, failure.status);
    else if (failure.ending == CUBINET_LAUNCH_FAILED) fprintf(stderr, "%s failed to launch %s\n", who, failure.text);
    else if (failure.ending == CUBINET_HOST_FAILED) fprintf(stderr, "%s could not use CUDA\n", who);
    else if (failure.ending) fprintf(stderr, "%s failed: %s\n", who, failure.text);
}

}  // namespace

void cubinet::run_initialisers() {
    attempts++;
    sort_symbols();
    for (auto next = cubinet_initialisers; next != cubinet_initialisers_end; next++) (*next)();
    is_initialised = true;
}

// With no `context`, it gets one as a call does.
void cubinet::run_handler(void (*function)(void*), void* argument, Context context) {
    State now;
    now.role = Role::handler;
    now.to_borrow = context;
    enter(now);
    run_guarded(now, function, argument);
    restore_context(now);
    leave(now);
    print_failure(now.failure);
    free(now.failure.text);
}

// atexit comes here too.
extern "C" int __wrap___cxa_atexit(void (*function)(void*), void* argument, void* library) {
    Handler* handler = new_handler(function, argument);
    return handler ? real___cxa_atexit(run_at_exit, handler, library) : -1;
}

extern "C" int __wrap___cxa_thread_atexit(void (*function)(void*), void* argument, void* library) {
    Handler* handler = new_handler(function, argument);
    return handler ? real___cxa_thread_atexit(run_at_thread_end, handler, library) : -1;
}
