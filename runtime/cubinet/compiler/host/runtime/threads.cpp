// The threads that host code starts, which are called workers, and the ways in which threads wait for each other.
//
// A real exit() ends every thread. Here it ends one, so whoever waits for that one must be woken, and end too.
#include <errno.h>
#include <sched.h>
#include <semaphore.h>

#include <thread>

#include "runtime.h"

REAL_OLDEST(int, pthread_create, (pthread_t*, const pthread_attr_t*, void* (*)(void*), void*))
REAL_AT(OLD_VERSION("2.3.3"), int, pthread_timedjoin_np, (pthread_t, void**, const timespec*))
REAL(int, pthread_cond_wait, (pthread_cond_t*, pthread_mutex_t*))
REAL(int, pthread_cond_timedwait, (pthread_cond_t*, pthread_mutex_t*, const timespec*))
REAL_AT("2.30", int, pthread_cond_clockwait, (pthread_cond_t*, pthread_mutex_t*, clockid_t, const timespec*))
REAL_OLDEST(int, sem_timedwait, (sem_t*, const timespec*))
REAL(unsigned, sleep, (unsigned))
REAL(int, usleep, (useconds_t))
REAL(int, sched_yield, ())

// libstdc++'s own, by their mangled names: ~condition_variable, and the wait of a std::future.
#define DESTROY_CONDITION(prefix) prefix##_ZNSt18condition_variableD1Ev
#define JOIN(first, second) first##second
#define WAIT_FOR_FUTURE(prefix) \
    JOIN(prefix##_ZNSt28__atomic_futex_unsigned_base19_M_futex_wait_untilEPjjb, \
         NSt6chrono8durationIlSt5ratioILl1ELl1EEEENS2_IlS3_ILl1ELl1000000000EEEE)
extern "C" void DESTROY_CONDITION(__real_)(void*);
extern "C" bool WAIT_FOR_FUTURE(__real_)(void*, unsigned*, unsigned, bool, long, long);

int cubinet::pending_callbacks;

namespace {

// In milliseconds: how long a call that is ending lets its workers go on, and how long it waits for them in all.
constexpr int patience = 2000;
constexpr int most_patience = 20000;

struct Start {
    Start* next;
    void* (*function)(void*);
    void* argument;
    void* result;
    uint64_t call;
};

Start* starting;  // the workers that are not in the list of those that are running yet

// A worker that has died, and that nothing has joined. It may be a pool's.
bool has_lost_worker;
pthread_t lost_worker;

void forget_start(Start* start) {
    Lock lock;
    Start** link = &starting;
    while (*link != start) link = &(*link)->next;
    *link = start->next;
    free(start);
}

void* run_worker(void* argument) {
    Start start = *static_cast<Start*>(argument);
    State now;
    now.call = start.call;
    enter(now);
    forget_start(static_cast<Start*>(argument));
    auto run = [](void* argument) {
        Start& start = *static_cast<Start*>(argument);
        start.result = start.function(start.argument);
    };
    run_guarded(now, run, &start);
    if (now.has_died) {
        Lock lock;
        has_lost_worker = true;
        lost_worker = pthread_self();
    }
    leave(now);
    if (now.has_died) wake_those_that_must_end();
    return start.result;
}

// For a wait that cannot be cut short, and so is made in slices.
timespec end_of_slice() {
    constexpr long second = 1000000000;
    timespec time;
    timespec_get(&time, TIME_UTC);
    time.tv_nsec += second / 50;
    time.tv_sec += time.tv_nsec / second;
    time.tv_nsec %= second;
    return time;
}

// Whether a worker has died, and nothing is left that could end a wait of this call's.
bool is_deserted(const State& now) {
    Lock lock;
    bool is_alone = running == &now && !now.next && !starting && !__atomic_load_n(&pending_callbacks, __ATOMIC_RELAXED);
    return has_lost_worker && now.role == Role::caller && is_alone;
}

[[noreturn]] void give_up(State& now) {
    fail(now, CUBINET_ABORTED, 0, "it waits for a thread that has called exit() or failed");
    end_now(now);
}

// Says what the thread is about to wait for, and how to wake it.
void begin_wait(void* object, void (*wake)(void*)) {
    State& now = state();
    {
        Lock lock;
        if (!now.must_end) {
            now.awaited = {object, wake};
            return;
        }
    }
    end_now(now);
}

// The same, for a wait until `word` no longer has `value`. A worker may have changed it just before it ended.
void begin_futex_wait(unsigned* word, unsigned value, bool has_limit) {
    if (!has_limit && is_deserted(state()) && __atomic_load_n(word, __ATOMIC_ACQUIRE) == value) give_up(state());
    begin_wait(word, wake_futex);
}

void end_wait() {
    {
        Lock lock;
        state().awaited = {};
    }
    end_if_told();
}

void wake_condition(void* condition) { pthread_cond_broadcast(static_cast<pthread_cond_t*>(condition)); }

// Returns whether any worker of the call may still use its stack, which lies between `here` and `call`.
// Those that wait for something there are told to end, and with `even_if_busy` so are those that are running.
bool dismiss_workers(State& call, const void* here, bool even_if_busy) {
    Lock lock;
    bool is_in_use = false;
    for (Start* start = starting; start; start = start->next) is_in_use |= start->call == call.call;
    for (State* worker = running; worker; worker = worker->next) {
        if (worker->role != Role::worker || worker->call != call.call) continue;
        void* awaited = worker->awaited.object;
        if (awaited && (awaited < here || awaited > &call)) continue;  // such as a pool's idle thread
        is_in_use = true;
        if (!awaited && !even_if_busy) continue;
        __atomic_store_n(&worker->must_end, true, __ATOMIC_RELEASE);
        worker->has_died = true;
        if (awaited) worker->awaited.release(awaited);
    }
    return is_in_use;
}

}  // namespace

void cubinet::end_if_told() {
    State& now = state();
    if (__atomic_load_n(&now.must_end, __ATOMIC_ACQUIRE)) end_now(now);
}

// A thread can be just short of its wait, and miss being woken. So this goes on until each has left its wait.
void cubinet::wake_those_that_must_end() {
    for (int waited = 0; waited < patience; waited++) {
        bool has_woken = false;
        {
            Lock lock;
            for (State* other = running; other; other = other->next) {
                if (!other->must_end || !other->awaited.object) continue;
                other->awaited.release(other->awaited.object);
                has_woken = true;
            }
        }
        if (!has_woken) return;
        sleep_a_millisecond();
    }
}

// A call that is about to jump first lets its workers finish, since they often refer to its local variables.
void cubinet::wait_for_workers(State& now) {
    if (now.role != Role::caller) return;
    for (int waited = 0; waited < most_patience && dismiss_workers(now, &waited, waited > patience); waited++)
        sleep_a_millisecond();
}

extern "C" {

int __wrap_pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*function)(void*),
                          void* argument) {
    Start* start = static_cast<Start*>(malloc(sizeof(Start)));
    if (!start) return EAGAIN;
    note_context_for_workers();
    {
        Lock lock;
        *start = {starting, function, argument, nullptr, state().call};
        starting = start;
    }
    int failure = real_pthread_create(thread, attributes, run_worker, start);
    if (failure) forget_start(start);
    return failure;
}

int __wrap_pthread_join(pthread_t thread, void** result) {
    int failure;
    do {
        timespec deadline = end_of_slice();
        failure = real_pthread_timedjoin_np(thread, result, &deadline);
        if (!failure) {
            Lock lock;
            if (thread == lost_worker) has_lost_worker = false;
        }
        end_if_told();
    } while (failure == ETIMEDOUT);
    return failure;
}

int __wrap_sem_wait(sem_t* semaphore) {
    int failure;
    do {
        end_if_told();
        timespec deadline = end_of_slice();
        failure = real_sem_timedwait(semaphore, &deadline);
    } while (failure && errno == ETIMEDOUT);
    return failure;
}

int __wrap_pthread_cond_wait(pthread_cond_t* condition, pthread_mutex_t* mutex) {
    if (is_deserted(state())) give_up(state());
    begin_wait(condition, wake_condition);
    int failure = real_pthread_cond_wait(condition, mutex);
    end_wait();
    return failure;
}

int __wrap_pthread_cond_timedwait(pthread_cond_t* condition, pthread_mutex_t* mutex, const timespec* time) {
    begin_wait(condition, wake_condition);
    int failure = real_pthread_cond_timedwait(condition, mutex, time);
    end_wait();
    return failure;
}

int __wrap_pthread_cond_clockwait(pthread_cond_t* condition, pthread_mutex_t* mutex, clockid_t clock,
                                  const timespec* time) {
    begin_wait(condition, wake_condition);
    int failure = real_pthread_cond_clockwait(condition, mutex, clock, time);
    end_wait();
    return failure;
}

// C++20's latches, barriers, semaphores and atomic waits come here. No system call has more than six arguments.
long __wrap_syscall(long number, long first, long second, long third, long fourth, long fifth, long sixth) {
    int operation = second & FUTEX_CMD_MASK;
    bool is_wait = number == SYS_futex && (operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET);
    if (is_wait) begin_futex_wait(reinterpret_cast<unsigned*>(first), third, fourth);
    long result = real_syscall(number, first, second, third, fourth, fifth, sixth);
    int error = errno;
    if (is_wait) end_wait();
    errno = error;
    return result;
}

// A loop that polls for another thread's result does one of these.
#define PAUSE(Result, name, parameters, arguments) \
    Result __wrap_##name parameters { \
        Result result = real_##name arguments; \
        end_if_told(); \
        return result; \
    }
PAUSE(int, nanosleep, (const timespec* length, timespec* left), (length, left))
PAUSE(int, usleep, (useconds_t length), (length))
PAUSE(unsigned, sleep, (unsigned length), (length))
PAUSE(int, sched_yield, (), ())

// The rest are libstdc++'s, whose own calls of the above the linker cannot see. Each object begins with its handle.

// std::thread::_M_start_thread, which takes a unique_ptr.
void __wrap__ZNSt6thread15_M_start_threadESt10unique_ptrINS_6_StateESt14default_deleteIS1_EEPFvvE(
    pthread_t* thread, std::thread::_State** task, void (*)()) {
    auto run = [](void* argument) -> void* {
        auto task = static_cast<std::thread::_State*>(argument);
        task->_M_run();
        delete task;
        return nullptr;
    };
    if (int failure = __wrap_pthread_create(thread, nullptr, run, *task)) std::__throw_system_error(failure);
    *task = nullptr;
}

// std::thread::join
void __wrap__ZNSt6thread4joinEv(pthread_t* thread) {
    if (int failure = *thread ? __wrap_pthread_join(*thread, nullptr) : EINVAL) std::__throw_system_error(failure);
    *thread = {};
}

// std::condition_variable::wait, which takes a unique_lock.
void __wrap__ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE(pthread_cond_t* condition,
                                                                      pthread_mutex_t** mutex) {
    __wrap_pthread_cond_wait(condition, *mutex);
}

// At the end of the process a detached thread may still wait on it, and the real one would wait for that for ever.
void DESTROY_CONDITION(__wrap_)(void* condition) {
    if (!process_is_ending) DESTROY_CONDITION(__real_)(condition);
}

bool WAIT_FOR_FUTURE(__wrap_)(void* self, unsigned* word, unsigned value, bool has_limit, long seconds,
                              long nanoseconds) {
    begin_futex_wait(word, value, has_limit);
    bool is_in_time = WAIT_FOR_FUTURE(__real_)(self, word, value, has_limit, seconds, nanoseconds);
    end_wait();
    return is_in_time;
}
}
