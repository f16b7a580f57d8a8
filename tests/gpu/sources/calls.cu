// Calls the CUDA runtime, and prints what it answers. It must print the same with NVIDIA's runtime and with cubinet's.
//
// The variable SECTION chooses the part to run. Nothing is printed that differs between two runs, such as an address.
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>

// A call that should succeed, and one that should not. The second also takes the last error, and so clears it.
#define CALL(...) printf("call %s: %s\n", #__VA_ARGS__, cudaGetErrorName(__VA_ARGS__))
#define REFUSED(...) refused(#__VA_ARGS__, __VA_ARGS__)
// A number that depends on the machine, and one that does not.
#define SHOW(...) printf("value %s: %lld\n", #__VA_ARGS__, (long long)(__VA_ARGS__))
#define EXPECT(value, wanted) expect(#value, (long long)(value), (long long)(wanted))

static void refused(const char* text, cudaError_t status) {
  printf("refused %s: %s, and then %s\n", text, cudaGetErrorName(status), cudaGetErrorName(cudaGetLastError()));
}

static void expect(const char* text, long long got, long long wanted) {
  printf("%s %s: %lld\n", got == wanted ? "right" : "WRONG", text, got);
}

__constant__ int weights[4] = {1, 2, 3, 4};
__device__ int sum;

extern "C" __global__ void fold(int* x, int digit) { x[threadIdx.x] = x[threadIdx.x] * 10 + digit; }

__global__ void weigh() { atomicAdd(&sum, weights[threadIdx.x]); }

__global__ void __launch_bounds__(128) through_shared(int* x, int last) {
  __shared__ int fixed[64];
  extern __shared__ int dynamic[];
  fixed[threadIdx.x] = dynamic[last - threadIdx.x] = threadIdx.x;
  __syncthreads();
  x[threadIdx.x] = fixed[blockDim.x - 1] + dynamic[last - 1];
}

__global__ void cluster_size(int* x) {
#if __CUDA_ARCH__ >= 900
  *x = __clusterSizeInBlocks();
#endif
}

__global__ void trap() { __trap(); }

// Returns 64 zeros on the device.
static int* zeros() {
  int* x = nullptr;
  CALL(cudaMalloc(&x, 256));
  CALL(cudaMemset(x, 0, 256));
  CALL(cudaDeviceSynchronize());
  return x;
}

static int fetch(const int* x) {
  int value = -1;
  CALL(cudaMemcpy(&value, x, sizeof value, cudaMemcpyDeviceToHost));
  return value;
}

static void describe(const char* kind, const void* pointer) {
  cudaPointerAttributes found = {};
  CALL(cudaPointerGetAttributes(&found, pointer));
  printf("%s memory: type %d, device %d, on the device %d, on the host %d\n", kind, found.type, found.device,
         found.devicePointer == pointer, found.hostPointer == pointer);
}

namespace sections {

// This one needs no GPU.
void error_names() {
  for (int code = 0; code < 1000; code++) printf("%d is %s\n", code, cudaGetErrorName(cudaError_t(code)));
  for (cudaError_t code : {cudaSuccess, cudaErrorInvalidValue, cudaErrorInvalidConfiguration, cudaErrorInvalidSymbol,
                           cudaErrorInvalidPitchValue, cudaErrorInvalidMemcpyDirection, cudaErrorNoDevice,
                           cudaErrorInvalidDeviceFunction, cudaErrorCudartUnloading})
    printf("%d says %s\n", code, cudaGetErrorString(code));
}

// cubinet asks the driver for these.
void error_texts() {
  for (cudaError_t code : {cudaErrorMemoryAllocation, cudaErrorInvalidDevice, cudaErrorNoKernelImageForDevice,
                           cudaErrorInvalidResourceHandle, cudaErrorNotReady, cudaErrorIllegalAddress,
                           cudaErrorLaunchOutOfResources, cudaErrorAssert, cudaErrorLaunchFailure})
    printf("%d says %s\n", code, cudaGetErrorString(code));
}

void devices() {
  int number = -1;
  char bus[32] = "";
  CALL(cudaGetDeviceCount(&number));
  SHOW(number);
  CALL(cudaSetDevice(0));
  CALL(cudaGetDevice(&number));
  EXPECT(number, 0);
  CALL(cudaDriverGetVersion(&number));
  SHOW(number);
  CALL(cudaRuntimeGetVersion(&number));
  EXPECT(number, CUDART_VERSION);
  CALL(cudaDeviceGetPCIBusId(bus, sizeof bus, 0));
  CALL(cudaDeviceGetByPCIBusId(&number, bus));
  printf("device %d is at %s\n", number, bus);
  CALL(cudaDeviceCanAccessPeer(&number, 0, 0));
  EXPECT(number, 0);
}

void settings() {
  unsigned flags = 0;
  size_t limit = 0;
  cudaFuncCache cache = cudaFuncCachePreferNone;
  CALL(cudaGetDeviceFlags(&flags));
  SHOW(flags);
  CALL(cudaSetDeviceFlags(cudaDeviceScheduleBlockingSync));
  CALL(cudaGetDeviceFlags(&flags));
  SHOW(flags);
  for (cudaLimit kind : {cudaLimitStackSize, cudaLimitPrintfFifoSize, cudaLimitMallocHeapSize}) {
    CALL(cudaDeviceGetLimit(&limit, kind));
    SHOW(limit);
  }
  CALL(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 16 << 20));
  CALL(cudaDeviceGetLimit(&limit, cudaLimitMallocHeapSize));
  SHOW(limit);
  CALL(cudaDeviceSetCacheConfig(cudaFuncCachePreferShared));
  CALL(cudaDeviceGetCacheConfig(&cache));
  SHOW(cache);
  CALL(cudaCtxResetPersistingL2Cache());
}

// By offset, so that a member which cubinet does not know of shows too. `luid` has a value only on Windows.
void properties() {
  cudaDeviceProp all = {};
  CALL(cudaGetDeviceProperties(&all, 0));
  printf("the name is %s\n", all.name);
  memset(all.luid, 0, sizeof all.luid);
  all.luidDeviceNodeMask = 0;
  for (size_t offset = sizeof all.name; offset < offsetof(cudaDeviceProp, reserved); offset += sizeof(int)) {
    int word;
    memcpy(&word, reinterpret_cast<char*>(&all) + offset, sizeof word);
    printf("at offset %zu of cudaDeviceProp: %d\n", offset, word);
  }
}

void attributes() {
  for (int attribute = 1; attribute < cudaDevAttrMax; attribute++) {
    int value = 0;
    cudaError_t status = cudaDeviceGetAttribute(&value, cudaDeviceAttr(attribute), 0);
    printf("attribute %d: %s, %d\n", attribute, cudaGetErrorName(status), status ? 0 : value);
  }
}

void allocations() {
  size_t pitch = 0, available = 0, total = 0;
  void* pointer = &pitch;
  describe("stack", &pitch);
  CALL(cudaMalloc(&pointer, 0));
  EXPECT(pointer == nullptr, true);
  CALL(cudaMalloc(&pointer, 1000));
  EXPECT(size_t(pointer) % 256, 0);
  describe("device", pointer);
  CALL(cudaFree(pointer));
  CALL(cudaMallocPitch(&pointer, &pitch, 100, 3));
  SHOW(pitch);
  CALL(cudaFree(pointer));
  CALL(cudaMemGetInfo(&available, &total));
  SHOW(total);
  CALL(cudaFreeHost(nullptr));
}

void pinned_memory() {
  int *pinned = nullptr, *mapped = nullptr;
  unsigned flags = 0;
  CALL(cudaHostAlloc(&pinned, 256, cudaHostAllocMapped));
  describe("pinned", pinned);
  CALL(cudaHostGetFlags(&flags, pinned));
  SHOW(flags);
  CALL(cudaHostGetDevicePointer(&mapped, pinned, 0));
  *pinned = 4;
  fold<<<1, 1>>>(mapped, 2);
  CALL(cudaDeviceSynchronize());
  EXPECT(pinned[0], 42);
  CALL(cudaFreeHost(pinned));
  CALL(cudaMallocHost(reinterpret_cast<void**>(&pinned), 256));
  CALL(cudaMemset(pinned, 1, 256));  // which waits, for pinned memory
  EXPECT(pinned[63], 0x01010101);
  CALL(cudaFreeHost(pinned));
  void* page = aligned_alloc(4096, 4096);
  CALL(cudaHostRegister(page, 4096, cudaHostRegisterDefault));
  describe("registered", page);
  CALL(cudaHostUnregister(page));
  free(page);
}

void managed_memory() {
  int* x = nullptr;
  int answer = -1;
  CALL(cudaMallocManaged(&x, 4096));
  describe("managed", x);
  *x = 4;
#if CUDART_VERSION >= 13000
  const cudaMemLocation gpu = {cudaMemLocationTypeDevice, 0};
  CALL(cudaMemPrefetchAsync(x, 4096, gpu, 0, nullptr));
#else
  const int gpu = 0;
  CALL(cudaMemPrefetchAsync(x, 4096, gpu, nullptr));
#endif
  CALL(cudaMemAdvise(x, 4096, cudaMemAdviseSetPreferredLocation, gpu));
  CALL(cudaMemRangeGetAttribute(&answer, sizeof answer, cudaMemRangeAttributePreferredLocation, x, 4096));
  SHOW(answer);
  CALL(cudaStreamAttachMemAsync(nullptr, x, 0, cudaMemAttachGlobal));
  fold<<<1, 1>>>(x, 2);
  CALL(cudaDeviceSynchronize());
  EXPECT(*x, 42);
  CALL(cudaFree(x));
}

void pools() {
  int* x = nullptr;
  cudaMemPool_t pool = nullptr, current = nullptr;
  unsigned long long threshold = 1 << 20, answer = 0;
  CALL(cudaMallocAsync(&x, 256, nullptr));
  CALL(cudaMemsetAsync(x, 0, 256, nullptr));
  fold<<<1, 1>>>(x, 7);
  EXPECT(fetch(x), 7);
  CALL(cudaFreeAsync(x, nullptr));
  CALL(cudaDeviceGetDefaultMemPool(&pool, 0));
  CALL(cudaDeviceGetMemPool(&current, 0));
  EXPECT(pool == current, true);
  CALL(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &threshold));
  CALL(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &answer));
  SHOW(answer);
  CALL(cudaMallocFromPoolAsync(&x, 256, pool, nullptr));
  CALL(cudaFreeAsync(x, nullptr));
  CALL(cudaDeviceSynchronize());
  CALL(cudaMemPoolTrimTo(pool, 0));
}

void copies() {
  int host[64], back[64] = {};
  for (int i = 0; i < 64; i++) host[i] = i;
  int *x = zeros(), *y = zeros();
  CALL(cudaMemcpy(x, host, sizeof host, cudaMemcpyHostToDevice));
  CALL(cudaMemcpy(y, x + 8, 32, cudaMemcpyDeviceToDevice));
  CALL(cudaMemcpyPeer(y + 8, 0, x + 20, 0, 4));
  CALL(cudaMemcpyPeerAsync(y + 9, 0, x + 21, 0, 4, nullptr));
  CALL(cudaMemcpyAsync(y + 10, host + 30, 4, cudaMemcpyDefault, nullptr));
  CALL(cudaMemcpy2D(y + 16, 32, host, 16, 8, 2, cudaMemcpyHostToDevice));
  CALL(cudaMemcpy2DAsync(y + 32, 8, x, 32, 4, 3, cudaMemcpyDefault, nullptr));
  CALL(cudaMemset2D(y + 40, 16, 1, 4, 2));
  CALL(cudaMemset2DAsync(y + 48, 16, 0x102, 8, 2, nullptr));
  CALL(cudaMemcpy(nullptr, nullptr, 0, cudaMemcpyDefault));
  CALL(cudaMemcpy(back, y, sizeof back, cudaMemcpyDefault));
  for (int i = 0; i < 64; i++) printf("word %d: %x\n", i, back[i]);
  EXPECT(back[25], 5);
  CALL(cudaMemcpy(back, host, sizeof host, cudaMemcpyHostToHost));
  EXPECT(back[63], 63);
}

void symbols() {
  int value = 50;
  int* address = nullptr;
  size_t size = 0;
  CALL(cudaGetSymbolSize(&size, weights));
  EXPECT(size, sizeof weights);
  CALL(cudaMemcpyToSymbol(weights, &value, sizeof value, sizeof value));
  weigh<<<1, 4>>>();
  CALL(cudaMemcpyFromSymbol(&value, sum, sizeof value));
  EXPECT(value, 58);
  CALL(cudaMemcpyToSymbolAsync(weights, &value, sizeof value));
  weigh<<<1, 1>>>();
  CALL(cudaGetSymbolAddress(reinterpret_cast<void**>(&address), sum));
  EXPECT(fetch(address), 116);
  CALL(cudaMemcpyFromSymbolAsync(&value, weights, sizeof value, 3 * sizeof value));
  CALL(cudaStreamSynchronize(nullptr));
  EXPECT(value, 4);
}

void streams() {
  int least = 0, greatest = 0, number = -1;
  unsigned flags = 99;
  unsigned long long id = 0, other_id = 0;
  cudaStream_t plain, apart, urgent;
  CALL(cudaDeviceGetStreamPriorityRange(&least, &greatest));
  SHOW(least - greatest);
  CALL(cudaStreamCreate(&plain));
  CALL(cudaStreamCreateWithFlags(&apart, cudaStreamNonBlocking));
  CALL(cudaStreamCreateWithPriority(&urgent, cudaStreamDefault, greatest - 100));
  for (cudaStream_t stream : {cudaStream_t(), plain, apart, urgent}) {
    cudaStreamCaptureStatus status = cudaStreamCaptureStatusActive;
    CALL(cudaStreamGetFlags(stream, &flags));
    CALL(cudaStreamGetPriority(stream, &number));
    CALL(cudaStreamIsCapturing(stream, &status));
    CALL(cudaStreamGetCaptureInfo(stream, &status));
    printf("flags %u, priority %d, capture %d\n", flags, number, status);
    CALL(cudaStreamSynchronize(stream));
    CALL(cudaStreamQuery(stream));
  }
  CALL(cudaStreamGetId(plain, &id));
  CALL(cudaStreamGetId(apart, &other_id));
  SHOW(id != other_id);
#if CUDART_VERSION >= 12080
  CALL(cudaStreamGetDevice(plain, &number));
  EXPECT(number, 0);
#endif
  cudaStreamAttrValue policy = {}, answer = {};
  policy.syncPolicy = cudaSyncPolicyYield;
  CALL(cudaStreamSetAttribute(plain, cudaStreamAttributeSynchronizationPolicy, &policy));
  CALL(cudaStreamGetAttribute(plain, cudaStreamAttributeSynchronizationPolicy, &answer));
  SHOW(answer.syncPolicy);
  cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
  CALL(cudaThreadExchangeStreamCaptureMode(&mode));
  EXPECT(mode, cudaStreamCaptureModeGlobal);
  for (cudaStream_t stream : {plain, apart, urgent}) CALL(cudaStreamDestroy(stream));
}

void events_and_callbacks() {
  int* x = zeros();
  int digits = 0;
  float milliseconds = -1;
  cudaStream_t first, second;
  cudaEvent_t start, end, untimed;
  CALL(cudaStreamCreateWithFlags(&first, cudaStreamNonBlocking));
  CALL(cudaStreamCreateWithFlags(&second, cudaStreamNonBlocking));
  CALL(cudaEventCreate(&start));
  CALL(cudaEventCreateWithFlags(&end, cudaEventBlockingSync));
  CALL(cudaEventCreateWithFlags(&untimed, cudaEventDisableTiming));
  CALL(cudaEventQuery(start));
  CALL(cudaEventRecord(start, first));
  fold<<<1, 1, 0, first>>>(x, 1);
  CALL(cudaLaunchHostFunc(first, [](void* data) { *static_cast<int*>(data) = 3; }, &digits));
  CALL(cudaEventRecordWithFlags(untimed, first, cudaEventRecordDefault));
  CALL(cudaStreamWaitEvent(second, untimed));
  fold<<<1, 1, 0, second>>>(x, 2);
  auto append_four = [](cudaStream_t, cudaError_t status, void* data) {
    *static_cast<int*>(data) = *static_cast<int*>(data) * 10 + 4 + status;
  };
  CALL(cudaStreamAddCallback(second, append_four, &digits, 0));
  CALL(cudaEventRecord(end, second));
  CALL(cudaEventSynchronize(end));
  EXPECT(digits, 34);
  EXPECT(fetch(x), 12);
  CALL(cudaEventElapsedTime(&milliseconds, start, end));
  EXPECT(milliseconds >= 0, true);
  REFUSED(cudaEventElapsedTime(&milliseconds, start, untimed));
  for (cudaEvent_t event : {start, end, untimed}) CALL(cudaEventDestroy(event));
}

void launches() {
  int* x = zeros();
  int digit = 2;
  void* arguments[] = {&x, &digit};
  cudaLaunchConfig_t config = {1, 1};
  fold<<<1, 1>>>(x, 1);
  CALL(cudaPeekAtLastError());
  CALL(cudaLaunchKernel(fold, 1, 1, arguments));
  CALL(cudaLaunchKernelEx(&config, fold, x, 3));
  CALL(cudaLaunchKernelExC(&config, reinterpret_cast<void*>(fold), arguments));
  CALL(cudaLaunchCooperativeKernel(fold, 1, 1, arguments));
  std::thread([=] { fold<<<1, 1>>>(x, 4); }).join();
  EXPECT(fetch(x), 123224);
  CALL(cudaFuncSetAttribute(through_shared, cudaFuncAttributeMaxDynamicSharedMemorySize, 60 << 10));
  through_shared<<<1, 64, 60 << 10>>>(x, (15 << 10) - 1);
  CALL(cudaGetLastError());
  EXPECT(fetch(x), 64);
}

void clusters() {
  int major = 0, count = 0;
  CALL(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0));
  if (major < 9) return;
  int* x = zeros();
  cudaLaunchAttribute size = {cudaLaunchAttributeClusterDimension};
  size.val.clusterDim = {2, 1, 1};
  cudaLaunchConfig_t config = {4, 32, 0, nullptr, &size, 1};
  CALL(cudaOccupancyMaxActiveClusters(&count, cluster_size, &config));
  SHOW(count);
  CALL(cudaOccupancyMaxPotentialClusterSize(&count, cluster_size, &config));
  SHOW(count);
  CALL(cudaLaunchKernelEx(&config, cluster_size, x));
  SHOW(fetch(x));
  config.gridDim = 3;
  REFUSED(cudaLaunchKernelEx(&config, cluster_size, x));
}

void functions() {
  cudaFuncAttributes found = {};
  cudaFunction_t function = nullptr;
  const char* name = "";
  int blocks = 0, threads = 0;
  size_t shared = 0;
  CALL(cudaFuncSetCacheConfig(fold, cudaFuncCachePreferL1));
  CALL(cudaFuncSetAttribute(through_shared, cudaFuncAttributePreferredSharedMemoryCarveout, 50));
  CALL(cudaFuncGetAttributes(&found, through_shared));
  EXPECT(found.maxThreadsPerBlock, 128);
  SHOW(found.sharedSizeBytes);
  SHOW(found.localSizeBytes);
  SHOW(found.constSizeBytes);
  SHOW(found.numRegs);
  SHOW(found.binaryVersion);
  SHOW(found.ptxVersion);
  SHOW(found.maxDynamicSharedSizeBytes);
  SHOW(found.preferredShmemCarveout);
  CALL(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, through_shared, 128, 20 << 10));
  SHOW(blocks);
  CALL(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(&blocks, fold, 256, 0, cudaOccupancyDefault));
  SHOW(blocks);
  CALL(cudaOccupancyMaxPotentialBlockSize(&blocks, &threads, fold));
  SHOW(blocks * threads);
  CALL(cudaOccupancyAvailableDynamicSMemPerBlock(&shared, fold, 2, 128));
  SHOW(shared);
  CALL(cudaGetFuncBySymbol(&function, reinterpret_cast<void*>(fold)));
  EXPECT(function != nullptr, true);
  CALL(cudaFuncGetName(&name, fold));
  EXPECT(strcmp(name, "fold"), 0);
}

void entry_points() {
#if CUDART_VERSION >= 12050
  void* function = nullptr;
  cudaDriverEntryPointQueryResult result;
  CALL(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000, cudaEnableDefault, &result));
  EXPECT(function && result == cudaDriverEntryPointSuccess, true);
  SHOW(cudaGetDriverEntryPointByVersion("cuNothing", &function, 12000, cudaEnableDefault, &result));
  EXPECT(result, cudaDriverEntryPointSymbolNotFound);
#endif
}

void refused_calls() {
  int number = 0;
  int* x = zeros();
  void* pointer = nullptr;
  cudaStream_t stream;
  cudaDeviceProp properties;
  REFUSED(cudaSetDevice(1000));
  REFUSED(cudaGetDeviceProperties(&properties, 1000));
  REFUSED(cudaDeviceGetAttribute(&number, cudaDevAttrWarpSize, 1000));
  REFUSED(cudaDeviceEnablePeerAccess(1000, 0));
  REFUSED(cudaDeviceDisablePeerAccess(1000));
  REFUSED(cudaDeviceGetP2PAttribute(&number, cudaDevP2PAttrAccessSupported, 0, 1000));
  REFUSED(cudaMalloc(&pointer, size_t(1) << 46));
  REFUSED(cudaFree(x + 1));
  REFUSED(cudaMemcpy(x, &number, sizeof number, cudaMemcpyKind(99)));
  REFUSED(cudaMemcpy2D(x, 4, x + 32, 4, 8, 2, cudaMemcpyDeviceToDevice));
  REFUSED(cudaMemcpyToSymbol(sum, &number, sizeof number, sizeof number));
  REFUSED(cudaMemcpyToSymbol(sum, &number, sizeof number, 0, cudaMemcpyDeviceToHost));
  REFUSED(cudaGetSymbolAddress(&pointer, number));
  REFUSED(cudaStreamCreateWithFlags(&stream, 99));
  REFUSED(cudaFuncSetAttribute(fold, cudaFuncAttributeMaxDynamicSharedMemorySize, 1 << 30));
}

void refused_launches() {
  int* x = zeros();
  int digit = 1;
  void* arguments[] = {&x, &digit};
  fold<<<0, 1>>>(x, 1);
  REFUSED(cudaPeekAtLastError());
  fold<<<1, 1025>>>(x, 1);
  REFUSED(cudaPeekAtLastError());
  fold<<<dim3(1, 65536), 1>>>(x, 1);
  REFUSED(cudaPeekAtLastError());
  fold<<<1, 1, 1 << 20>>>(x, 1);
  REFUSED(cudaPeekAtLastError());
  through_shared<<<1, 256, 1024>>>(x, 255);  // above its bounds
  REFUSED(cudaPeekAtLastError());
  REFUSED(cudaLaunchCooperativeKernel(fold, 1 << 20, 1, arguments));
  EXPECT(fetch(x), 0);
}

// It outlasts later calls that succeed, and each thread has its own.
void last_error() {
  EXPECT(cudaSetDevice(1000), cudaErrorInvalidDevice);
  CALL(cudaDeviceSynchronize());
  std::thread([] { CALL(cudaGetLastError()); }).join();
  EXPECT(cudaPeekAtLastError(), cudaErrorInvalidDevice);
  EXPECT(cudaGetLastError(), cudaErrorInvalidDevice);
  CALL(cudaGetLastError());
}

// A kernel's fault stays. Whether the launch itself already reports it is a race, so that is not printed.
void fault() {
  void* pointer = nullptr;
  trap<<<1, 1>>>();
  cudaGetLastError();
  const cudaError_t status = cudaDeviceSynchronize();
  SHOW(status);
  EXPECT(status == cudaSuccess, false);
  SHOW(cudaGetLastError());
  SHOW(cudaGetLastError());
  EXPECT(cudaMalloc(&pointer, 4), status);
}

void reset() {
  int* x = zeros();
  CALL(cudaDeviceReset());
  CALL(cudaFree(nullptr));
  cudaPointerAttributes found = {};
  CALL(cudaPointerGetAttributes(&found, x));
  EXPECT(found.type, cudaMemoryTypeUnregistered);
  x = zeros();
  fold<<<1, 1>>>(x, 5);
  EXPECT(fetch(x), 5);
}

// The object is made after the runtime has started, and so is destroyed before that ends.
void destructors() {
  static struct Owner {
    int* x = zeros();
    ~Owner() { CALL(cudaFree(x)); }
  } owner;
}

}  // namespace sections

#define SECTION(name) {#name, sections::name}

// Returns 0 if there is such a section.
int run() {
  const struct { const char* name; void (*function)(); } all[] = {
      SECTION(error_names), SECTION(error_texts), SECTION(devices), SECTION(settings), SECTION(properties),
      SECTION(attributes), SECTION(allocations), SECTION(pinned_memory), SECTION(managed_memory), SECTION(pools),
      SECTION(copies), SECTION(symbols), SECTION(streams), SECTION(events_and_callbacks), SECTION(launches),
      SECTION(clusters), SECTION(functions), SECTION(entry_points), SECTION(refused_calls), SECTION(refused_launches),
      SECTION(last_error), SECTION(fault), SECTION(reset), SECTION(destructors),
  };
  setvbuf(stdout, nullptr, _IONBF, 0);  // so that a crash loses nothing
  for (const auto& section : all) {
    if (strcmp(section.name, getenv("SECTION"))) continue;
    if (section.function != sections::error_names) CALL(cudaFree(nullptr));
    section.function();
    puts("the end");
    return 0;
  }
  return 1;
}

int main() { return run(); }
