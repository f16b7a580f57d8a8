// Launchers for test_lifetimes.py. Those that check themselves return 0, or the line of the check that failed.
#include <cuda.h>
#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>

#include <atomic>
#include <cassert>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <functional>
#include <future>
#include <latch>
#include <mutex>
#include <shared_mutex>
#include <stdexcept>
#include <thread>

#define CHECK(...) if (!(__VA_ARGS__)) return __LINE__
#define OK(...) CHECK((__VA_ARGS__) == 0)

__global__ void idle(int) {}

// Without CUDA.
int count_up() { static int count; return ++count; }
int count_gpus() { int count = -1; cudaGetDeviceCount(&count); return count; }
int current_gpu() { int device = -1; cudaGetDevice(&device); return device; }
void launch() { idle<<<1, 1>>>(0); }

// The last error.
void bad_copy() { cudaMemcpy(nullptr, nullptr, 1, static_cast<cudaMemcpyKind>(9)); }
int last_error() { return cudaGetLastError(); }

// Workers.
void in_thread(int device) {
    std::thread([=] {
        if (device >= 0) cudaSetDevice(device);
        std::async(std::launch::async, launch).get();
        launch();
    }).join();
}

void in_pthread(int) {
    pthread_t thread;
    pthread_create(&thread, nullptr, [](void*) -> void* { launch(); launch(); return nullptr; }, nullptr);
    pthread_join(thread, nullptr);
}

static void misbehave(int how) {
    if (how == 0) launch();
    if (how == 1) exit(3);
    assert(how != 2);
    if (how == 3) throw std::runtime_error("no such tile");
    if (how == 4) idle<<<1, 2000>>>(0);
}

struct Pool {
    std::mutex mutex;
    std::condition_variable changed;
    std::function<void()> task;
    bool is_closed = false;
    std::thread thread{[this] {
        std::unique_lock<std::mutex> lock(mutex);
        for (;;) {
            changed.wait(lock, [this] { return task || is_closed; });
            if (is_closed) return;
            task();
            task = nullptr;
            changed.notify_all();
        }
    }};

    void run(std::function<void()> next) {
        std::unique_lock<std::mutex> lock(mutex);
        task = next;
        changed.notify_all();
        changed.wait(lock, [this] { return !task; });
    }

    ~Pool() {
        std::unique_lock<std::mutex> lock(mutex);
        is_closed = true;
        changed.notify_all();
        lock.unlock();
        thread.join();
    }
};

void in_pool(int how) {
    static Pool pool;
    pool.run([=] { misbehave(how); });
}

void joined(int how) { std::thread(misbehave, how).join(); }

void promised(int how) {
    std::promise<void> done;
    std::thread thread([&] { misbehave(how); done.set_value(); });
    done.get_future().wait();
    thread.join();
}

void polled(int how) {
    std::atomic<bool> done{false};
    std::thread thread([&] { misbehave(how); done = true; });
    while (!done) std::this_thread::yield();
    thread.join();
}

void latched(int how) {
    std::latch done(1);
    std::thread thread([&] { misbehave(how); done.count_down(); });
    done.wait();
    thread.join();
}

void posted(int how) {
    sem_t done;
    sem_init(&done, 0, 0);
    std::thread thread([&] { misbehave(how); sem_post(&done); });
    sem_wait(&done);
    thread.join();
}

// Its worker is still busy with a local variable when it exits.
void exits_early(int* finished) {
    int local = 7;
    std::thread thread([&] {
        std::this_thread::sleep_for(std::chrono::milliseconds(30));
        *finished = local;
    });
    exit(1);
}

// Returns once `*arrived` says that two calls are running, and both have launched from the one pool.
void meets_in_pool(std::atomic<int>* arrived) {
    static std::mutex turn;
    for (++*arrived; *arrived < 2;) std::this_thread::yield();
    { std::lock_guard<std::mutex> lock(turn); in_pool(0); }
    for (++*arrived; *arrived < 4;) std::this_thread::yield();
}

// Locks.
int holds_locks(int status) {
    static std::shared_mutex written, read;
    static std::timed_mutex timed;
    static std::recursive_mutex recursive;
    static std::mutex tried, many[40];
    static std::once_flag once;
    CHECK(written.try_lock() && read.try_lock() && tried.try_lock() && timed.try_lock_for(std::chrono::seconds(1)));
    read.unlock();
    read.lock_shared();
    CHECK(recursive.try_lock() && recursive.try_lock());
    for (std::mutex& mutex : many) CHECK(mutex.try_lock());
    bool has_run = false;
    std::call_once(once, [&] { if (status) exit(status); has_run = true; });
    CHECK(has_run);
    return 0;
}

// Destructors.
static void check(cudaError_t status) { if (status) exit(status); }

struct Workspace {
    void* data;
    Workspace() { check(cudaMalloc(&data, 1 << 20)); }
    ~Workspace() {
        check(cudaSetDevice(0));
        check(cudaDeviceSynchronize());
        check(cudaFree(data));
        puts("freed");
    }
};
struct Quitter { ~Quitter() { exit(9); } };

void per_thread() { thread_local Workspace workspace; thread_local Quitter quitter; }
long used_memory() { size_t available, total; cudaMemGetInfo(&available, &total); return total - available; }

void per_process() {
    static std::ofstream out("out.txt");
    static int once = atexit([] { puts("handler"); });
    static Workspace workspace;
    static Quitter quitter;
    out << "written" << once;
    in_pool(0);
}

// Its handler makes no CUDA call.
void says_goodbye() {
    launch();
    atexit([] { puts("goodbye"); });
}

// Its handlers make no CUDA call but to a function that was looked up in the driver.
void cleans_up_in_the_driver() {
    static void* driver = dlopen("libcuda.so.1", RTLD_NOW);
    static auto wait = reinterpret_cast<CUresult (*)()>(dlsym(driver, "cuCtxSynchronize"));
    static auto free_memory = reinterpret_cast<CUresult (*)(void*)>(dlsym(driver, "cuMemFree_v2"));
    static void* data;
    cudaMalloc(&data, 4);
    atexit([] { printf("freed %d\n", free_memory(data)); });
    atexit([] { printf("waited %d\n", wait()); });
}

// After a fault.
__global__ void trap() { __trap(); }
void faults() { trap<<<1, 1>>>(); }
int waits() { return cudaDeviceSynchronize(); }

// Streams and the smaller calls.
int forks_and_joins(unsigned flags) {
    static cudaStream_t side;
    cudaEvent_t event;
    if (!side) OK(cudaStreamCreateWithFlags(&side, flags));
    OK(cudaEventCreate(&event) || cudaEventRecord(event) || cudaStreamWaitEvent(side, event));
    idle<<<1, 1, 0, side>>>(0);
    OK(cudaGetLastError() || cudaEventRecord(event, side) || cudaStreamWaitEvent(nullptr, event));
    return cudaEventDestroy(event);
}

void two_streams(cudaStream_t first) {
    cudaStream_t second;
    cudaStreamCreate(&second);
    for (cudaStream_t stream : {first, second, first, second}) idle<<<1, 1, 0, stream>>>(0);
}

int looked_up(CUdeviceptr data) {
    void* library = dlopen("libcuda.so.1", RTLD_NOW);
    auto find = reinterpret_cast<decltype(&cuGetProcAddress)>(dlsym(library, "cuGetProcAddress_v2"));
    void *fill, *fill_now;
    OK(find("cuMemsetD8Async", &fill, 12000, 0, nullptr) || find("cuMemsetD8", &fill_now, 12000, 0, nullptr));
    OK(reinterpret_cast<decltype(&cuMemsetD8Async)>(fill)(data, 0, 4, nullptr));
    OK(reinterpret_cast<decltype(&cuMemsetD8)>(fill_now)(data, 0, 4));
    return reinterpret_cast<decltype(&cuStreamSynchronize)>(dlsym(library, "cuStreamSynchronize"))(nullptr);
}

int peer_copy() {
    void *here, *there;
    OK(cudaSetDevice(1) || cudaMalloc(&there, 4) || cudaSetDevice(0) || cudaMalloc(&here, 4));
    OK(cudaDeviceEnablePeerAccess(1, 0));
    CHECK(cudaDeviceEnablePeerAccess(1, 0) == cudaErrorPeerAccessAlreadyEnabled);
    CHECK(cudaMemcpyPeer(here, 0, there, 2, 4) == cudaErrorInvalidDevice);
    return cudaMemcpyPeer(here, 0, there, 1, 4) || cudaDeviceDisablePeerAccess(1);
}

int resets() {
    void *kept, *freed;
    cudaEvent_t event;
    OK(cudaMalloc(&kept, 4096) || cudaMalloc(&freed, 64) || cudaFree(freed) || cudaEventCreate(&event));
    OK(cudaDeviceReset());
    CHECK(cudaEventQuery(event) == cudaErrorInvalidResourceHandle);
    return cudaDeviceReset();
}

int small_calls() {
    int* managed;
    OK(cudaMallocManaged(&managed, 64));
#if CUDART_VERSION >= 13000
    cudaMemLocation gpu = {cudaMemLocationTypeDevice, 0};
    OK(cudaMemAdvise(managed, 64, cudaMemAdviseSetReadMostly, gpu) || cudaMemPrefetchAsync(managed, 64, gpu, 0));
#else
    OK(cudaMemAdvise(managed, 64, cudaMemAdviseSetReadMostly, 0) || cudaMemPrefetchAsync(managed, 64, 0));
#endif
    cudaFuncCache cache;
    cudaSharedMemConfig banks;
    OK(cudaDeviceSetCacheConfig(cudaFuncCachePreferL1) || cudaDeviceGetCacheConfig(&cache));
    OK(cudaDeviceSetSharedMemConfig(cudaSharedMemBankSizeEightByte) || cudaDeviceGetSharedMemConfig(&banks));
    CHECK(cache == cudaFuncCachePreferL1 && banks == cudaSharedMemBankSizeFourByte);
    CHECK(cudaFuncSetAttribute(idle, cudaFuncAttributeMax, 0) == cudaErrorInvalidValue);
    cudaDeviceProp properties;
    OK(cudaGetDeviceProperties(&properties, 0));
    CHECK(properties.maxTexture2D[0] == 131072 && properties.maxTexture2D[1] == 65536);
    auto note = [](cudaStream_t stream, cudaError_t status, void* to) { *static_cast<int*>(to) = !stream && !status; };
    OK(cudaStreamAddCallback(nullptr, note, managed, 0));
    CHECK(*managed == 1);
    return cudaLaunchHostFunc(nullptr, [](void*) { abort(); }, nullptr);
}
