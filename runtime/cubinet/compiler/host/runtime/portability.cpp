// Keeps common code from needing a glibc or a libstdc++ as new as the build machine's.
#include <semaphore.h>
#include <unwind.h>

#include <new>

#include "system.h"

namespace cubinet {

// What libstdc++ puts before each object that is thrown. Programs of every age share it, so it cannot change.
struct ThrownHeader {
    int references;
    alignas(16) void* for_catching[10];
    _Unwind_Exception for_unwinding;
};

// A std::exception_ptr is the address of the object.
inline ThrownHeader& header_of(void** exception_ptr) { return static_cast<ThrownHeader*>(*exception_ptr)[-1]; }

}  // namespace cubinet

extern "C" {

// The C++ headers read this to skip atomics. It came with glibc 2.32, and false is always right.
char __wrap___libc_single_threaded = 0;

// std::__throw_bad_array_new_length, which every container calls, and sized operator delete.
void __wrap__ZSt28__throw_bad_array_new_lengthv() { throw std::bad_alloc(); }
void __wrap__ZdlPvm(void* block, size_t) { ::operator delete(block); }
void __wrap__ZdaPvm(void* block, size_t) { ::operator delete[](block); }

// The two halves of std::exception_ptr's counting, which its inline members have called since g++ 11.
void __wrap__ZNSt15__exception_ptr13exception_ptr9_M_addrefEv(void** self) {
    if (*self) __atomic_add_fetch(&cubinet::header_of(self).references, 1, __ATOMIC_ACQ_REL);
}
void __wrap__ZNSt15__exception_ptr13exception_ptr10_M_releaseEv(void** self) {
    if (*self) _Unwind_DeleteException(&cubinet::header_of(self).for_unwinding);  // which drops only one reference
    *self = nullptr;
}

// The default constructors of string streams came with g++ 9. Those that take a mode are much older.
#define STRING_STREAM(name, mode) \
    void _ZNSt7__cxx11##name##IcSt11char_traitsIcESaIcEEC1ESt13_Ios_Openmode(void*, int); \
    void __wrap__ZNSt7__cxx11##name##IcSt11char_traitsIcESaIcEEC1Ev(void* self) { \
        _ZNSt7__cxx11##name##IcSt11char_traitsIcESaIcEEC1ESt13_Ios_Openmode(self, mode); \
    }
enum { for_reading = 8, for_writing = 16 };  // std::ios::in and out
STRING_STREAM(19basic_istringstream, for_reading)
STRING_STREAM(19basic_ostringstream, for_writing)
STRING_STREAM(18basic_stringstream, for_reading | for_writing)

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
