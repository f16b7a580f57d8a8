// What the caller of an entry point sees: int cubinet_launcher_N(cubinet_call*), which returns a cubinet_ending.
// Bundles hold compiled objects, so members can only be added at the end. drivers/host.py has the same in ctypes.
#pragma once

#include <stddef.h>
#include <stdint.h>

// What an object is given. It has one for the life of the process.
typedef struct cubinet_host {
    void* (*find)(void* driver, const char* name);  // dlsym
    void* driver;                                   // null until the driver has been loaded

    // Only objects from bundles of format 2 use these two. They lack the symbol cubinet_asks_for_context.
    void* (*load)(uint64_t context, size_t size);
    void* modules;

    // False once the process has begun to end. The functions below can then be used only within a call.
    int (*can_answer)(void);
    // Each returns 0, or a number that stands for its failure.
    int (*get_driver)(void** driver);
    int (*get_context)(void** context);                                    // for a thread that has none
    int (*get_module)(uint64_t context, const char* unit, void** module);  // `context` is the current one's id

    // If set, a call has no context or stream of its own, as under NVIDIA's runtime. Each CUDA call uses whatever
    // context is current, one that it makes current stays so, and streams go to the driver as they are.
    int is_plain;
} cubinet_host;

typedef struct cubinet_call {
    cubinet_host* host;
    void* stream;
    void** arguments;
    unsigned char result[16];
    int size;          // of the result
    int status;        // a cudaError_t, what exit() was given, or the number of the host's failure
    const char* text;  // lasts until this thread's next call
    uint64_t context;  // the current one's id plus one, if the caller has just asked for it, or else 0
} cubinet_call;

enum cubinet_ending {
    CUBINET_RETURNED,
    CUBINET_LAUNCH_FAILED,  // and the launcher never looked. `text` is the kernel
    CUBINET_THREW,
    CUBINET_EXITED,
    CUBINET_HOST_FAILED,    // it could not give the driver, a context or a module
    CUBINET_NO_CONTEXT,     // nothing ran. Only in format 2
    CUBINET_DRIVER_FAILED,  // in putting the context back or the streams in order
    CUBINET_ABORTED,        // by abort(), assert or std::terminate
};
