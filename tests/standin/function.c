/* The attributes of functions, and their occupancy. */
#include "standin.h"

#define ENTER_FUNCTION(function) ENTER_CONTEXT(context); TRY(check_function(function, context))

/* Registers are handed out 8 per thread, from four equal parts of the file, none of which can split a warp. */
static unsigned warps_by_registers(const Kernel *kernel) {
    return REGISTER_FILE / 4 / (32 * ROUND_UP(kernel->registers ?: 1, 8)) * 4;
}

unsigned max_threads(const Kernel *kernel) {
    return MIN(MIN(32 * warps_by_registers(kernel), MAX_THREADS), kernel->thread_bound ?: MAX_THREADS);
}

/* How many blocks fit on one multiprocessor. */
int resident_blocks(CUfunction function, uint64_t threads, size_t dynamic_shared) {
    const Kernel *kernel = function->kernel;
    if (threads > max_threads(kernel) || dynamic_shared > (size_t)function->dynamic_shared) return 0;
    Capacity limit = capacity(gpus[function->module->context->device]);
    int warps = MIN(limit.threads / 32, (int)warps_by_registers(kernel));
    int blocks = MIN(limit.blocks, warps / (int)((threads + 31) / 32));
    int shared = ROUND_UP(kernel->shared + dynamic_shared + limit.reserved, 128);
    return shared ? MIN(blocks, limit.shared / shared) : blocks;
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction function) {
    ENTER_CONTEXT(context);
    REQUIRE(value, INVALID_VALUE);
    TRY(check_function(function, context));
    const Kernel *kernel = function->kernel;
    const Image *image = &function->module->image;
#define ANSWER(name, answer) case CU_FUNC_ATTRIBUTE_##name: *value = (answer); return CUDA_SUCCESS
    switch (attribute) {
        ANSWER(MAX_THREADS_PER_BLOCK, max_threads(kernel));
        ANSWER(SHARED_SIZE_BYTES, kernel->shared);
        ANSWER(CONST_SIZE_BYTES, image->constant_bytes);
        ANSWER(LOCAL_SIZE_BYTES, kernel->local);
        ANSWER(NUM_REGS, kernel->registers);
        ANSWER(PTX_VERSION, image->target.capability);
        ANSWER(BINARY_VERSION, image->target.ptx ? gpus[context->device] : image->target.capability);
        ANSWER(CACHE_MODE_CA, 0);
        ANSWER(MAX_DYNAMIC_SHARED_SIZE_BYTES, function->dynamic_shared);
        ANSWER(PREFERRED_SHARED_MEMORY_CARVEOUT, function->carveout);
        ANSWER(CLUSTER_SIZE_MUST_BE_SET, kernel->cluster[0] != 0);
        ANSWER(REQUIRED_CLUSTER_WIDTH, function->cluster[0]);
        ANSWER(REQUIRED_CLUSTER_HEIGHT, function->cluster[1]);
        ANSWER(REQUIRED_CLUSTER_DEPTH, function->cluster[2]);
        ANSWER(NON_PORTABLE_CLUSTER_SIZE_ALLOWED, function->large_clusters);
        ANSWER(CLUSTER_SCHEDULING_POLICY_PREFERENCE, function->cluster_policy);
    default: return CUDA_ERROR_INVALID_VALUE;
    }
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
    ENTER_FUNCTION(function);
    switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
        REQUIRE(value >= 0 && (long)value + function->kernel->shared <= shared_limit(gpus[context->device]),
                INVALID_VALUE);
        function->dynamic_shared = value;
        break;
    case CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT:
        REQUIRE(value >= CU_SHAREDMEM_CARVEOUT_DEFAULT && value <= 100, INVALID_VALUE);
        function->carveout = value;
        break;
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH ... CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH:
        REQUIRE(!function->kernel->cluster[0], NOT_PERMITTED);
        REQUIRE(value >= 0, INVALID_VALUE);
        function->cluster[attribute - CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH] = value;
        break;
    case CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED: function->large_clusters = value; break;
    case CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE:
        REQUIRE(value >= 0 && value <= CU_CLUSTER_SCHEDULING_POLICY_LOAD_BALANCING, INVALID_VALUE);
        function->cluster_policy = value;
        break;
    default: return CUDA_ERROR_INVALID_VALUE;
    }
    return CUDA_SUCCESS;
}

CUresult cuFuncSetCacheConfig(CUfunction function, CUfunc_cache config) {
    ENTER_FUNCTION(function);
    REQUIRE(config <= CU_FUNC_CACHE_PREFER_EQUAL, INVALID_VALUE);
    return CUDA_SUCCESS;
}

/* PyCUDA calls this before each launch, and then passes the block again. */
CUresult cuFuncSetBlockShape(CUfunction function, int x, int y, int z) {
    ENTER_FUNCTION(function);
    REQUIRE(x > 0 && y > 0 && z > 0, INVALID_VALUE);
    return CUDA_SUCCESS;
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *blocks, CUfunction function, int threads,
                                                              size_t shared, unsigned flags) {
    ENTER_FUNCTION(function);
    REQUIRE(blocks && threads > 0 && flags <= CU_OCCUPANCY_DISABLE_CACHING_OVERRIDE, INVALID_VALUE);
    *blocks = resident_blocks(function, threads, shared);
    return CUDA_SUCCESS;
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, CUfunction function, int threads, size_t shared) {
    return cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, function, threads, shared, 0);
}

CUresult cuOccupancyAvailableDynamicSMemPerBlock(size_t *shared, CUfunction function, int blocks, int threads) {
    ENTER_FUNCTION(function);
    REQUIRE(shared && threads > 0 && blocks > 0 && blocks <= resident_blocks(function, threads, 0), INVALID_VALUE);
    Capacity limit = capacity(gpus[context->device]);
    int share = limit.shared / blocks / 128 * 128 - limit.reserved - function->kernel->shared;
    *shared = MIN(share, function->dynamic_shared);
    return CUDA_SUCCESS;
}

static CUresult read_cluster_query(const CUlaunchConfig *config, CUfunction function, Launch *launch, int *blocks) {
    REQUIRE(gpus[function->module->context->device] >= 90, NOT_SUPPORTED);
    TRY(read_config(config, function, launch));
    REQUIRE(volume(launch->block), INVALID_VALUE);
    *blocks = resident_blocks(function, volume(launch->block), launch->shared);
    return CUDA_SUCCESS;
}

/* A cluster cannot straddle two groups of multiprocessors. */
enum { GROUP = 16 };

CUresult cuOccupancyMaxActiveClusters(int *clusters, CUfunction function, const CUlaunchConfig *config) {
    ENTER_FUNCTION(function);
    Launch launch;
    int blocks;
    const unsigned *cluster;
    REQUIRE(clusters, INVALID_VALUE);
    TRY(read_cluster_query(config, function, &launch, &blocks));
    TRY(choose_cluster(&launch, &cluster));
    REQUIRE(cluster, INVALID_CLUSTER_SIZE);
    *clusters = MULTIPROCESSORS / GROUP * (GROUP * blocks / volume(cluster));
    return CUDA_SUCCESS;
}

CUresult cuOccupancyMaxPotentialClusterSize(int *size, CUfunction function, const CUlaunchConfig *config) {
    ENTER_FUNCTION(function);
    Launch launch;
    int blocks;
    REQUIRE(size, INVALID_VALUE);
    TRY(read_cluster_query(config, function, &launch, &blocks));
    *size = blocks ? (int)volume(function->cluster) ?: function->large_clusters ? 16 : 8 : 0;
    return CUDA_SUCCESS;
}
