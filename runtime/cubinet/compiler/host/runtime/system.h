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
#if defined(__GLIBC__) && (defined(__x86_64__) || defined(__aarch64__))
#define REAL_AT(version, Result, name, parameters) \
    asm(".symver real_" #name "," #name "@GLIBC_" version); \
    extern "C" Result real_##name parameters;
#else
#define REAL_AT(version, Result, name, parameters) REAL(Result, name, parameters)
#endif

// For a function that is older than glibc's port to aarch64, where it has that port's first version.
#ifdef __aarch64__
#define OLD_VERSION(on_x86) "2.17"
#else
#define OLD_VERSION(on_x86) on_x86
#endif
#define REAL_OLDEST(Result, name, parameters) REAL_AT(OLD_VERSION("2.2.5"), Result, name, parameters)

REAL(int, pthread_mutex_lock, (pthread_mutex_t*))
REAL(int, pthread_mutex_unlock, (pthread_mutex_t*))
REAL(int, nanosleep, (const timespec*, timespec*))
REAL(int, __cxa_thread_atexit, (void (*)(void*), void*, void*))
REAL(long, syscall, (long, ...))
extern "C" void* __dso_handle;

namespace cubinet {

inline void sleep_a_millisecond() {
    const timespec length = {0, 1000000};
    real_nanosleep(&length, nullptr);
}

// Wakes each thread that sleeps on a word, whether or not it did so as the word's only process.
inline void wake_futex(void* word) {
    real_syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT32_MAX);
    real_syscall(SYS_futex, word, FUTEX_WAKE, INT32_MAX);
}

}  // namespace cubinet
