// What the parts of the runtime share. They use no container of the C++ library, which keeps their needs old.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

#include "call.h"
#include "stubs/cubinet_symbol.h"

#define QUOTE(text) #text
#define ALIAS(name, suffix) extern "C" decltype(name) name##suffix __attribute__((alias(QUOTE(name))));
// Begins a function's definition, which also gets the names that --default-stream per-thread gives it.
#define DEFINE(Result, name) ALIAS(name, _ptsz) ALIAS(name, _ptds) extern "C" Result name
#define API(name) DEFINE(cudaError_t, name)

// The driver's function, in the version that cuda.h picks. It is looked up on first use.
#define DRIVER_AS(name, symbol) \
    ([] { \
        static void* found; \
        void* known = __atomic_load_n(&found, __ATOMIC_RELAXED); \
        return reinterpret_cast<decltype(&name)>(known ? known : cubinet::find_function(&found, symbol)); \
    }())
#define DRIVER(name) DRIVER_AS(name, QUOTE(name))

// Returns a failure of either API, after making it the last error.
#define TRY(...) \
    do { \
        if (cudaError_t failure = cubinet::report(__VA_ARGS__)) return failure; \
    } while (0)
#define REQUIRE(condition, error) TRY((condition) ? cudaSuccess : cudaError##error)

// The runtime passes these on to the driver as they are.
#define SAME(ours, drivers) static_assert((long)(ours) == (long)(drivers), #ours " differs from " #drivers)

namespace cubinet {

// The part between <<< and >>>.
struct Chevrons {
    uint3 grid, block;
    size_t shared;
    cudaStream_t stream;
};

// A blocking stream that this call has used.
struct SideStream {
    SideStream* next;
    CUstream handle;
    bool behind;  // the call's stream has work that this has not waited for
    bool ahead;   // the reverse
};

// A lock that exit() must give up.
struct Held {
    void* lock;
    void (*release)(void*);
};

// One call in progress. Only the members with initialisers are set, since the rest are large.
struct State {
    cubinet_call* call = nullptr;  // null on a thread that the launcher started, and in a stream's callback
    CUcontext context = nullptr;   // current when the call began
    bool elsewhere = false;        // cudaSetDevice has made another current
    cubinet_module* module = nullptr;
    bool lacks_module = false;

    cudaError_t last_error = cudaSuccess;
    unsigned unseen = 0;  // failed launches that nothing has looked at, and the first of them
    cudaError_t unseen_error = cudaSuccess;
    const char* unseen_kernel = nullptr;
    bool can_be_seen = false;  // the last launch failed, and returned its status to the launcher
    bool from_chevrons = false;

    SideStream* sides = nullptr;
    CUevent event = nullptr;

    unsigned pushed = 0, holding = 0;
    Chevrons chevrons[8];  // a ring: a launch's arguments can launch, or throw
    Held held[16];
    jmp_buf exit;
};

// call.cpp
State& state();
void* find_function(void** found, const char* name);
void meet_driver(const cubinet_host* host);
void keep_text(cubinet_call* call, const char* text);

// errors.cpp
cudaError_t report(cudaError_t status);
inline cudaError_t report(CUresult status) { return report(static_cast<cudaError_t>(status)); }

// symbols.cpp
void sort_symbols();
cubinet_module* current_module(State& now);
cubinet_symbol* find_symbol(const void* host);
cudaError_t find_kernel(cubinet_symbol* symbol, CUfunction* function);
cudaError_t find_variable(const void* host, CUdeviceptr* address, size_t* size);

// streams.cpp
CUstream named(cudaStream_t stream);
cudaError_t begin_work(cudaStream_t* stream);
cudaError_t finish_streams(State& now);

// exits.cpp
void release_locks(State& now);

inline CUdeviceptr on_device(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

}  // namespace cubinet

using namespace cubinet;
