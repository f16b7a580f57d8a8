/* Launches are checked and recorded. They run only while an interpreter is set. */
#include "standin.h"

/* Takes a launch as JSON, with the memory that it may touch, and its module's PTX or null. */
typedef CUresult (*Interpreter)(const char *request, const char *ptx);

static Interpreter interpreter;
static bool faults_stick;

void reset_launches(void) { interpreter = NULL; }

EXPORT void standin_interpret(Interpreter chosen, bool sticky) {
    LOCK;
    interpreter = chosen;
    faults_stick = sticky;
}

static void describe(FILE *out, const Launch *launch, const uint8_t *arguments, CUstream stream) {
    CUmodule module = launch->function->module;
    const Kernel *kernel = launch->function->kernel;
    const unsigned *grid = launch->grid, *block = launch->block, *cluster = launch->cluster;
    Target target = module->image.target;

    fprintf(out, "{\"symbol\":\"%s\",\"grid\":[%u,%u,%u],\"block\":[%u,%u,%u],\"shared\":%u,\"stream\":%zu,",
            kernel->symbol, grid[0], grid[1], grid[2], block[0], block[1], block[2], launch->shared, (size_t)stream);
    fprintf(out, "\"cooperative\":%s,\"context\":%llu,\"device\":%d,\"module\":%zu,\"arch\":\"%s_%d%.1s\",",
            launch->cooperative ? "true" : "false", module->context->id, module->context->device, module->id,
            target.ptx ? "compute" : "sm", target.capability, &target.suffix);
    if (launch->clustered) fprintf(out, "\"cluster\":[%u,%u,%u],", cluster[0], cluster[1], cluster[2]);
    if (launch->pdl) fputs("\"pdl\":true,", out);
    fputs("\"args\":[", out);
    for (unsigned i = 0; i < kernel->param_count; i++) {
        const uint8_t *value = arguments + kernel->params[i].offset;
        fputs(i ? ",\"" : "\"", out);
        for (unsigned j = 0; j < kernel->params[i].size; j++) fprintf(out, "%02x", value[j]);
        fputc('"', out);
    }
    fputs("]}\n", out);
}

/* The mutex is let go meanwhile: the interpreter needs the GIL, whose holder may be waiting for the mutex. */
static CUresult interpret(const Launch *launch, const uint8_t *arguments, CUstream stream) {
    CUmodule module = launch->function->module;
    TRY(place_globals(module));
    char *request, *ptx = module->image.text ? strdup(module->image.text) : NULL;
    size_t size;
    FILE *out = open_memstream(&request, &size);
    fputs("{\"launch\":", out);
    describe(out, launch, arguments, stream);
    fputs(",\"symbols\":{", out);
    for (const Global *global = module->image.globals; global; global = global->next)
        fprintf(out, "\"%s\":%llu%s", global->symbol, global->address, global->next ? "," : "");
    fputs("},\"allocations\":[", out);
    lend_memory(out, module->context);
    fputs("]}", out);
    fclose(out);

    Interpreter run = interpreter;
    pthread_mutex_unlock(&mutex);
    CUresult status = run(request, ptx);
    pthread_mutex_lock(&mutex);
    return_memory();
    free(request);
    free(ptx);
    return status;
}

CUresult perform_launch(const Launch *launch, const uint8_t *arguments, CUstream stream, CUcontext context) {
    TRY(check_function(launch->function, context)); /* a graph can outlive the module */
    FILE *journal = journal_file(&launch_journal);
    if (journal) describe(journal, launch, arguments, stream);
    note("launch", stream, "\"symbol\":\"%s\"", launch->function->kernel->symbol);
    CUresult status = interpreter ? interpret(launch, arguments, stream) : CUDA_SUCCESS;
    if (!faults_stick || status < CUDA_ERROR_ILLEGAL_ADDRESS || status > CUDA_ERROR_LAUNCH_FAILED) return status;
    context->fault = status;
    return CUDA_SUCCESS;
}

static CUresult check_shape(const Launch *launch) {
    static const unsigned max_grid[] = {INT32_MAX, UINT16_MAX, UINT16_MAX};
    static const unsigned max_block[] = {MAX_THREADS, MAX_THREADS, 64};
    for (int axis = 0; axis < 3; axis++) {
        REQUIRE(launch->grid[axis] && launch->grid[axis] <= max_grid[axis], INVALID_VALUE);
        REQUIRE(launch->block[axis] && launch->block[axis] <= max_block[axis], INVALID_VALUE);
    }
    const Kernel *kernel = launch->function->kernel;
    uint64_t threads = volume(launch->block);
    REQUIRE(threads <= MIN(kernel->thread_bound ?: MAX_THREADS, MAX_THREADS), INVALID_VALUE);
    REQUIRE(threads <= max_threads(kernel), LAUNCH_OUT_OF_RESOURCES);
    REQUIRE(launch->shared <= (unsigned)launch->function->dynamic_shared, INVALID_VALUE);
    if (launch->cooperative) { /* all blocks must be resident at once */
        uint64_t resident = MULTIPROCESSORS * resident_blocks(launch->function, threads, launch->shared);
        REQUIRE(volume(launch->grid) <= resident, COOPERATIVE_LAUNCH_TOO_LARGE);
    }
    return CUDA_SUCCESS;
}

/* Sets `cluster` to the size that the launch or its function asks for, or to null. */
CUresult choose_cluster(const Launch *launch, const unsigned **cluster) {
    CUfunction function = launch->function;
    bool required = function->cluster[0] || function->cluster[1] || function->cluster[2];
    const unsigned *size = *cluster = launch->clustered ? launch->cluster : required ? function->cluster : NULL;
    if (!size) return CUDA_SUCCESS;
    REQUIRE(gpus[function->module->context->device] >= 90, NOT_SUPPORTED);
    for (int axis = 0; axis < 3; axis++) {
        REQUIRE(size[axis] && size[axis] <= 16 && launch->grid[axis] % size[axis] == 0, INVALID_CLUSTER_SIZE);
        REQUIRE(!required || size[axis] == function->cluster[axis], INVALID_CLUSTER_SIZE);
    }
    REQUIRE(volume(size) <= (function->large_clusters ? 16 : 8), INVALID_CLUSTER_SIZE);
    return CUDA_SUCCESS;
}

/* Arguments that come packed must end exactly where the last parameter does. */
static CUresult gather_arguments(const Kernel *kernel, void **params, void **extra, uint8_t *arguments) {
    REQUIRE(!params || !extra, INVALID_VALUE);
    if (!extra) {
        for (unsigned i = 0; i < kernel->param_count; i++) {
            REQUIRE(params && params[i], INVALID_VALUE);
            memcpy(arguments + kernel->params[i].offset, params[i], kernel->params[i].size);
        }
        return CUDA_SUCCESS;
    }
    const void *buffer = NULL;
    const size_t *size = NULL;
    for (void **item = extra; *item != CU_LAUNCH_PARAM_END; item += 2) {
        if (*item == CU_LAUNCH_PARAM_BUFFER_POINTER) buffer = item[1];
        else if (*item == CU_LAUNCH_PARAM_BUFFER_SIZE) size = item[1];
        else return CUDA_ERROR_INVALID_VALUE;
    }
    REQUIRE((size ? *size : 0) == kernel->param_bytes && (buffer || !kernel->param_count), INVALID_VALUE);
    if (buffer) memcpy(arguments, buffer, kernel->param_bytes);
    return CUDA_SUCCESS;
}

static CUresult submit(const Launch *launch, CUstream stream, void **params, void **extra) {
    ENTER_CONTEXT(context);
    const unsigned *cluster;
    TRY(check_function(launch->function, context));
    TRY(check_shape(launch));
    TRY(choose_cluster(launch, &cluster));
    const Kernel *kernel = launch->function->kernel;
    uint8_t arguments[kernel->param_bytes + 1];
    TRY(gather_arguments(kernel, params, extra, arguments));
    return enqueue(&(Work){WORK_LAUNCH, *launch, arguments, kernel->param_bytes}, stream, context);
}

CUresult cuLaunchKernel(CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                        unsigned bz, unsigned shared, CUstream stream, void **params, void **extra) {
    return submit(&(Launch){function, {gx, gy, gz}, {bx, by, bz}, shared}, stream, params, extra);
}

CUresult cuLaunchCooperativeKernel(CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                                   unsigned by, unsigned bz, unsigned shared, CUstream stream, void **params) {
    return submit(&(Launch){function, {gx, gy, gz}, {bx, by, bz}, shared, .cooperative = true}, stream, params, NULL);
}

CUresult read_config(const CUlaunchConfig *config, CUfunction function, Launch *launch) {
    REQUIRE(config && (config->attrs || !config->numAttrs), INVALID_VALUE);
    *launch = (Launch){function,
                       {config->gridDimX, config->gridDimY, config->gridDimZ},
                       {config->blockDimX, config->blockDimY, config->blockDimZ},
                       config->sharedMemBytes};
    for (unsigned i = 0; i < config->numAttrs; i++) {
        const CUlaunchAttributeValue *value = &config->attrs[i].value;
        switch (config->attrs[i].id) {
        case CU_LAUNCH_ATTRIBUTE_COOPERATIVE: launch->cooperative = value->cooperative; break;
        case CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION:
            launch->pdl = value->programmaticStreamSerializationAllowed;
            break;
        case CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION:
            launch->clustered = true;
            memcpy(launch->cluster, &value->clusterDim, sizeof launch->cluster);
            break;
        /* Hints, which change no result. */
        case CU_LAUNCH_ATTRIBUTE_IGNORE:
        case CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW:
        case CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE:
        case CU_LAUNCH_ATTRIBUTE_PRIORITY:
        case CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN_MAP:
        case CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN:
#if CUDA_VERSION >= 12080
        case CU_LAUNCH_ATTRIBUTE_PREFERRED_CLUSTER_DIMENSION:
        case CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT:
#endif
            break;
        default: return CUDA_ERROR_NOT_SUPPORTED;
        }
    }
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **params, void **extra) {
    REQUIRE(initialized, NOT_INITIALIZED);
    Launch launch;
    TRY(read_config(config, function, &launch));
    return submit(&launch, config->hStream, params, extra);
}
