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
    reset_journals();
    memcpy(gpus, parsed, sizeof gpus);
    gpu_count = count;
    driver_version = driver;
    hide_functions_after(driver);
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

Capacity capacity(int capability) {
    switch (capability) {
    case 0 ... 69: return (Capacity){2048, 32, DEFAULT_SHARED, 0};
    case 70: case 72: return (Capacity){2048, 32, 96 << 10, 0};
    case 75: return (Capacity){1024, 16, 64 << 10, 0};
    case 80: return (Capacity){2048, 32, 164 << 10, 1024};
    case 86: return (Capacity){1536, 16, 100 << 10, 1024};
    case 87: return (Capacity){1536, 16, 164 << 10, 1024};
    case 90 ... 119: return (Capacity){2048, 32, 228 << 10, 1024};
    default: return (Capacity){1536, 24, 100 << 10, 1024};
    }
}

/* The most shared memory that a block can opt in to. */
int shared_limit(int capability) { return capacity(capability).shared - capacity(capability).reserved; }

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
    *bytes = TOTAL_MEMORY;
    return CUDA_SUCCESS;
}

#undef cuDeviceGetUuid
CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device) {
    ENTER_DEVICE(device, uuid);
    *uuid = (CUuuid){"stand-in GPU"};
    uuid->bytes[15] = device;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device) { return cuDeviceGetUuid_v2(uuid, device); }

CUresult cuDeviceComputeCapability(int *major, int *minor, CUdevice device) {
    TRY(cuDeviceGetAttribute(major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device));
    return cuDeviceGetAttribute(minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    ENTER_DEVICE(device, value);
    REQUIRE(driver_version > 12040 || (int)attribute <= LAST_ATTRIBUTE_OF_CUDA_12_4, INVALID_VALUE);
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
        ANSWER(MAX_REGISTERS_PER_BLOCK, REGISTER_FILE);
        ANSWER(MULTIPROCESSOR_COUNT, MULTIPROCESSORS);
        ANSWER(WARP_SIZE, 32);
        ANSWER(COMPUTE_MODE, CU_COMPUTEMODE_DEFAULT);
        ANSWER(UNIFIED_ADDRESSING, 1);
        ANSWER(COOPERATIVE_LAUNCH, 1);
        ANSWER(CLUSTER_LAUNCH, capability >= 90);
        ANSWER(TENSOR_MAP_ACCESS_SUPPORTED, capability >= 90);
        ANSWER(MAX_THREADS_PER_MULTIPROCESSOR, capacity(capability).threads);
        ANSWER(MAX_BLOCKS_PER_MULTIPROCESSOR, capacity(capability).blocks);
        ANSWER(MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, capacity(capability).shared);
        ANSWER(RESERVED_SHARED_MEMORY_PER_BLOCK, capacity(capability).reserved);
        ANSWER(MAX_REGISTERS_PER_MULTIPROCESSOR, REGISTER_FILE);
        ANSWER(TOTAL_CONSTANT_MEMORY, 64 << 10);
        ANSWER(MAX_PITCH, MAX_PITCH);
        ANSWER(TEXTURE_ALIGNMENT, 512);
        ANSWER(TEXTURE_PITCH_ALIGNMENT, 32);
        ANSWER(MAXIMUM_TEXTURE2D_WIDTH, 131072);
        ANSWER(MAXIMUM_TEXTURE2D_HEIGHT, 65536);
        ANSWER(SURFACE_ALIGNMENT, 512);
        ANSWER(CLOCK_RATE, 1500000);
        ANSWER(MEMORY_CLOCK_RATE, 1500000);
        ANSWER(GLOBAL_MEMORY_BUS_WIDTH, 4096);
        ANSWER(L2_CACHE_SIZE, 32 << 20);
        ANSWER(SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO, 2);
        ANSWER(PCI_BUS_ID, device + 1);
        ANSWER(ASYNC_ENGINE_COUNT, 2);
        ANSWER(GPU_OVERLAP, 1);
        ANSWER(CONCURRENT_KERNELS, 1);
        ANSWER(CAN_MAP_HOST_MEMORY, 1);
        ANSWER(MANAGED_MEMORY, 1);
        ANSWER(CONCURRENT_MANAGED_ACCESS, 1);
        ANSWER(MEMORY_POOLS_SUPPORTED, 1);
        ANSWER(STREAM_PRIORITIES_SUPPORTED, 1);
        ANSWER(GLOBAL_L1_CACHE_SUPPORTED, 1);
        ANSWER(LOCAL_L1_CACHE_SUPPORTED, 1);
        ANSWER(COMPUTE_PREEMPTION_SUPPORTED, 1);
    default:
        REQUIRE(attribute > 0 && attribute < CU_DEVICE_ATTRIBUTE_MAX, INVALID_VALUE);
        *value = 0;
        return CUDA_SUCCESS;
    }
}
