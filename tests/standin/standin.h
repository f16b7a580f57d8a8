/* What the parts of the stand-in share.
 *
 * One mutex guards all state. Only cuCtxGetId, cuCtxGetCurrent, image parsing and the interpreter run
 * outside it.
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
#define MAX(a, b) ((a) > (b) ? (a) : (b))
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
enum { REGISTER_FILE = 65536, MAX_PITCH = INT32_MAX, GREATEST_PRIORITY = -5 };
#define TOTAL_MEMORY ((size_t)16 << 30)

/* device.c */

extern pthread_mutex_t mutex;
extern _Atomic bool initialized;
extern int driver_version, gpu_count;
enum { LAST_ATTRIBUTE_OF_CUDA_12_4 = 134 };
extern int gpus[MAX_GPUS]; /* compute capabilities: 86 is 8.6 */

static inline void unlock(int *unused) { pthread_mutex_unlock(&mutex); }

/* What one multiprocessor holds. Each block takes `reserved` bytes of the shared memory, besides its own. */
typedef struct { int threads, blocks, shared, reserved; } Capacity;

Capacity capacity(int capability);
int shared_limit(int capability);

/* entry_point.c */

void hide_functions_after(int driver);

/* context.c */

struct CUctx_st {
    _Atomic unsigned long long id; /* 0 once destroyed */
    CUdevice device;
    int users; /* retains of a primary context */
    bool primary;
    CUfunc_cache cache_config;
    unsigned flags;
    _Atomic CUresult fault; /* of a kernel; it fails all later work */
    unsigned peers; /* a bit for each GPU whose memory it may use */
};

CUresult check_context(CUcontext context);
CUresult current_context(CUcontext *context);
void reset_contexts(void);

/* memory.c */

CUdeviceptr allocate(CUcontext context, CUmodule module, size_t size);
void free_memory(CUcontext context, CUmodule module); /* with no module, all of the context's */
bool is_allocated(CUdeviceptr pointer, size_t size);
bool is_managed(CUdeviceptr pointer, size_t size);
void lend_memory(FILE *list, CUcontext context);
void return_memory(void);

/* image.c, cubin.c and ptx.c */

typedef struct { unsigned offset, size; } Param;

typedef struct Kernel {
    struct Kernel *next;
    char *symbol;
    Param *params;
    unsigned param_count, param_bytes, shared, local, registers;
    unsigned thread_bound, cluster[3]; /* 0 unless the source declares them */
    CUfunction function;               /* once resolved */
} Kernel;

typedef struct Global {
    struct Global *next;
    char *symbol;
    size_t size;
    const char *initializer; /* within the image's text, or null */
    size_t width;            /* of each value there */
    bool code;               /* a device function, which is listed so that it has an address */
    CUdeviceptr address;     /* once placed */
} Global;

typedef struct {
    bool ptx;
    int capability;
    char suffix; /* 'a', 'f' or 0 */
} Target;

typedef struct {
    Target target;
    int least_driver;
    size_t constant_bytes;
    char *text; /* of PTX */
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
Global *add_global(Image *image, const char *symbol, size_t length, size_t size);
void set_param(Kernel *kernel, unsigned index, Param param);
size_t cubin_size(const void *data);
bool is_mapped(const void *data, size_t size);
CUresult parse_cubin(Bytes cubin, Image *image);
int ptx_driver(int major, int minor);
CUresult parse_ptx(const char *text, int capability, Image *image);
void initialize_global(const Image *image, const Global *global);

/* module.c */

struct CUmod_st {
    CUcontext context; /* null once unloaded */
    size_t id;
    Image image;
    bool placed; /* its globals have memory */
};

struct CUfunc_st {
    CUmodule module;
    Kernel *kernel;
    int dynamic_shared;
    int carveout, cluster_policy;
    unsigned cluster[3]; /* required by the source, or by cuFuncSetAttribute */
    bool large_clusters;
};

CUresult check_function(CUfunction function, CUcontext context);
CUresult place_globals(CUmodule module);
void unload_modules(CUcontext context);
void reset_loads(void);

/* function.c */

unsigned max_threads(const Kernel *kernel);
int resident_blocks(CUfunction function, uint64_t threads, size_t dynamic_shared);

/* journal.c */

typedef struct {
    FILE *file;
    char *text, *taken;
    size_t size;
} Journal;

extern Journal launch_journal;

FILE *journal_file(Journal *journal); /* null while recording is off */
void note(const char *kind, CUstream stream, const char *format, ...) __attribute__((format(printf, 3, 4)));
void reset_journals(void);

/* launch.c */

typedef struct {
    CUfunction function;
    unsigned grid[3], block[3], shared;
    bool cooperative, clustered, pdl;
    unsigned cluster[3];
} Launch;

static inline uint64_t volume(const unsigned size[3]) { return (uint64_t)size[0] * size[1] * size[2]; }
CUresult read_config(const CUlaunchConfig *config, CUfunction function, Launch *launch);
CUresult choose_cluster(const Launch *launch, const unsigned **cluster);
CUresult perform_launch(const Launch *launch, const uint8_t *arguments, CUstream stream, CUcontext context);
void reset_launches(void);

/* transfer.c */

typedef struct {
    uintptr_t start;
    size_t pitch;
    bool device;
} Rows;

/* A copy of `height` rows of `width` bytes. With a `unit`, it is a fill with that many bytes of `value`. */
typedef struct {
    Rows to, from;
    size_t width, height, unit;
    unsigned value;
} Transfer;

CUresult perform_transfer(const Transfer *transfer, CUstream stream);

/* stream.c */

/* What can be queued on a stream, or kept in a graph. */
typedef struct {
    enum { WORK_NOTHING, WORK_LAUNCH, WORK_TRANSFER } kind;
    Launch launch;
    uint8_t *arguments;
    size_t argument_bytes;
    Transfer transfer;
} Work;

static inline bool is_legacy(CUstream stream) { return !stream || stream == CU_STREAM_LEGACY; }
bool is_blocking(CUstream stream);
CUresult enqueue(const Work *work, CUstream stream, CUcontext context);
void destroy_streams(CUcontext context);

/* event.c */

void destroy_events(CUcontext context);

/* capture.c */

enum { MAX_BRANCHES = 32 };

/* A point in a capture: how many nodes of each of its streams come before it. */
typedef struct {
    uint64_t capture; /* 0 outside any */
    unsigned nodes[MAX_BRANCHES];
} Mark;

bool is_capturing(CUstream stream);
CUresult check_stream(CUstream stream, CUcontext context);
CUresult check_unsafe_call(void);
CUresult refuse_if_capturing(CUstream stream);
CUresult refuse_if_any_capture(CUcontext context);
CUresult refuse_if_captured(const Mark *mark);
CUresult capture_work(const Work *work, CUstream stream);
CUresult capture_wait(CUstream stream, const Mark *mark);
Mark capture_mark(CUstream stream);
void abandon_captures(CUcontext context, CUstream origin); /* with no origin, all of the context's */

/* graph.c */

CUgraph new_graph(void);
void add_node(CUgraph graph, const Work *work);
void destroy_graph(CUgraph graph);

#pragma GCC visibility pop
