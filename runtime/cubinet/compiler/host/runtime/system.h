// The C library's own functions, for the code that stands in for them.
// The linker sends each use of X to __wrap_X, in this runtime too, and each use of __real_X to X.
#pragma once

#include <linux/futex.h>
#include <pthread.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

// Declares real_X as the library's X.
#define REAL(Result, name, parameters) extern "C" Result real_##name parameters asm("__real_" #name);

// The same, for a function that got a new version when it moved into libc, or lost SVID's error handling.
// The first version does the same work, and keeps a library from needing a glibc as new as the build machine's.
#if defined(__GLIBC__) && defined(__x86_64__)
#define REAL_SINCE(version, Result, name, parameters) \
    asm(".symver real_" #name "," #name "@GLIBC_" version); \
    extern "C" Result real_##name parameters;
#elif defined(__GLIBC__) && defined(__aarch64__)
#define REAL_SINCE(version, Result, name, parameters) \
    asm(".symver real_" #name "," #name "@GLIBC_2.17"); \
    extern "C" Result real_##name parameters;
#else
#define REAL_SINCE(version, Result, name, parameters) REAL(Result, name, parameters)
#endif
#define REAL_OLDEST(Result, name, parameters) REAL_SINCE("2.2.5", Result, name, parameters)

REAL(int, pthread_mutex_lock, (pthread_mutex_t*))
REAL(int, pthread_mutex_unlock, (pthread_mutex_t*))
REAL(int, nanosleep, (const timespec*, timespec*))
REAL(int, __cxa_thread_atexit, (void (*)(void*), void*, void*))
extern "C" void* __dso_handle;

namespace cubinet {

inline void sleep_a_millisecond() {
    const timespec length = {0, 1000000};
    real_nanosleep(&length, nullptr);
}

// Wakes each thread that sleeps on a word, whether or not it did so as the word's only process.
inline void wake_futex(void* word) {
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT32_MAX);
    syscall(SYS_futex, word, FUTEX_WAKE, INT32_MAX);
}

}  // namespace cubinet
