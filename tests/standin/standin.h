/* What the parts of the stand-in share.
 *
 * One mutex guards all state. Only cuCtxGetId, cuCtxGetCurrent and image parsing run outside it.
 * Handles point into pools that are never freed, so a stale or made-up handle is an error, not a crash.
 */
#pragma once
#include <cuda.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#pragma GCC visibility push(hidden)

#define EXPORT __attribute__((visibility("default")))
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define ROUND_UP(n, step) (((n) + (step) - 1) / (step) * (step))
#define REQUIRE(condition, error) do { if (!(condition)) return CUDA_ERROR_##error; } while (0)
#define TRY(call) do { CUresult status_ = (call); if (status_) return status_; } while (0)
#define IN_POOL(handle, pool, used) \
    ((uintptr_t)(handle) - (uintptr_t)(pool) < (used) * sizeof *(pool) && \
     ((uintptr_t)(handle) - (uintptr_t)(pool)) % sizeof *(pool) == 0)

/* LOCK holds the mutex until the enclosing block ends. */
#define LOCK __attribute__((cleanup(unlock), unused)) int lock_ = pthread_mutex_lock(&mutex)
#define ENTER REQUIRE(initialized, NOT_INITIALIZED); LOCK
#define ENTER_CONTEXT(name) ENTER; CUcontext name; TRY(current_context(&name))

enum { MAX_GPUS = 16, MULTIPROCESSORS = 128, MAX_THREADS = 1024, DEFAULT_SHARED = 48 << 10 };

/* device.c */

extern pthread_mutex_t mutex;
extern _Atomic bool initialized;
extern int driver_version, gpu_count;
extern int gpus[MAX_GPUS]; /* compute capabilities: 86 is 8.6 */

static inline void unlock(int *unused) { pthread_mutex_unlock(&mutex); }
int shared_limit(int capability);

/* context.c */

struct CUctx_st {
    _Atomic unsigned long long id; /* 0 once destroyed */
    CUdevice device;
    int users; /* retains of a primary context */
    bool primary;
};

CUresult current_context(CUcontext *context);
void reset_contexts(void);

/* memory.c */

CUdeviceptr allocate(CUcontext context, CUmodule module, size_t size);
void free_memory(CUcontext context, CUmodule module); /* with no module, all of the context's */

/* image.c, cubin.c and ptx.c */

typedef struct { unsigned offset, size; } Param;

typedef struct Kernel {
    struct Kernel *next;
    char *symbol;
    Param *params;
    unsigned param_count, param_bytes, shared, registers;
    unsigned thread_bound, cluster[3]; /* 0 unless the source declares them */
    CUfunction function;               /* once resolved */
} Kernel;

typedef struct Global {
    struct Global *next;
    char *symbol;
    size_t size;
    CUdeviceptr address; /* once resolved */
} Global;

typedef struct {
    bool ptx;
    int capability;
    char suffix; /* 'a', 'f' or 0 */
} Target;

typedef struct {
    Target target;
    int least_driver;
    Kernel *kernels;
    Global *globals;
} Image;

typedef struct { const uint8_t *data; size_t size; } Bytes;

/* A little-endian field, or 0 if it lies outside. */
static inline uint64_t field(Bytes bytes, uint64_t offset, size_t width) {
    uint64_t value = 0;
    if (offset <= bytes.size && width <= bytes.size - offset) memcpy(&value, bytes.data + offset, width);
    return value;
}

/* A range of bytes, or one with null data if it lies outside. */
static inline Bytes slice(Bytes bytes, uint64_t offset, uint64_t size) {
    if (offset > bytes.size || size > bytes.size - offset) return (Bytes){0};
    return (Bytes){bytes.data + offset, size};
}

CUresult read_image(const void *data, int capability, int driver, Image *image);
void free_image(Image *image);
Kernel *add_kernel(Image *image, const char *symbol, size_t length);
void add_global(Image *image, const char *symbol, size_t length, size_t size);
void set_param(Kernel *kernel, unsigned index, Param param);
size_t cubin_size(const void *data);
bool is_mapped(const void *data, size_t size);
CUresult parse_cubin(Bytes cubin, Image *image);
CUresult parse_ptx(const char *text, int capability, Image *image);

/* module.c */

struct CUmod_st {
    CUcontext context; /* null once unloaded */
    size_t id;
    Image image;
};

struct CUfunc_st {
    CUmodule module;
    Kernel *kernel;
    int dynamic_shared;
    bool large_clusters;
};

CUresult check_function(CUfunction function, CUcontext context);
unsigned max_threads(const Kernel *kernel);
void unload_modules(CUcontext context);
void reset_loads(void);

/* launch.c */

void reset_launches(void);

#pragma GCC visibility pop
