// What the caller of an entry point sees: int cubinet_launcher_N(cubinet_call*), which returns a cubinet_ending.
// Bundles hold compiled objects, so none of this can change. drivers/host.py has the same in ctypes.
#pragma once

#include <stddef.h>
#include <stdint.h>

// One context's module. The caller owns the memory, which goes on after this with room for the object's own use.
typedef struct cubinet_module {
    void* handle;  // a CUmodule
    uint64_t context;
    struct cubinet_module* next;
} cubinet_module;

// One user of an object. Several can share an object, each with modules of its own.
typedef struct cubinet_host {
    void* (*find)(void* driver, const char* name);  // dlsym
    void* driver;
    // Gives `size` zeroed bytes with `handle` set for the current context, whose id is `context`; or null.
    cubinet_module* (*load)(uint64_t context, size_t size);
    cubinet_module* modules;  // starts as null
} cubinet_host;

typedef struct cubinet_call {
    cubinet_host* host;
    void* stream;
    void** arguments;
    unsigned char result[16];
    int size;          // of the result
    int status;        // a cudaError_t, or what exit() was given
    const char* text;  // lasts until this thread's next call
} cubinet_call;

enum cubinet_ending {
    CUBINET_RETURNED,
    CUBINET_LAUNCH_FAILED,  // and the launcher never looked. `text` is the kernel
    CUBINET_THREW,
    CUBINET_EXITED,
    CUBINET_NO_MODULE,      // `load` gave null
    CUBINET_NO_CONTEXT,     // nothing ran
    CUBINET_DRIVER_FAILED,  // in putting the context back or the streams in order
    CUBINET_ABORTED,        // by abort() or assert
};
