// One call of a launcher, from its start to its ending, and the list of all host code that is running.
#include <cxxabi.h>

#include <exception>
#include <string>
#include <typeinfo>

#include "runtime.h"

State* cubinet::running;

namespace {

using Thunk = int (*)(void** arguments, void* result);

thread_local Thread this_thread;
pthread_mutex_t shared_mutex = PTHREAD_MUTEX_INITIALIZER;
uint64_t last_call;
Failure unclaimed;  // of a worker, while no call was running. The next call reports it
bool forked_from_threads;

// Keeps the first failure, since the rest follow from it. An ignored launch gives way to any other kind.
SELDOM void keep_first(Failure* kept, cubinet_ending ending, int status, const char* text) {
    bool gives_way = kept->ending == CUBINET_LAUNCH_FAILED && ending != CUBINET_LAUNCH_FAILED;
    if (kept->ending && !gives_way) return;
    free(kept->text);
    *kept = {ending, status, strdup(text ? text : "")};
}

bool is_call_running(uint64_t call) {
    for (State* other = running; other; other = other->next)
        if (other->role == Role::caller && other->call == call) return true;
    return false;
}

// A worker serves the call that started it. Once that has ended, it may be serving any.
SELDOM void fail_calls_served(const State& worker, cubinet_ending ending, int status, const char* text) {
    bool has_starter = is_call_running(worker.call);
    bool is_claimed = false;
    for (State* other = running; other; other = other->next) {
        if (other->role != Role::caller || (has_starter && other->call != worker.call)) continue;
        keep_first(&other->failure, ending, status, text);
        bool worker_goes_on = ending == CUBINET_LAUNCH_FAILED || ending == CUBINET_HOST_FAILED;
        if (!worker_goes_on) __atomic_store_n(&other->must_end, true, __ATOMIC_RELEASE);
        is_claimed = true;
    }
    if (!is_claimed) keep_first(&unclaimed, ending, status, text);
}

// Makes a failure of an ignored launch. The lock must be held.
void hand_over_unseen(State& from, State& to) {
    if (!from.unseen) return;
    from.unseen = 0;
    from.can_be_seen = false;
    if (to.role == Role::worker) fail_calls_served(to, CUBINET_LAUNCH_FAILED, from.unseen_error, from.unseen_kernel);
    else keep_first(&to.failure, CUBINET_LAUNCH_FAILED, from.unseen_error, from.unseen_kernel);
}

void threw_unknown(State& now) {
    const std::type_info* type = abi::__cxa_current_exception_type();
    char* name = type ? abi::__cxa_demangle(type->name(), nullptr, nullptr, nullptr) : nullptr;
    fail(now, CUBINET_THREW, 0, name ? name : "an unknown type");
    free(name);
}

__attribute__((noinline)) void run_catching(State& now, void (*function)(void*), void* argument) {
    try {
        function(argument);
    } catch (const abi::__forced_unwind&) {  // the thread is being ended
        release_locks(now);
        leave(now);
        throw;
    } catch (const std::exception& error) {
        fail(now, CUBINET_THREW, 0, error.what());
    } catch (const std::string& text) {
        fail(now, CUBINET_THREW, 0, text.c_str());
    } catch (const char* text) {
        fail(now, CUBINET_THREW, 0, text);
    } catch (...) {
        threw_unknown(now);
    }
}

struct Entry {
    cubinet_call* call;
    Thunk thunk;
};

void run_entry(void* argument) {
    const Entry& entry = *static_cast<Entry*>(argument);
    // The source's static initialisers run within the first call, so that they can use CUDA, throw and exit.
    static const bool initialised = (run_initialisers(), true);
    (void)initialised;
    entry.call->size = entry.thunk(entry.call->arguments, entry.call->result);
}

void free_text(void*) {
    free(this_thread.text);
    this_thread.text = nullptr;
}

// The caller is about to hear of the failure, so the last error has been dealt with.
SELDOM int report_failure(cubinet_call* call, const Failure& failure) {
    if (!this_thread.text) real___cxa_thread_atexit(free_text, nullptr, &__dso_handle);
    free(this_thread.text);
    call->text = this_thread.text = failure.text;
    call->status = failure.status;
    this_thread.last_error = cudaSuccess;
    return failure.ending;
}

SELDOM State& idle_state() {
    static thread_local State idle{};
    return idle;
}

void before_fork() { real_pthread_mutex_lock(&shared_mutex); }
void after_fork_in_parent() { real_pthread_mutex_unlock(&shared_mutex); }

// The child has only the thread that forked.
void after_fork_in_child() {
    for (State** link = &running; *link;) {
        if ((*link)->thread == &this_thread) {
            (*link)->has_forked = true;
            link = &(*link)->next;
        } else {
            *link = (*link)->next;
            forked_from_threads = true;
        }
    }
    real_pthread_mutex_unlock(&shared_mutex);
}

__attribute__((constructor)) void prepare_for_forks() {
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

}  // namespace

Lock::Lock() { real_pthread_mutex_lock(&shared_mutex); }
Lock::~Lock() { real_pthread_mutex_unlock(&shared_mutex); }

Thread& cubinet::current_thread() { return this_thread; }
State& cubinet::state() { return current_thread().active ? *current_thread().active : idle_state(); }
bool cubinet::lost_threads_in_fork() { return forked_from_threads; }

void cubinet::enter(State& now) {
    now.thread = &this_thread;
    now.outer = now.thread->active;
    now.thread->active = &now;
    Lock lock;
    now.next = running;
    running = &now;
    if (now.role != Role::caller) return;
    now.call = ++last_call;
    now.failure = unclaimed;
    unclaimed = {};
}

void cubinet::leave(State& now) {
    now.thread->active = now.outer;
    if (now.context.handle) now.thread->last_context = now.context;
    if (now.held) free(now.held);
    Lock lock;
    if (now.context.handle) last_context = now.context;
    State** link = &running;
    while (*link != &now) link = &(*link)->next;
    *link = now.next;
    hand_over_unseen(now, now);
    if (now.role != Role::caller) return;
    // A pool's threads outlast the call, so their ignored launches are collected here.
    for (State* other = running; other; other = other->next)
        if (other->role == Role::worker && other->unseen && !is_call_running(other->call))
            hand_over_unseen(*other, now);
}

// Runs host code until it returns, throws, or ends as by exit().
__attribute__((noinline)) void cubinet::run_guarded(State& now, void (*function)(void*), void* argument) {
    if (!_setjmp(now.exit)) run_catching(now, function, argument);
}

void cubinet::fail(State& now, cubinet_ending ending, int status, const char* text) {
    Lock lock;
    if (now.role != Role::worker) return keep_first(&now.failure, ending, status, text);
    if (ending != CUBINET_HOST_FAILED) now.has_died = true;
    fail_calls_served(now, ending, status, text);
}

extern "C" {

__attribute__((visibility("default"))) extern const int cubinet_asks_for_context = 1;

ONE_PIECE int cubinet_run(cubinet_call* call, Thunk thunk) {
    __atomic_store_n(&host, call->host, __ATOMIC_RELEASE);
    State now;
    now.role = Role::caller;
    now.stream = static_cast<CUstream>(call->stream);
    if (call->host->driver && !call->host->is_plain) take_current_context(now, call->context);
    enter(now);
    Entry entry = {call, thunk};
    if (!now.failure.ending) run_guarded(now, run_entry, &entry);
    cudaError_t status = finish_streams(now);
    if (cudaError_t restored = restore_context(now)) status = restored;
    leave(now);
    if (now.failure.ending) return report_failure(call, now.failure);
    return status ? report_failure(call, {CUBINET_DRIVER_FAILED, status, strdup("")}) : CUBINET_RETURNED;
}
}
