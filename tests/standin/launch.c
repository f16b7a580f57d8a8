/* Launches are checked and recorded, one line of JSON each. Nothing runs. */
#include "standin.h"

typedef struct {
    CUfunction function;
    unsigned grid[3], block[3], shared;
    CUstream stream;
    void **params, **extra;
    bool cooperative, clustered;
    unsigned cluster[3];
} Launch;

static bool recording;
static FILE *journal;
static char *journal_text;
static size_t journal_size;

static char *take_journal(void) {
    if (!journal) return NULL;
    fclose(journal);
    journal = NULL;
    return journal_text;
}

void reset_launches(void) {
    free(take_journal());
    recording = true;
}

EXPORT void standin_record(int on) {
    LOCK;
    recording = on;
}

/* The lines since the last call, or null. They last until the next call. */
EXPORT const char *standin_take_launches(void) {
    static char *taken;
    LOCK;
    free(taken);
    return taken = take_journal();
}

static void record(const Launch *launch, CUcontext context, const uint8_t *buffer) {
    CUmodule module = launch->function->module;
    const Kernel *kernel = launch->function->kernel;
    const unsigned *grid = launch->grid, *block = launch->block, *cluster = launch->cluster;
    Target target = module->image.target;
    journal = journal ?: open_memstream(&journal_text, &journal_size);

    fprintf(journal, "{\"symbol\":\"%s\",\"grid\":[%u,%u,%u],\"block\":[%u,%u,%u],\"shared\":%u,\"stream\":%zu,",
            kernel->symbol, grid[0], grid[1], grid[2], block[0], block[1], block[2], launch->shared,
            (size_t)launch->stream);
    fprintf(journal, "\"cooperative\":%s,\"context\":%llu,\"device\":%d,\"module\":%zu,\"arch\":\"%s_%d%.1s\",",
            launch->cooperative ? "true" : "false", context->id, context->device, module->id,
            target.ptx ? "compute" : "sm", target.capability, &target.suffix);
    if (launch->clustered) fprintf(journal, "\"cluster\":[%u,%u,%u],", cluster[0], cluster[1], cluster[2]);
    fputs("\"args\":[", journal);
    for (unsigned i = 0; i < kernel->param_count; i++) {
        const uint8_t *value = buffer ? buffer + kernel->params[i].offset : launch->params[i];
        fputs(i ? ",\"" : "\"", journal);
        for (unsigned j = 0; j < kernel->params[i].size; j++) fprintf(journal, "%02x", value[j]);
        fputc('"', journal);
    }
    fputs("]}\n", journal);
}

static uint64_t volume(const unsigned size[3]) { return (uint64_t)size[0] * size[1] * size[2]; }

static CUresult check_shape(const Launch *launch) {
    static const unsigned max_grid[] = {INT32_MAX, UINT16_MAX, UINT16_MAX}, max_block[] = {MAX_THREADS, MAX_THREADS, 64};
    for (int axis = 0; axis < 3; axis++) {
        REQUIRE(launch->grid[axis] && launch->grid[axis] <= max_grid[axis], INVALID_VALUE);
        REQUIRE(launch->block[axis] && launch->block[axis] <= max_block[axis], INVALID_VALUE);
    }
    const Kernel *kernel = launch->function->kernel;
    uint64_t threads = volume(launch->block);
    REQUIRE(threads <= MIN(kernel->thread_bound ?: MAX_THREADS, MAX_THREADS), INVALID_VALUE);
    REQUIRE(threads <= max_threads(kernel), LAUNCH_OUT_OF_RESOURCES);
    REQUIRE(launch->shared <= (unsigned)launch->function->dynamic_shared, INVALID_VALUE);
    if (launch->cooperative) /* all blocks must be resident at once */
        REQUIRE(volume(launch->grid) <= MULTIPROCESSORS * MIN(32, 2048 / threads), COOPERATIVE_LAUNCH_TOO_LARGE);
    return CUDA_SUCCESS;
}

static CUresult check_cluster(const Launch *launch, int capability) {
    const unsigned *declared = launch->function->kernel->cluster;
    if (!launch->clustered && !declared[0]) return CUDA_SUCCESS;
    REQUIRE(capability >= 90, NOT_SUPPORTED);
    const unsigned *cluster = launch->clustered ? launch->cluster : declared;
    for (int axis = 0; axis < 3; axis++) {
        REQUIRE(cluster[axis] && launch->grid[axis] % cluster[axis] == 0, INVALID_CLUSTER_SIZE);
        REQUIRE(!declared[0] || cluster[axis] == declared[axis], INVALID_CLUSTER_SIZE);
    }
    REQUIRE(volume(cluster) <= (launch->function->large_clusters ? 16 : 8), INVALID_CLUSTER_SIZE);
    return CUDA_SUCCESS;
}

/* Sets `buffer` if the arguments come packed. They must end exactly where the last parameter does. */
static CUresult check_arguments(const Launch *launch, const uint8_t **buffer) {
    const Kernel *kernel = launch->function->kernel;
    REQUIRE(!launch->params || !launch->extra, INVALID_VALUE);
    if (!launch->extra) {
        for (unsigned i = 0; i < kernel->param_count; i++) REQUIRE(launch->params && launch->params[i], INVALID_VALUE);
        return CUDA_SUCCESS;
    }
    const size_t *size = NULL;
    for (void **item = launch->extra; *item != CU_LAUNCH_PARAM_END; item += 2) {
        if (*item == CU_LAUNCH_PARAM_BUFFER_POINTER) *buffer = item[1];
        else if (*item == CU_LAUNCH_PARAM_BUFFER_SIZE) size = item[1];
        else return CUDA_ERROR_INVALID_VALUE;
    }
    REQUIRE((size ? *size : 0) == kernel->param_bytes && (*buffer || !kernel->param_count), INVALID_VALUE);
    return CUDA_SUCCESS;
}

static CUresult submit(const Launch *launch) {
    ENTER_CONTEXT(context);
    const uint8_t *buffer = NULL;
    TRY(check_function(launch->function, context));
    TRY(check_shape(launch));
    TRY(check_cluster(launch, gpus[context->device]));
    TRY(check_arguments(launch, &buffer));
    if (recording) record(launch, context, buffer);
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                        unsigned bz, unsigned shared, CUstream stream, void **params, void **extra) {
    return submit(&(Launch){function, {gx, gy, gz}, {bx, by, bz}, shared, stream, params, extra});
}

CUresult cuLaunchCooperativeKernel(CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                                   unsigned by, unsigned bz, unsigned shared, CUstream stream, void **params) {
    return submit(&(Launch){function, {gx, gy, gz}, {bx, by, bz}, shared, stream, params, .cooperative = true});
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **params, void **extra) {
    REQUIRE(initialized, NOT_INITIALIZED);
    REQUIRE(config && (config->attrs || !config->numAttrs), INVALID_VALUE);
    Launch launch = {function,
                     {config->gridDimX, config->gridDimY, config->gridDimZ},
                     {config->blockDimX, config->blockDimY, config->blockDimZ},
                     config->sharedMemBytes, config->hStream, params, extra};
    for (unsigned i = 0; i < config->numAttrs; i++) {
        const CUlaunchAttribute *attribute = &config->attrs[i];
        switch (attribute->id) {
        case CU_LAUNCH_ATTRIBUTE_IGNORE: break;
        case CU_LAUNCH_ATTRIBUTE_COOPERATIVE: launch.cooperative = attribute->value.cooperative; break;
        case CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION:
            launch.clustered = true;
            memcpy(launch.cluster, &attribute->value.clusterDim, sizeof launch.cluster);
            break;
        default: return CUDA_ERROR_NOT_SUPPORTED;
        }
    }
    return submit(&launch);
}
