// Launchers for test_host.py. Those that check themselves return 0, or the line of the check that failed.
#include <cuda.h>
#include <cudaTypedefs.h>

#include <cassert>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <stdexcept>
#include <string>

#define CHECK(...) if (!(__VA_ARGS__)) return __LINE__
#define OK(...) CHECK((__VA_ARGS__) == 0)

__global__ void fill(int* out, int value) { out[blockIdx.x * blockDim.x + threadIdx.x] = value; }
__global__ void idle(int) {}
#define idle_address reinterpret_cast<const char*>(idle)  // the templates of CUDA 12.4 take no function
__global__ void roomy() {}
__global__ void mapped(const __grid_constant__ CUtensorMap) {}
__constant__ int factors[4];
namespace { __device__ int total; }
__global__ void add_factors() { total = factors[0] + factors[3]; }

// Arguments and results.
struct alignas(32) Wide { explicit Wide(int); double a; char b; };
enum class Colour : short { red = -7 };
double by_value(char c, Wide wide, const Wide& same, const int (&row)[2]) {
    return reinterpret_cast<size_t>(&same) % 32 ? -1 : c + wide.a + same.b + row[1];
}
void by_reference(int& out, long&& moved) noexcept { out = static_cast<int>(moved++); }
Colour colour() { return Colour::red; }
bool overloaded(int) { return true; }
bool overloaded(float) { return false; }
template <class T, int N> T templated() { return N; }

// Launches.
void chevrons(int* out, int value) { fill<<<2, 4>>>(out, value); }
static int inner() { idle<<<5, 1>>>(1); return 2; }
void nested() { idle<<<3, 1>>>(inner()); }

int every_launch() {
    int value = 9;
    void* arguments[] = {&value};
    idle<<<dim3(1, 2, 3), dim3(4, 5, 6), 128>>>(value);
    OK(cudaLaunchKernel(idle_address, 2, 1, arguments));
    OK(cudaLaunchCooperativeKernel(idle_address, 3, 1, arguments));
    cudaLaunchAttribute attributes[2] = {};
    attributes[0].id = cudaLaunchAttributeClusterDimension;
    attributes[0].val.clusterDim = {2, 1, 1};
    attributes[1].id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attributes[1].val.programmaticStreamSerializationAllowed = 1;
    cudaLaunchConfig_t config = {4, 1, 0, nullptr, attributes, 2};
    OK(cudaLaunchKernelEx(&config, idle, value));
    config.gridDim = 6;
    OK(cudaLaunchKernelExC(&config, idle_address, arguments));
    cudaFunction_t function;
    OK(cudaGetFuncBySymbol(&function, idle_address));
    OK(cuLaunchKernel(function, 7, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr));
    return 0;
}

void opts_in_once() {
    static cudaError_t once = cudaFuncSetAttribute(roomy, cudaFuncAttributeMaxDynamicSharedMemorySize, 100000);
    if (!once) roomy<<<1, 1, 100000>>>();
}

// The runtime's groups.
int functions() {
    cudaFuncAttributes attributes;
    OK(cudaFuncSetAttribute(fill, cudaFuncAttributeMaxDynamicSharedMemorySize, 70000));
    OK(cudaFuncSetCacheConfig(fill, cudaFuncCachePreferShared));
    OK(cudaFuncGetAttributes(&attributes, fill));
    CHECK(attributes.maxDynamicSharedSizeBytes == 70000 && attributes.maxThreadsPerBlock == 1024);
    CHECK(attributes.ptxVersion == 80 && attributes.binaryVersion == 90);
    int blocks, grid, block, clusters;
    size_t shared;
    OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, fill, 512, 0));
    OK(cudaOccupancyMaxPotentialBlockSize(&grid, &block, fill));
    OK(cudaOccupancyAvailableDynamicSMemPerBlock(&shared, fill, 1, 32));
    CHECK(blocks == 4 && block == 1024 && shared == 70000);
    cudaLaunchAttribute cluster = {};
    cluster.id = cudaLaunchAttributeClusterDimension;
    cluster.val.clusterDim = {2, 1, 1};
    cudaLaunchConfig_t config = {4, 32, 0, nullptr, &cluster, 1};
    OK(cudaOccupancyMaxActiveClusters(&clusters, fill, &config));
    OK(cudaOccupancyMaxPotentialClusterSize(&blocks, fill, &config));
    CHECK(clusters > 0 && blocks == 8);
    CHECK(cudaFuncGetAttributes(&attributes, reinterpret_cast<void*>(functions)) == cudaErrorInvalidDeviceFunction);
    return 0;
}

int devices() {
    int count, device, value;
    cudaDeviceProp properties;
    OK(cudaGetDeviceCount(&count));
    OK(cudaGetDevice(&device));
    OK(cudaDeviceGetAttribute(&value, cudaDevAttrMultiProcessorCount, device));
    OK(cudaGetDeviceProperties(&properties, device));
    CHECK(count == 1 && device == 0 && !strcmp(properties.name, "Stand-in GPU 9.0") && properties.totalGlobalMem);
    CHECK(properties.major == 9 && properties.multiProcessorCount == value && properties.maxThreadsDim[2] == 64);
    CHECK(properties.sharedMemPerBlockOptin == 227 << 10 && properties.clusterLaunch);
    CHECK(cudaSetDevice(1) == cudaErrorInvalidDevice && cudaGetDeviceProperties(&properties, -1));
    OK(cudaDriverGetVersion(&value));
    CHECK(value == 13990);
    OK(cudaRuntimeGetVersion(&value));
    CHECK(value == CUDART_VERSION);
    return cudaDeviceSynchronize() || cudaDeviceReset();
}

int errors() {
    OK(cudaPeekAtLastError());
    CHECK(cudaMemcpy(nullptr, nullptr, 1, static_cast<cudaMemcpyKind>(7)) == cudaErrorInvalidMemcpyDirection);
    OK(cudaDeviceSynchronize());
    CHECK(cudaPeekAtLastError() == cudaErrorInvalidMemcpyDirection);
    CHECK(cudaGetLastError() == cudaErrorInvalidMemcpyDirection && !cudaGetLastError());
    CHECK(!strcmp(cudaGetErrorName(cudaErrorMemoryAllocation), "cudaErrorMemoryAllocation"));
    CHECK(!strcmp(cudaGetErrorString(cudaErrorMemoryAllocation), "out of memory"));
    CHECK(!strcmp(cudaGetErrorString(cudaSuccess), "no error"));
    CHECK(!strcmp(cudaGetErrorString(static_cast<cudaError_t>(4321)), "unrecognized error code"));
    const char* name;
    OK(cuGetErrorName(CUDA_ERROR_NOT_READY, &name));
    return strcmp(name, "CUDA_ERROR_NOT_READY");
}

int memory() {
    int *plain, *ordered, *managed, *pinned, *alias, *none = &total, host[4] = {1, 2, 3, 4};
    OK(cudaMalloc(&plain, 16) || cudaMallocAsync(&ordered, 16, 0) || cudaMallocManaged(&managed, 16));
    OK(cudaMallocHost(&pinned, 16) || cudaHostGetDevicePointer(&alias, pinned, 0) || cudaMalloc(&none, 0));
    CHECK(!none && alias == pinned);
    OK(cudaMemcpy(plain, host, 16, cudaMemcpyHostToDevice) || cudaMemset(plain + 1, 1, 4));
    OK(cudaMemcpyAsync(ordered, plain, 16, cudaMemcpyDeviceToDevice) || cudaMemsetAsync(ordered + 3, 0, 4));
    OK(cudaMemcpy(pinned, ordered, 16, cudaMemcpyDefault));
    CHECK(pinned[0] == 1 && pinned[1] == 0x01010101 && pinned[2] == 3 && pinned[3] == 0);
    const void* pointers[] = {host, pinned, plain, managed};
    for (int type = 0; type < 4; type++) {
        cudaPointerAttributes attributes;
        OK(cudaPointerGetAttributes(&attributes, pointers[type]));
        CHECK(attributes.type == type);
    }
    size_t pitch, available, whole;
    int* rows;
    OK(cudaMallocPitch(&rows, &pitch, 8, 2) || cudaMemcpy2D(rows, pitch, host, 8, 8, 2, cudaMemcpyHostToDevice));
    OK(cudaMemset2D(rows, pitch, 0, 4, 2) || cudaMemcpy2D(pinned, 8, rows, pitch, 8, 2, cudaMemcpyDeviceToHost));
    CHECK(pitch > 8 && pinned[0] == 0 && pinned[1] == 2 && pinned[2] == 0 && pinned[3] == 4);
    CHECK(cudaMemcpy2D(pinned, 4, rows, pitch, 8, 2, cudaMemcpyDeviceToHost) == cudaErrorInvalidPitchValue);
    OK(cudaFree(plain) || cudaFreeAsync(ordered, 0) || cudaFree(managed) || cudaFreeHost(pinned) || cudaFree(rows));
    OK(cudaFree(nullptr) || cudaMemGetInfo(&available, &whole));
    CHECK(whole - available < 1024);
    return 0;
}

int symbols() {
    int values[] = {1, 2, 3, 4}, last = 40, sum = 0;
    OK(cudaMemcpyToSymbol(factors, values, sizeof values) || cudaMemcpyToSymbolAsync(factors, &last, 4, 12));
    add_factors<<<1, 1>>>();
    OK(cudaMemcpyFromSymbol(&sum, total, 4));
    void* address;
    size_t size;
    OK(cudaGetSymbolAddress(&address, factors) || cudaGetSymbolSize(&size, factors));
    OK(cudaMemcpy(&last, address, 4, cudaMemcpyDeviceToHost));
    CHECK(sum == 41 && size == 16 && last == 1);
    CHECK(cudaMemcpyToSymbol(factors, values, 8, 12) == cudaErrorInvalidValue);
    CHECK(cudaGetSymbolSize(&size, values) == cudaErrorInvalidSymbol);
    return 0;
}

int streams_and_events() {
    cudaStream_t stream;
    cudaEvent_t start, end;
    int least, greatest, priority;
    unsigned flags;
    float time = -1;
    OK(cudaDeviceGetStreamPriorityRange(&least, &greatest));
    OK(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, greatest));
    OK(cudaStreamGetFlags(stream, &flags) || cudaStreamGetPriority(stream, &priority));
    CHECK(flags == cudaStreamNonBlocking && priority == greatest && greatest < least);
    OK(cudaEventCreate(&start) || cudaEventCreateWithFlags(&end, cudaEventBlockingSync));
    OK(cudaEventRecord(start) || cudaStreamWaitEvent(stream, start) || cudaEventRecord(end, stream));
    OK(cudaEventSynchronize(end) || cudaEventQuery(end) || cudaEventElapsedTime(&time, start, end));
    CHECK(time >= 0);
    OK(cudaStreamQuery(stream) || cudaStreamSynchronize(stream) || cudaStreamDestroy(stream));
    return cudaEventDestroy(start) || cudaEventDestroy(end);
}

int tensor_maps(void* data) {
    void* found;
    cudaDriverEntryPointQueryResult result;
#if CUDART_VERSION >= 12050
    OK(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &found, 12000, cudaEnableDefault, &result) || result);
#else
    OK(cudaGetDriverEntryPoint("cuTensorMapEncodeTiled", &found, cudaEnableDefault, &result) || result);
#endif
    const cuuint64_t dims[] = {16, 8}, strides[] = {64};
    const cuuint32_t box[] = {4, 2}, steps[] = {1, 1};
    for (auto encode : {reinterpret_cast<PFN_cuTensorMapEncodeTiled_v12000>(found), &cuTensorMapEncodeTiled}) {
        alignas(128) CUtensorMap map;
        OK(encode(&map, CU_TENSOR_MAP_DATA_TYPE_FLOAT32, 2, data, dims, strides, box, steps, {}, {}, {}, {}));
        mapped<<<1, 1>>>(map);
    }
    return 0;
}

// Streams.
void default_streams(int* out) {
    for (cudaStream_t stream : {cudaStream_t(), cudaStreamLegacy, cudaStreamPerThread}) idle<<<1, 1, 0, stream>>>(0);
    int host;
    cudaMemset(out, 0, 4);
    cudaMemcpy(&host, out, 4, cudaMemcpyDeviceToHost);
}

void side_stream(unsigned flags, bool destroy) {
    cudaStream_t side;
    cudaStreamCreateWithFlags(&side, flags);
    idle<<<1, 1, 0, side>>>(0);
    idle<<<1, 1, 0, side>>>(0);
    idle<<<1, 1>>>(0);
    idle<<<1, 1, 0, side>>>(0);
    if (destroy) cudaStreamDestroy(side);
}

int capturing() {
    cudaStreamCaptureStatus status, again;
    unsigned long long id;
    OK(cudaStreamIsCapturing(0, &status) || cudaStreamGetCaptureInfo(0, &again, &id) || again != status);
    return status;
}

int visit(int device, bool come_back) {
    int own;
    OK(cudaGetDevice(&own) || cudaSetDevice(device));
    idle<<<1, 1>>>(0);
    if (come_back) {
        OK(cudaSetDevice(own));
        idle<<<1, 1>>>(0);
    }
    return 0;
}

// Failures.
struct Odd {};
static std::mutex mutex;
static int checked(int status) { if (status) exit(status); return 5; }

int throws(int what) {
    cudaSetDevice(-1);
    if (what == 0) throw std::runtime_error("no such tile");
    if (what == 1) throw "plain text";
    if (what == 2) throw std::string("a string");
    throw Odd();
}

int exits(int status) {
    std::lock_guard<std::mutex> guard(mutex);
    static int once = checked(status);
    return once;
}

void aborts(int size) {
    assert(size > 0);
    abort();
}

// What NVIDIA's runtime says of a grid or a block that no GPU has.
int bad_shape() { return CUDART_VERSION >= 13000 ? cudaErrorInvalidValue : cudaErrorInvalidConfiguration; }

int bad_launch(int how) {
    void* arguments[] = {&how};
    cudaLaunchConfig_t config = {1, 2000, 0, nullptr, nullptr, 0};
    switch (how) {
    case 0: idle<<<1, 2000>>>(0), idle<<<1, 1>>>(0); return 0;
    case 1: cudaLaunchKernel(idle_address, 1, 2000, arguments); return 0;
    case 2: cudaLaunchKernelEx(&config, idle, 0); return 0;
    case 3: idle<<<1, 2000>>>(0); return cudaLaunchKernel(idle_address, 0, 1, arguments);
    case 4: idle<<<1, 2000>>>(0); return cudaGetLastError();
    case 5: idle<<<0, 1>>>(0); return cudaPeekAtLastError();
    case 6: return cudaLaunchKernel(idle_address, 1, 2000, arguments);
    default: return cudaLaunchKernelEx(&config, idle, 0) == bad_shape() ? bad_shape() : 0;
    }
}

int last_error() { return cudaGetLastError(); }

static const int warp_at_start = [] {
    int size = 0;
    cudaDeviceGetAttribute(&size, cudaDevAttrWarpSize, 0);
    return size;
}();
int initialised() { return warp_at_start; }
