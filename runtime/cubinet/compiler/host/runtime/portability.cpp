// Keeps common code from needing a glibc or a libstdc++ as new as the build machine's.
#include <semaphore.h>

#include <new>

#include "system.h"

extern "C" {

// The C++ headers read this to skip atomics. It came with glibc 2.32, and false is always right.
char __wrap___libc_single_threaded = 0;

// std::__throw_bad_array_new_length, which every container calls, and sized operator delete.
void __wrap__ZSt28__throw_bad_array_new_lengthv() { throw std::bad_alloc(); }
void __wrap__ZdlPvm(void* block, size_t) { ::operator delete(block); }
void __wrap__ZdaPvm(void* block, size_t) { ::operator delete[](block); }

#define OLDEST(Result, name, parameters, arguments) \
    REAL_OLDEST(Result, name, parameters) \
    Result __wrap_##name parameters { return real_##name arguments; }
#define OLDEST_UNARY(name) OLDEST(double, name, (double x), (x)) OLDEST(float, name##f, (float x), (x))
#define OLDEST_BINARY(name) \
    OLDEST(double, name, (double x, double y), (x, y)) OLDEST(float, name##f, (float x, float y), (x, y))

OLDEST(void*, dlopen, (const char* path, int flags), (path, flags))  // NVTX, and so CUB, uses these
OLDEST(int, dlclose, (void* library), (library))
OLDEST(char*, dlerror, (), ())
OLDEST(int, pthread_detach, (pthread_t thread), (thread))
OLDEST(int, sem_init, (sem_t* semaphore, int is_shared, unsigned value), (semaphore, is_shared, value))
OLDEST(int, sem_post, (sem_t* semaphore), (semaphore))
OLDEST(int, sem_destroy, (sem_t* semaphore), (semaphore))
OLDEST_UNARY(exp)
OLDEST_UNARY(exp2)
OLDEST_UNARY(log)
OLDEST_UNARY(log2)
OLDEST_BINARY(pow)
OLDEST_BINARY(hypot)
OLDEST_BINARY(fmod)
}
