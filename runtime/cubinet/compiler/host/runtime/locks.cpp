// Tracks the locks that host code holds, so that exit() can give them up. They would stop the next call.
#include <cxxabi.h>

#include "runtime.h"

REAL(int, __cxa_guard_acquire, (abi::__guard*))
REAL(void, __cxa_guard_release, (abi::__guard*))
REAL(void, __cxa_guard_abort, (abi::__guard*))
REAL_OLDEST(int, pthread_mutex_trylock, (pthread_mutex_t*))
REAL_OLDEST(int, pthread_mutex_timedlock, (pthread_mutex_t*, const timespec*))
REAL_AT("2.30", int, pthread_mutex_clocklock, (pthread_mutex_t*, clockid_t, const timespec*))
REAL_OLDEST(int, pthread_rwlock_rdlock, (pthread_rwlock_t*))
REAL_OLDEST(int, pthread_rwlock_wrlock, (pthread_rwlock_t*))
REAL_OLDEST(int, pthread_rwlock_tryrdlock, (pthread_rwlock_t*))
REAL_OLDEST(int, pthread_rwlock_trywrlock, (pthread_rwlock_t*))
REAL_OLDEST(int, pthread_rwlock_timedrdlock, (pthread_rwlock_t*, const timespec*))
REAL_OLDEST(int, pthread_rwlock_timedwrlock, (pthread_rwlock_t*, const timespec*))
REAL_AT("2.30", int, pthread_rwlock_clockrdlock, (pthread_rwlock_t*, clockid_t, const timespec*))
REAL_AT("2.30", int, pthread_rwlock_clockwrlock, (pthread_rwlock_t*, clockid_t, const timespec*))
REAL_OLDEST(int, pthread_rwlock_unlock, (pthread_rwlock_t*))
REAL_OLDEST(int, pthread_spin_lock, (pthread_spinlock_t*))
REAL_OLDEST(int, pthread_spin_trylock, (pthread_spinlock_t*))
REAL_OLDEST(int, pthread_spin_unlock, (pthread_spinlock_t*))

namespace {

void hold(const volatile void* lock, void (*release)(void*)) {
    State& now = state();
    if (!now.thread) return;
    if (now.holding == now.room_to_hold) {
        unsigned room = 2 * now.room_to_hold + 8;
        void* larger = realloc(now.held, room * sizeof(Blocker));
        if (!larger) return;
        now.held = static_cast<Blocker*>(larger);
        now.room_to_hold = room;
    }
    now.held[now.holding++] = {const_cast<void*>(lock), release};
}

void drop(const volatile void* lock) {
    State& now = state();
    for (unsigned at = now.holding; at--;) {
        if (now.held[at].object != lock) continue;
        now.held[at] = now.held[--now.holding];
        return;
    }
}

void release_mutex(void* lock) { real_pthread_mutex_unlock(static_cast<pthread_mutex_t*>(lock)); }
void release_rwlock(void* lock) { real_pthread_rwlock_unlock(static_cast<pthread_rwlock_t*>(lock)); }
void release_spin(void* lock) { real_pthread_spin_unlock(static_cast<pthread_spinlock_t*>(lock)); }
void release_guard(void* lock) { real___cxa_guard_abort(static_cast<abi::__guard*>(lock)); }

enum { once_not_run, once_running, once_done };  // the values that glibc uses too

void set_once(void* once, int value) {
    __atomic_store_n(static_cast<pthread_once_t*>(once), value, __ATOMIC_RELEASE);
    wake_futex(once);
}

void release_once(void* once) { set_once(once, once_not_run); }

}  // namespace

void cubinet::release_locks(State& now) {
    while (now.holding) {
        Blocker held = now.held[--now.holding];
        held.release(held.object);
    }
}

// Each has a parameter `lock`, and returns 0 if it has taken that.
#define TAKES(kind, name, parameters, arguments) \
    extern "C" int __wrap_pthread_##kind##_##name parameters { \
        int failure = real_pthread_##kind##_##name arguments; \
        if (!failure) hold(lock, release_##kind); \
        return failure; \
    }
#define TAKES_NOW(kind, Type, name) TAKES(kind, name, (Type* lock), (lock))
#define TAKES_BY(kind, Type, name) \
    TAKES(kind, timed##name, (Type* lock, const timespec* time), (lock, time)) \
    TAKES(kind, clock##name, (Type* lock, clockid_t clock, const timespec* time), (lock, clock, time))
#define GIVES_UP(kind, Type) \
    extern "C" int __wrap_pthread_##kind##_unlock(Type* lock) { \
        drop(lock); \
        return real_pthread_##kind##_unlock(lock); \
    }

TAKES_NOW(mutex, pthread_mutex_t, lock)
TAKES_NOW(mutex, pthread_mutex_t, trylock)
TAKES_BY(mutex, pthread_mutex_t, lock)
GIVES_UP(mutex, pthread_mutex_t)

TAKES_NOW(rwlock, pthread_rwlock_t, rdlock)
TAKES_NOW(rwlock, pthread_rwlock_t, wrlock)
TAKES_NOW(rwlock, pthread_rwlock_t, tryrdlock)
TAKES_NOW(rwlock, pthread_rwlock_t, trywrlock)
TAKES_BY(rwlock, pthread_rwlock_t, rdlock)
TAKES_BY(rwlock, pthread_rwlock_t, wrlock)
GIVES_UP(rwlock, pthread_rwlock_t)

TAKES_NOW(spin, pthread_spinlock_t, lock)
TAKES_NOW(spin, pthread_spinlock_t, trylock)
GIVES_UP(spin, pthread_spinlock_t)

extern "C" {

int __wrap___cxa_guard_acquire(abi::__guard* guard) {
    int is_first = real___cxa_guard_acquire(guard);
    if (is_first) hold(guard, release_guard);
    return is_first;
}

void __wrap___cxa_guard_release(abi::__guard* guard) {
    drop(guard);
    real___cxa_guard_release(guard);
}

void __wrap___cxa_guard_abort(abi::__guard* guard) {
    drop(guard);
    real___cxa_guard_abort(guard);
}

// Whether the C library's own recovers from a jump depends on its version. std::call_once comes here too.
int __wrap_pthread_once(pthread_once_t* once, void (*function)()) {
    while (__atomic_load_n(once, __ATOMIC_ACQUIRE) != once_done) {
        pthread_once_t seen = once_not_run;
        if (!__atomic_compare_exchange_n(once, &seen, once_running, false, __ATOMIC_ACQUIRE, __ATOMIC_ACQUIRE)) {
            if (seen != once_done) real_syscall(SYS_futex, once, FUTEX_WAIT_PRIVATE, seen, nullptr);
            continue;
        }
        hold(once, release_once);
        try {
            function();
        } catch (...) {
            drop(once);
            release_once(once);
            throw;
        }
        drop(once);
        set_once(once, once_done);
    }
    return 0;
}
}
