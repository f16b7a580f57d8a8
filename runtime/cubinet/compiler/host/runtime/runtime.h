// What the parts of the runtime share. They use no container of the C++ library, which keeps their needs old.
#pragma once

// The runtime defines functions that NVIDIA has deprecated, since sources still call them.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

#include "call.h"
#include "stubs/cubinet_symbol.h"
#include "system.h"

#define QUOTE(text) #text
#define ALIAS(name, suffix) extern "C" decltype(name) name##suffix __attribute__((alias(QUOTE(name))));
// Begins a function's definition, which also gets the names that --default-stream per-thread gives it.
#define DEFINE(Result, name) ALIAS(name, _ptsz) ALIAS(name, _ptds) extern "C" Result name
#define API(name) DEFINE(cudaError_t, name)

// The driver's function, in the version that cuda.h picks. It is looked up on first use.
// If what it needs cannot be had, this is a function that only returns the reason.
#define DRIVER_FUNCTION(Pointer, symbol, need) \
    ([] { \
        static void* found; \
        return reinterpret_cast<Pointer>(cubinet::driver_function(&found, symbol, cubinet::Need::need)); \
    }())
#define DRIVER_AS(name, symbol) DRIVER_FUNCTION(decltype(&name), symbol, context)
#define DRIVER(name) DRIVER_AS(name, QUOTE(name))
// For one that works with no context.
#define DEVICE(name) DRIVER_FUNCTION(decltype(&name), QUOTE(name), driver)

// Returns a failure of either API, after making it the last error.
#define TRY(...) \
    do { \
        if (cudaError_t failure = cubinet::report(__VA_ARGS__)) return failure; \
    } while (0)
#define REQUIRE(condition, error) TRY((condition) ? cudaSuccess : cudaError##error)
// Begins a call that frees or waits. A destructor can outlast its context, which leaves it nothing to do.
#define DONE_IF_CONTEXT_IS_GONE \
    if (cubinet::context_is_gone()) return cudaSuccess

// Makes one piece of a function that every launch runs and all that it calls, except what is marked SELDOM.
#define ONE_PIECE __attribute__((flatten))
#define SELDOM __attribute__((noinline))

// The runtime passes these on to the driver as they are.
#define SAME(ours, drivers) static_assert((long)(ours) == (long)(drivers), #ours " differs from " #drivers)

namespace cubinet {

// The part between <<< and >>>. An extent is aligned as it is passed, since a load that spans two stores stalls.
struct Chevrons {
    alignas(8) uint3 grid, block;
    size_t shared;
    cudaStream_t stream;
};

// A blocking stream that a call has used.
struct SideStream {
    SideStream* next;
    CUstream handle;
    bool behind;  // the default stream has work that this has not waited for
    bool ahead;   // the reverse
    bool linked;  // it has waited for the call's stream
};

// A lock that exit() must give up, or something that a thread is waiting for.
struct Blocker {
    void* object;
    void (*release)(void*);
};

// A context's handle can be used again, but its id cannot.
struct Context {
    CUcontext handle;
    unsigned long long id;
};

// What a call will end with. `text` is from malloc.
struct Failure {
    cubinet_ending ending;
    int status;
    char* text;
};

enum class Role {
    worker,   // a thread that the host code started, or that has come in some other way than by a call
    caller,   // a call of an entry point
    handler,  // a destructor, an atexit handler or a stream's callback
};

struct State;

// What stays with a thread between calls.
struct Thread {
    State* active;
    cudaError_t last_error;
    cudaError_t refusal;  // why `find_function` last gave no function of the driver's
    Context last_context;
    char* text;
};

// One run of host code on one thread. Only the members with initialisers are set, since the rest are large.
// Other threads read and change it only while they hold the `Lock`.
struct State {
    Role role = Role::worker;
    Thread* thread = nullptr;  // null unless this is in the list of those that are running, where exit() can end it
    State* outer = nullptr;    // on the same thread
    State* next = nullptr;     // in that list
    uint64_t call = 0;         // its number, or for a worker that of the call that started it

    Context context = {};  // its own, which stays the same while cudaSetDevice visits another
    bool has_context = false;
    bool context_is_lent = false;
    Context to_borrow = {};  // only for a handler, until its first CUDA call
    bool has_lost_context = false;
    bool has_chosen_device = false;  // only for a worker
    int chosen_device = 0;

    Failure failure = {};
    bool must_end = false;  // another thread has called exit()
    bool has_died = false;  // a worker has thrown or called exit()
    bool has_forked = false;  // this is the child of a fork that it made
    Blocker awaited = {};

    unsigned unseen = 0;  // failed launches that nothing has looked at, and the first of them
    cudaError_t unseen_error = cudaSuccess;
    const char* unseen_kernel = nullptr;
    cudaError_t failed_launch = cudaSuccess;  // the latest, whether or not it has been looked at
    bool can_be_seen = false;  // the last launch failed, and returned its status to the launcher
    bool from_chevrons = false;

    CUstream stream = nullptr;
    bool names_stream = false;  // work has gone to that stream by its handle
    bool uses_default = false;  // work has gone there in place of a default stream
    SideStream* sides = nullptr;
    CUevent event = nullptr;

    Blocker* held = nullptr;
    unsigned holding = 0, room_to_hold = 0;

    unsigned pushed = 0;
    Chevrons chevrons[8];  // a ring: a launch's arguments can launch, or throw
    jmp_buf exit;
};

// Guards all that threads share. Host code never runs under it, and neither does Python.
struct Lock {
    Lock();
    ~Lock();
    Lock(const Lock&) = delete;
};

enum class Need { driver, context };
enum class Resource { memory, host_memory, registration, stream, event };

// call.cpp
extern State* running;  // the newest first
__attribute__((const, noinline)) Thread& current_thread();  // so that a function looks for it only once
State& state();
void enter(State& now);
void leave(State& now);
void run_guarded(State& now, void (*function)(void*), void* argument);
void fail(State& now, cubinet_ending ending, int status, const char* text);
bool lost_threads_in_fork();

// contexts.cpp
extern const cubinet_host* host;
void* find_function(void** found, const char* name, Need need);
cudaError_t need_context();
bool host_can_answer();
bool read_context(Context* context);
void take_current_context(State& now, uint64_t known);
void note_context_for_workers();
bool context_is_gone();
cudaError_t restore_context(State& now);
cudaError_t context_for_device(int device, CUcontext* context);
cudaError_t device_of(CUcontext context, int* device);

// devices.cpp
cudaError_t check_device(int device);

// errors.cpp
cudaError_t report(cudaError_t status);
inline cudaError_t report(CUresult status) { return report(static_cast<cudaError_t>(status)); }

// symbols.cpp
void sort_symbols();
cubinet_symbol* find_symbol(const void* address);
cudaError_t find_kernel(cubinet_symbol* symbol, CUfunction* function);
cudaError_t find_variable(const void* variable, CUdeviceptr* address, size_t* size);

// order.cpp
CUstream named(cudaStream_t stream);
cudaError_t begin_work(cudaStream_t* stream);
cudaError_t begin_legacy_work();
cudaError_t forget_stream(CUstream stream);
cudaError_t finish_streams(State& now);

// resources.cpp
void note_made(Resource kind, void* handle, unsigned flags = 0);
void note_freed(Resource kind, void* handle);
bool made_blocking(CUstream stream);
bool memory_has_vanished(unsigned long long context);

// exits.cpp
[[noreturn]] void end_now(State& now);

// locks.cpp
void release_locks(State& now);

// threads.cpp
void wake_those_that_must_end();
void wait_for_workers(State& now);
void end_if_told();
extern int pending_callbacks;  // that the driver will run

// handlers.cpp
extern bool process_is_ending;
extern Context last_context;
void run_initialisers();
void run_handler(void (*function)(void*), void* argument, Context context);

// All that an ordinary call runs of `find_function`.
inline void* driver_function(void** found, const char* name, Need need) {
    void* known = __atomic_load_n(found, __ATOMIC_RELAXED);
    return known && (need == Need::driver || state().has_context) ? known : find_function(found, name, need);
}

// Tells whether a call of `DRIVER(...)` failed because the driver lacks that version of the function.
inline bool is_too_old(CUresult status) { return static_cast<cudaError_t>(status) == cudaErrorCallRequiresNewerDriver; }

inline CUdeviceptr on_device(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

}  // namespace cubinet

using namespace cubinet;
