// Keeps common code from needing a glibc or a libstdc++ as new as the build machine's.
// The linker sends each use of X to __wrap_X.
#include <pthread.h>

#include <new>

extern "C" {

// The C++ headers read this to skip atomics. It came with glibc 2.32, and false is always right.
char __wrap___libc_single_threaded = 0;

// std::__throw_bad_array_new_length, which every container calls, and sized operator delete.
void __wrap__ZSt28__throw_bad_array_new_lengthv() { throw std::bad_alloc(); }
void __wrap__ZdlPvm(void* block, size_t) { ::operator delete(block); }
void __wrap__ZdaPvm(void* block, size_t) { ::operator delete[](block); }

#if defined(__GLIBC__) && (defined(__x86_64__) || defined(__aarch64__))
#ifdef __x86_64__
#define FIRST_GLIBC "GLIBC_2.2.5"
#else
#define FIRST_GLIBC "GLIBC_2.17"
#endif

// These got new versions when they moved into libc, or lost SVID's error handling. The first ones do the same work.
#define OLDEST(Result, name, parameters, arguments) \
    asm(".symver cubinet_oldest_" #name "," #name "@" FIRST_GLIBC); \
    Result cubinet_oldest_##name parameters; \
    Result __wrap_##name parameters { return cubinet_oldest_##name arguments; }
#define OLDEST_UNARY(name) OLDEST(double, name, (double x), (x)) OLDEST(float, name##f, (float x), (x))
#define OLDEST_BINARY(name) \
    OLDEST(double, name, (double x, double y), (x, y)) OLDEST(float, name##f, (float x, float y), (x, y))

OLDEST(void*, dlopen, (const char* path, int flags), (path, flags))  // NVTX, and so CUB, uses these
OLDEST(void*, dlsym, (void* library, const char* name), (library, name))
OLDEST(int, dlclose, (void* library), (library))
OLDEST(char*, dlerror, (), ())
OLDEST(int, pthread_once, (pthread_once_t* once, void (*function)()), (once, function))
OLDEST_UNARY(exp)
OLDEST_UNARY(exp2)
OLDEST_UNARY(log)
OLDEST_UNARY(log2)
OLDEST_BINARY(pow)
OLDEST_BINARY(hypot)
OLDEST_BINARY(fmod)
#endif
}
