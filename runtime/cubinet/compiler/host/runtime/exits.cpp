// exit(), abort(), std::terminate and a failed assert end the call, and not the process.
// On a thread that the host code started, they end that thread and the call that it serves.
//
// They cannot throw, since their callers are compiled to expect no exception. So they jump, and as with the real ones
// no destructor runs.
#include <stdio.h>

#include "runtime.h"

extern "C" {
[[noreturn]] void __real_exit(int), __real__exit(int), __real_abort(), __real__ZSt9terminatev();
[[noreturn]] void __real___assert_fail(const char*, const char*, unsigned, const char*);
}

namespace {

// Returns only if there is nowhere to jump to. A child that the host code itself has forked means to end.
void end_with(cubinet_ending ending, int status, const char* text) {
    State& now = state();
    if (!now.thread || now.has_forked) return;
    fflush(stdout);
    fail(now, ending, status, text);
    end_now(now);
}

}  // namespace

void cubinet::end_now(State& now) {
    release_locks(now);
    wait_for_workers(now);
    _longjmp(now.exit, 1);
}

extern "C" {

void __wrap_exit(int status) {
    end_with(CUBINET_EXITED, status, nullptr);
    __real_exit(status);
}

void __wrap__exit(int status) {
    end_with(CUBINET_EXITED, status, nullptr);
    __real__exit(status);
}

void __wrap__Exit(int status) { __wrap__exit(status); }
void __wrap_quick_exit(int status) { __wrap__exit(status); }

void __wrap_abort() {
    end_with(CUBINET_ABORTED, 0, "it called abort()");
    __real_abort();
}

void __wrap__ZSt9terminatev() {
    end_with(CUBINET_ABORTED, 0, "it called std::terminate()");
    __real__ZSt9terminatev();
}

void __wrap___assert_fail(const char* condition, const char* file, unsigned line, const char* function) {
    char text[1024];
    snprintf(text, sizeof text, "%s:%u: assert(%s) failed", file, line, condition);
    end_with(CUBINET_ABORTED, 0, text);
    __real___assert_fail(condition, file, line, function);
}
}
