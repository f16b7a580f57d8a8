/* Initialisation, configuration, devices and error names. */
#include "standin.h"

pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
_Atomic bool initialized;
int driver_version, gpu_count, gpus[MAX_GPUS];
static bool forked_after_init;

/* `capabilities` reads like "9.0,8.6". */
EXPORT CUresult standin_configure(const char *capabilities, int driver) {
    int parsed[MAX_GPUS] = {0}, count = 0;
    for (const char *at = capabilities; *at; at += *at == ',') {
        int major, minor, length;
        REQUIRE(count < MAX_GPUS && sscanf(at, "%2d.%1d%n", &major, &minor, &length) == 2, INVALID_VALUE);
        parsed[count++] = major * 10 + minor;
        at += length;
    }
    LOCK;
    reset_contexts();
    reset_loads();
    reset_launches();
    memcpy(gpus, parsed, sizeof gpus);
    gpu_count = count;
    driver_version = driver;
    return CUDA_SUCCESS;
}

static void before_fork(void) { pthread_mutex_lock(&mutex); }
static void in_parent(void) { pthread_mutex_unlock(&mutex); }

static void in_child(void) {
    forked_after_init |= initialized;
    initialized = false;
    pthread_mutex_unlock(&mutex);
}

__attribute__((constructor)) static void start(void) {
    if (standin_configure(getenv("STANDIN_GPUS") ?: "9.0", atoi(getenv("STANDIN_DRIVER") ?: "13000"))) {
        fputs("STANDIN_GPUS must read like 9.0,8.6\n", stderr);
        exit(2);
    }
    pthread_atfork(before_fork, in_parent, in_child);
}

CUresult cuInit(unsigned flags) {
    LOCK;
    REQUIRE(!forked_after_init, NOT_INITIALIZED);
    REQUIRE(!flags, INVALID_VALUE);
    REQUIRE(gpu_count, NO_DEVICE);
    initialized = true;
    return CUDA_SUCCESS;
}

/* Like the real ones, this and the two error functions work before cuInit. */
CUresult cuDriverGetVersion(int *version) {
    REQUIRE(version, INVALID_VALUE);
    LOCK;
    *version = driver_version;
    return CUDA_SUCCESS;
}

static const struct { CUresult code; const char *name, *text; } errors[] = {
#include "errors.inc"
};

static CUresult describe(CUresult code, const char **result, bool name) {
    REQUIRE(result, INVALID_VALUE);
    *result = NULL;
    for (size_t i = 0; i < COUNT(errors); i++)
        if (errors[i].code == code) *result = name ? errors[i].name : errors[i].text;
    return *result ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorName(CUresult code, const char **name) { return describe(code, name, true); }
CUresult cuGetErrorString(CUresult code, const char **text) { return describe(code, text, false); }

/* What every generated symbol returns. */
CUresult standin_unsupported(void) { return initialized ? CUDA_ERROR_NOT_SUPPORTED : CUDA_ERROR_NOT_INITIALIZED; }

/* The most shared memory that a block can opt in to. */
int shared_limit(int capability) {
    switch (capability) {
    case 70: case 72: return 96 << 10;
    case 75: return 64 << 10;
    case 80: case 87: return 163 << 10;
    case 90 ... 119: return 227 << 10;
    default: return capability < 70 ? DEFAULT_SHARED : 99 << 10;
    }
}

#define ENTER_DEVICE(device, result) \
    ENTER; REQUIRE(result, INVALID_VALUE); REQUIRE(device >= 0 && device < gpu_count, INVALID_DEVICE)

CUresult cuDeviceGetCount(int *count) {
    ENTER;
    REQUIRE(count, INVALID_VALUE);
    *count = gpu_count;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    ENTER_DEVICE(ordinal, device);
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
    ENTER_DEVICE(device, name && size > 0);
    snprintf(name, size, "Stand-in GPU %d.%d", gpus[device] / 10, gpus[device] % 10);
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device) {
    ENTER_DEVICE(device, bytes);
    *bytes = (size_t)16 << 30;
    return CUDA_SUCCESS;
}

CUresult cuDeviceComputeCapability(int *major, int *minor, CUdevice device) {
    TRY(cuDeviceGetAttribute(major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device));
    return cuDeviceGetAttribute(minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    ENTER_DEVICE(device, value);
    int capability = gpus[device];
#define ANSWER(name, answer) case CU_DEVICE_ATTRIBUTE_##name: *value = (answer); return CUDA_SUCCESS
    switch (attribute) {
        ANSWER(COMPUTE_CAPABILITY_MAJOR, capability / 10);
        ANSWER(COMPUTE_CAPABILITY_MINOR, capability % 10);
        ANSWER(MAX_SHARED_MEMORY_PER_BLOCK, DEFAULT_SHARED);
        ANSWER(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, shared_limit(capability));
        ANSWER(MAX_THREADS_PER_BLOCK, MAX_THREADS);
        ANSWER(MAX_BLOCK_DIM_X, MAX_THREADS);
        ANSWER(MAX_BLOCK_DIM_Y, MAX_THREADS);
        ANSWER(MAX_BLOCK_DIM_Z, 64);
        ANSWER(MAX_GRID_DIM_X, INT32_MAX);
        ANSWER(MAX_GRID_DIM_Y, UINT16_MAX);
        ANSWER(MAX_GRID_DIM_Z, UINT16_MAX);
        ANSWER(MAX_REGISTERS_PER_BLOCK, 65536);
        ANSWER(MULTIPROCESSOR_COUNT, MULTIPROCESSORS);
        ANSWER(WARP_SIZE, 32);
        ANSWER(COMPUTE_MODE, CU_COMPUTEMODE_DEFAULT);
        ANSWER(UNIFIED_ADDRESSING, 1);
        ANSWER(COOPERATIVE_LAUNCH, 1);
        ANSWER(CLUSTER_LAUNCH, capability >= 90);
    default: return CUDA_ERROR_NOT_SUPPORTED;
    }
}
