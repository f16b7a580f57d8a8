// Every form of launch, and kernels' attributes and occupancy.
#include "runtime.h"

SAME(sizeof(cudaLaunchAttribute), sizeof(CUlaunchAttribute));
SAME(offsetof(cudaLaunchAttribute, val), offsetof(CUlaunchAttribute, value));
SAME(sizeof(cudaAccessPolicyWindow), sizeof(CUaccessPolicyWindow));
SAME(cudaLaunchAttributeAccessPolicyWindow, CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW);
SAME(cudaLaunchAttributeCooperative, CU_LAUNCH_ATTRIBUTE_COOPERATIVE);
SAME(cudaLaunchAttributeClusterDimension, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION);
SAME(cudaLaunchAttributeClusterSchedulingPolicyPreference, CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE);
SAME(cudaLaunchAttributeProgrammaticStreamSerialization, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
SAME(cudaLaunchAttributeProgrammaticEvent, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT);
SAME(cudaLaunchAttributePriority, CU_LAUNCH_ATTRIBUTE_PRIORITY);
SAME(cudaLaunchAttributeMemSyncDomain, CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN);
SAME(cudaFuncAttributeMaxDynamicSharedMemorySize, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
SAME(cudaFuncAttributePreferredSharedMemoryCarveout, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT);
SAME(cudaFuncAttributeRequiredClusterWidth, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH);
SAME(cudaFuncAttributeRequiredClusterDepth, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH);
SAME(cudaFuncAttributeNonPortableClusterSizeAllowed, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED);
SAME(cudaFuncAttributeClusterSchedulingPolicyPreference, CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE);
#if CUDART_VERSION >= 13050
SAME(cudaFuncAttributeSharedMemoryMode + 1, CU_FUNC_ATTRIBUTE_SHARED_MEMORY_MODE);
#endif
SAME(cudaFuncCachePreferShared, CU_FUNC_CACHE_PREFER_SHARED);
SAME(cudaFuncCachePreferEqual, CU_FUNC_CACHE_PREFER_EQUAL);
SAME(cudaOccupancyDisableCachingOverride, CU_OCCUPANCY_DISABLE_CACHING_OVERRIDE);

#define FIND_KERNEL(function, kernel) \
    CUfunction function; \
    TRY(find_kernel(find_symbol(kernel), &function))

namespace {

enum class Form { plain, cooperative, configured };

CUlaunchConfig for_driver(const cudaLaunchConfig_t& config) {
    const dim3 &grid = config.gridDim, &block = config.blockDim;
    unsigned shared = config.dynamicSmemBytes > INT32_MAX ? INT32_MAX : config.dynamicSmemBytes;  // still too much
    auto attributes = reinterpret_cast<CUlaunchAttribute*>(config.attrs);
    return {grid.x, grid.y, grid.z, block.x, block.y, block.z, shared, config.stream, attributes, config.numAttrs};
}

// The numbers part after the cluster's attributes, where the driver has one more that can only be read.
CUfunction_attribute for_driver(cudaFuncAttribute attribute) {
    bool is_later = attribute > cudaFuncAttributeClusterSchedulingPolicyPreference;
    return static_cast<CUfunction_attribute>(is_later ? attribute + 1 : attribute);
}

bool fits(dim3 extent, unsigned x, unsigned y, unsigned z) {
    return extent.x - 1 < x && extent.y - 1 < y && extent.z - 1 < z;
}

bool is_possible(dim3 grid, dim3 block) {
    return fits(grid, INT32_MAX, 65535, 65535) && fits(block, 1024, 1024, 64) && block.x * block.y * block.z <= 1024;
}

cudaError_t submit(cubinet_symbol* symbol, const cudaLaunchConfig_t& config, void** arguments, Form form) {
    CUfunction function;
    TRY(find_kernel(symbol, &function));
    // From CUDA 13, NVIDIA's runtime leaves this to the driver, whose answer is cudaErrorInvalidValue.
    REQUIRE(CUDART_VERSION >= 13000 || is_possible(config.gridDim, config.blockDim), InvalidConfiguration);
    CUlaunchConfig to = for_driver(config);
    TRY(begin_work(&to.hStream));
    if (form == Form::configured) return report(DRIVER(cuLaunchKernelEx)(&to, function, arguments, nullptr));
    if (form == Form::cooperative)
        return report(DRIVER(cuLaunchCooperativeKernel)(function, to.gridDimX, to.gridDimY, to.gridDimZ, to.blockDimX,
                                                        to.blockDimY, to.blockDimZ, to.sharedMemBytes, to.hStream,
                                                        arguments));
    return report(DRIVER(cuLaunchKernel)(function, to.gridDimX, to.gridDimY, to.gridDimZ, to.blockDimX, to.blockDimY,
                                         to.blockDimZ, to.sharedMemBytes, to.hStream, arguments, nullptr));
}

cudaError_t note_launch(cudaError_t status, const cubinet_symbol* symbol) {
    State& now = state();
    now.can_be_seen = status && !now.from_chevrons;
    now.from_chevrons = false;
    if (!status) return status;
    now.failed_launch = status;
    Lock lock;
    if (!now.unseen++) {
        now.unseen_error = status;
        now.unseen_kernel = symbol ? symbol->cubinet_name : nullptr;
    }
    return status;
}

cudaError_t launch(cubinet_symbol* symbol, const cudaLaunchConfig_t& config, void** arguments, Form form) {
    return note_launch(submit(symbol, config, arguments, form), symbol);
}

constexpr unsigned ring = sizeof(State::chevrons) / sizeof(Chevrons);

}  // namespace

// What nvcc makes of <<<...>>>. Its stubs keep the handle, and older toolkits' call cudaLaunchKernel instead.
extern "C" unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, cudaStream_t stream) {
    State& now = state();
    now.chevrons[now.pushed++ % ring] = {grid, block, shared, stream};
    return 0;
}

extern "C" cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared, void* stream) {
    State& now = state();
    now.from_chevrons = true;
    if (!now.pushed) return note_launch(report(cudaErrorMissingConfiguration), nullptr);
    const Chevrons& top = now.chevrons[--now.pushed % ring];
    *grid = top.grid, *block = top.block, *shared = top.shared;
    *static_cast<cudaStream_t*>(stream) = top.stream;
    return cudaSuccess;
}

extern "C" cudaError_t __cudaGetKernel(cubinet_symbol** handle, const void* kernel) {
    return (*handle = find_symbol(kernel)) ? cudaSuccess : cudaErrorInvalidDeviceFunction;
}

extern "C" ONE_PIECE cudaError_t __cudaLaunchKernel(cubinet_symbol* handle, dim3 grid, dim3 block, void** arguments,
                                                    size_t shared, cudaStream_t stream) {
    return launch(handle, {grid, block, shared, stream, nullptr, 0}, arguments, Form::plain);
}
ALIAS(__cudaLaunchKernel, _ptsz)

// For a launcher that answers a failed launch with a status of its library's.
extern "C" int cubinet_failed_launch() { return state().failed_launch; }

// The launches that return a status. stubs/crt/host_runtime.h has inline forms of them, and says why.
extern "C" cudaError_t cubinet_seen(cudaError_t status) {
    if (!status) return status;
    State& now = state();
    Lock lock;
    now.unseen -= now.can_be_seen;
    now.can_be_seen = false;
    return status;
}

extern "C" cudaError_t cubinet_launch(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t shared,
                                      cudaStream_t stream) {
    return launch(find_symbol(kernel), {grid, block, shared, stream, nullptr, 0}, arguments, Form::plain);
}

extern "C" cudaError_t cubinet_launch_cooperative(const void* kernel, dim3 grid, dim3 block, void** arguments,
                                                  size_t shared, cudaStream_t stream) {
    return launch(find_symbol(kernel), {grid, block, shared, stream, nullptr, 0}, arguments, Form::cooperative);
}

extern "C" cudaError_t cubinet_launch_configured(const cudaLaunchConfig_t* config, const void* kernel,
                                                 void** arguments) {
    if (!config) return note_launch(report(cudaErrorInvalidValue), find_symbol(kernel));
    return launch(find_symbol(kernel), *config, arguments, Form::configured);
}

API(cudaLaunchKernel)(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t shared, cudaStream_t stream) {
    return cubinet_seen(cubinet_launch(kernel, grid, block, arguments, shared, stream));
}

API(cudaLaunchCooperativeKernel)(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t shared,
                                 cudaStream_t stream) {
    return cubinet_seen(cubinet_launch_cooperative(kernel, grid, block, arguments, shared, stream));
}

API(cudaLaunchKernelExC)(const cudaLaunchConfig_t* config, const void* kernel, void** arguments) {
    return cubinet_seen(cubinet_launch_configured(config, kernel, arguments));
}

API(cudaFuncSetAttribute)(const void* kernel, cudaFuncAttribute attribute, int value) {
    FIND_KERNEL(function, kernel);
    REQUIRE(attribute >= cudaFuncAttributeMaxDynamicSharedMemorySize && attribute < cudaFuncAttributeMax, InvalidValue);
    TRY(DRIVER(cuFuncSetAttribute)(function, for_driver(attribute), value));
    if (attribute == cudaFuncAttributeMaxDynamicSharedMemorySize)
        __atomic_store_n(&find_symbol(kernel)->cubinet_shared, value, __ATOMIC_RELAXED);
    if (attribute == cudaFuncAttributeNonPortableClusterSizeAllowed)
        __atomic_store_n(&find_symbol(kernel)->cubinet_large_clusters, value, __ATOMIC_RELAXED);
    return cudaSuccess;
}

API(cudaFuncSetCacheConfig)(const void* kernel, cudaFuncCache config) {
    FIND_KERNEL(function, kernel);
    return report(DRIVER(cuFuncSetCacheConfig)(function, static_cast<CUfunc_cache>(config)));
}

// Every GPU that CUDA 12 supports has banks of four bytes, and the call does nothing on those.
API(cudaFuncSetSharedMemConfig)(const void* kernel, cudaSharedMemConfig config) {
    FIND_KERNEL(function, kernel);
    REQUIRE(static_cast<unsigned>(config) <= cudaSharedMemBankSizeEightByte, InvalidValue);
    return cudaSuccess;
}

API(cudaFuncGetAttributes)(cudaFuncAttributes* to, const void* kernel) {
    REQUIRE(to, InvalidValue);
    FIND_KERNEL(function, kernel);
    *to = {};
    auto get = DRIVER(cuFuncGetAttribute);
    int value;
#define NEEDED(member, name) TRY(get(&value, CU_FUNC_ATTRIBUTE_##name, function)); to->member = value
// An older driver lacks these.
#define IF_KNOWN(member, name) \
    if (!get(&value, CU_FUNC_ATTRIBUTE_##name, function)) to->member = static_cast<decltype(to->member)>(value)
    NEEDED(sharedSizeBytes, SHARED_SIZE_BYTES);
    NEEDED(constSizeBytes, CONST_SIZE_BYTES);
    NEEDED(localSizeBytes, LOCAL_SIZE_BYTES);
    NEEDED(maxThreadsPerBlock, MAX_THREADS_PER_BLOCK);
    NEEDED(numRegs, NUM_REGS);
    NEEDED(ptxVersion, PTX_VERSION);
    NEEDED(binaryVersion, BINARY_VERSION);
    NEEDED(cacheModeCA, CACHE_MODE_CA);
    NEEDED(maxDynamicSharedSizeBytes, MAX_DYNAMIC_SHARED_SIZE_BYTES);
    NEEDED(preferredShmemCarveout, PREFERRED_SHARED_MEMORY_CARVEOUT);
    IF_KNOWN(clusterDimMustBeSet, CLUSTER_SIZE_MUST_BE_SET);
    IF_KNOWN(requiredClusterWidth, REQUIRED_CLUSTER_WIDTH);
    IF_KNOWN(requiredClusterHeight, REQUIRED_CLUSTER_HEIGHT);
    IF_KNOWN(requiredClusterDepth, REQUIRED_CLUSTER_DEPTH);
    IF_KNOWN(clusterSchedulingPolicyPreference, CLUSTER_SCHEDULING_POLICY_PREFERENCE);
    IF_KNOWN(nonPortableClusterSizeAllowed, NON_PORTABLE_CLUSTER_SIZE_ALLOWED);
#if CUDART_VERSION >= 13050
    IF_KNOWN(deviceNodeUpdateStatus, DEVICE_NODE_UPDATE_SUPPORTED);
    IF_KNOWN(sharedMemoryMode, SHARED_MEMORY_MODE);
#endif
    return cudaSuccess;
}

API(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags)(int* blocks, const void* kernel, int threads, size_t shared,
                                                            unsigned flags) {
    FIND_KERNEL(function, kernel);
    return report(
        DRIVER(cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags)(blocks, function, threads, shared, flags));
}

API(cudaOccupancyMaxActiveBlocksPerMultiprocessor)(int* blocks, const void* kernel, int threads, size_t shared) {
    return cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, kernel, threads, shared, 0);
}

API(cudaOccupancyAvailableDynamicSMemPerBlock)(size_t* shared, const void* kernel, int blocks, int threads) {
    FIND_KERNEL(function, kernel);
    return report(DRIVER(cuOccupancyAvailableDynamicSMemPerBlock)(shared, function, blocks, threads));
}

API(cudaOccupancyMaxActiveClusters)(int* clusters, const void* kernel, const cudaLaunchConfig_t* config) {
    REQUIRE(config, InvalidValue);
    FIND_KERNEL(function, kernel);
    CUlaunchConfig converted = for_driver(*config);
    converted.hStream = named(converted.hStream);
    return report(DRIVER(cuOccupancyMaxActiveClusters)(clusters, function, &converted));
}

API(cudaOccupancyMaxPotentialClusterSize)(int* size, const void* kernel, const cudaLaunchConfig_t* config) {
    REQUIRE(config, InvalidValue);
    FIND_KERNEL(function, kernel);
    CUlaunchConfig converted = for_driver(*config);
    converted.hStream = named(converted.hStream);
    return report(DRIVER(cuOccupancyMaxPotentialClusterSize)(size, function, &converted));
}
