/* The calls of the CUDA runtime that PyTorch needs to allocate, copy, order and capture, made on the stand-in driver.
 *
 * It is preloaded, since the real runtime needs the driver's private tables. The runtime's error numbers and handles
 * are the driver's. PyTorch's own kernels do not run, and say nothing of it: only its copies and zeroing have effect.
 */
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <string.h>

#define TRY(call) do { int status_ = (call); if (status_) return (cudaError_t)status_; } while (0)
/* A runtime function that is one driver call, in the primary context unless the thread has another. */
#define FORWARD(name, parameters, call) cudaError_t name parameters { TRY(enter()); return (cudaError_t)(call); }

enum { MAX_GPUS = 16 };

cudaError_t cudaSetDevice(int device) {
    static CUcontext primaries[MAX_GPUS];
    TRY(cuInit(0));
    if (device < 0 || device >= MAX_GPUS) return cudaErrorInvalidDevice;
    if (!primaries[device]) TRY(cuDevicePrimaryCtxRetain(&primaries[device], device));
    return (cudaError_t)cuCtxSetCurrent(primaries[device]);
}

static cudaError_t enter(void) {
    CUcontext context;
    TRY(cuInit(0));
    TRY(cuCtxGetCurrent(&context));
    return context ? cudaSuccess : cudaSetDevice(0);
}

cudaError_t cudaGetDevice(int *device) {
    if (cuCtxGetDevice(device)) *device = 0;
    return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int *count) {
    TRY(cuInit(0));
    return (cudaError_t)cuDeviceGetCount(count);
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *properties, int device) {
    memset(properties, 0, sizeof *properties);
    TRY(cuInit(0));
    TRY(cuDeviceGetName(properties->name, sizeof properties->name, device));
    TRY(cuDeviceTotalMem(&properties->totalGlobalMem, device));
#define ASK(member, name) TRY(cuDeviceGetAttribute(&properties->member, CU_DEVICE_ATTRIBUTE_##name, device))
    ASK(major, COMPUTE_CAPABILITY_MAJOR);
    ASK(minor, COMPUTE_CAPABILITY_MINOR);
    ASK(multiProcessorCount, MULTIPROCESSOR_COUNT);
    ASK(maxThreadsPerBlock, MAX_THREADS_PER_BLOCK);
    ASK(maxThreadsPerMultiProcessor, MAX_THREADS_PER_MULTIPROCESSOR);
    ASK(warpSize, WARP_SIZE);
    return cudaSuccess;
}

/* Each call here returns its own error. */
cudaError_t cudaGetLastError(void) { return cudaSuccess; }

cudaError_t cudaDriverGetVersion(int *version) { return (cudaError_t)cuDriverGetVersion(version); }

cudaError_t cudaGetDriverEntryPointByVersion(const char *name, void **function, unsigned version,
                                             unsigned long long flags, enum cudaDriverEntryPointQueryResult *result) {
    return (cudaError_t)cuGetProcAddress(name, function, version, flags, (CUdriverProcAddressQueryResult *)result);
}

/* Memory that CUDA does not know is no error: it has the type 0, which is cudaMemoryTypeUnregistered. */
cudaError_t cudaPointerGetAttributes(struct cudaPointerAttributes *attributes, const void *pointer) {
    unsigned is_managed;
    CUpointer_attribute names[] = {
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE,  CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
        CU_POINTER_ATTRIBUTE_HOST_POINTER, CU_POINTER_ATTRIBUTE_IS_MANAGED,
    };
    void *values[] = {
        &attributes->type, &attributes->device, &attributes->devicePointer, &attributes->hostPointer, &is_managed,
    };
    TRY(enter());
    TRY(cuPointerGetAttributes(sizeof names / sizeof *names, names, values, (CUdeviceptr)pointer));
    if (is_managed) attributes->type = cudaMemoryTypeManaged;
    return cudaSuccess;
}

FORWARD(cudaDeviceSynchronize, (void), cuCtxSynchronize())
FORWARD(cudaDeviceGetStreamPriorityRange, (int *least, int *greatest), cuCtxGetStreamPriorityRange(least, greatest))

FORWARD(cudaMalloc, (void **pointer, size_t size), cuMemAlloc((CUdeviceptr *)pointer, size))
FORWARD(cudaFree, (void *pointer), cuMemFree((CUdeviceptr)pointer))
FORWARD(cudaMemGetInfo, (size_t *available, size_t *total), cuMemGetInfo(available, total))
FORWARD(cudaMemcpyAsync, (void *to, const void *from, size_t size, enum cudaMemcpyKind kind, cudaStream_t stream),
        cuMemcpyAsync((CUdeviceptr)to, (CUdeviceptr)from, size, stream))
FORWARD(cudaMemsetAsync, (void *to, int value, size_t size, cudaStream_t stream),
        cuMemsetD8Async((CUdeviceptr)to, value, size, stream))

FORWARD(cudaStreamCreateWithPriority, (cudaStream_t *stream, unsigned flags, int priority),
        cuStreamCreateWithPriority(stream, flags, priority))
FORWARD(cudaStreamSynchronize, (cudaStream_t stream), cuStreamSynchronize(stream))
FORWARD(cudaStreamWaitEvent, (cudaStream_t stream, cudaEvent_t event, unsigned flags),
        cuStreamWaitEvent(stream, event, flags))
FORWARD(cudaEventCreateWithFlags, (cudaEvent_t *event, unsigned flags), cuEventCreate(event, flags))
FORWARD(cudaEventRecord, (cudaEvent_t event, cudaStream_t stream), cuEventRecord(event, stream))
FORWARD(cudaEventRecordWithFlags, (cudaEvent_t event, cudaStream_t stream, unsigned flags),
        cuEventRecordWithFlags(event, stream, flags))
FORWARD(cudaEventQuery, (cudaEvent_t event), cuEventQuery(event))
FORWARD(cudaEventDestroy, (cudaEvent_t event), cuEventDestroy(event))

FORWARD(cudaThreadExchangeStreamCaptureMode, (enum cudaStreamCaptureMode *mode),
        cuThreadExchangeStreamCaptureMode((CUstreamCaptureMode *)mode))
FORWARD(cudaStreamBeginCapture, (cudaStream_t stream, enum cudaStreamCaptureMode mode),
        cuStreamBeginCapture(stream, (CUstreamCaptureMode)mode))
FORWARD(cudaStreamEndCapture, (cudaStream_t stream, cudaGraph_t *graph), cuStreamEndCapture(stream, graph))
FORWARD(cudaStreamIsCapturing, (cudaStream_t stream, enum cudaStreamCaptureStatus *status),
        cuStreamIsCapturing(stream, (CUstreamCaptureStatus *)status))
FORWARD(cudaStreamGetCaptureInfo,
        (cudaStream_t stream, enum cudaStreamCaptureStatus *status, unsigned long long *id, cudaGraph_t *graph,
         const cudaGraphNode_t **nodes, const cudaGraphEdgeData **edges, size_t *count),
        cuStreamGetCaptureInfo(stream, (CUstreamCaptureStatus *)status, (cuuint64_t *)id, graph, nodes,
                               (const CUgraphEdgeData **)edges, count))
FORWARD(cudaGraphGetNodes, (cudaGraph_t graph, cudaGraphNode_t *nodes, size_t *count),
        cuGraphGetNodes(graph, nodes, count))
FORWARD(cudaGraphInstantiateWithFlags, (cudaGraphExec_t *executable, cudaGraph_t graph, unsigned long long flags),
        cuGraphInstantiateWithFlags(executable, graph, flags))
FORWARD(cudaGraphLaunch, (cudaGraphExec_t executable, cudaStream_t stream), cuGraphLaunch(executable, stream))
FORWARD(cudaGraphDestroy, (cudaGraph_t graph), cuGraphDestroy(graph))
FORWARD(cudaGraphExecDestroy, (cudaGraphExec_t executable), cuGraphExecDestroy(executable))
