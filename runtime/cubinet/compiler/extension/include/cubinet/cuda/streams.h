// PyTorch's current GPU, its streams, and their guards.
#pragma once

#include <c10/cuda/CUDAException.h>
#include <c10/util/ArrayRef.h>
#include <cubinet/state/guards.h>
#include <cuda_runtime_api.h>

#include <tuple>
#include <vector>

namespace c10::cuda {

DeviceIndex device_count() noexcept;
DeviceIndex device_count_ensure_non_zero();
DeviceIndex current_device();
void set_device(DeviceIndex device);
void device_synchronize();
DeviceIndex ExchangeDevice(DeviceIndex device);
// The same, but it makes no context on a GPU that has none.
DeviceIndex MaybeExchangeDevice(DeviceIndex device);
cudaError_t GetDeviceCount(int* count);
cudaError_t GetDevice(DeviceIndex* device);
cudaError_t SetDevice(DeviceIndex device);
cudaError_t MaybeSetDevice(DeviceIndex device);
void stream_synchronize(cudaStream_t stream);
void memcpy_and_sync(void* to, const void* from, int64_t size, cudaMemcpyKind kind, cudaStream_t stream);

class CUDAStream {
public:
    enum Unchecked { UNCHECKED };

    explicit CUDAStream(Stream stream);
    explicit CUDAStream(Unchecked, Stream stream) : CUDAStream(stream) {}
    CUDAStream(Stream stream, cudaStream_t handle) : stream_(stream), handle_(handle) {}

    cudaStream_t stream() const { return handle_; }
    operator cudaStream_t() const { return handle_; }
    Stream unwrap() const { return stream_; }
    operator Stream() const { return stream_; }
    bool operator==(const CUDAStream& other) const noexcept { return stream_ == other.stream_; }
    bool operator!=(const CUDAStream& other) const noexcept { return stream_ != other.stream_; }

    DeviceType device_type() const { return kCUDA; }
    DeviceIndex device_index() const { return stream_.device_index(); }
    Device device() const { return stream_.device(); }
    StreamId id() const { return stream_.id(); }
    bool query() const;
    void synchronize() const;
    bool is_capturing() const;
    int priority() const;
    static std::tuple<int, int> priority_range();  // the least, and the greatest

    StreamData3 pack3() const { return stream_.pack3(); }
    static CUDAStream unpack3(StreamId id, DeviceIndex index, DeviceType type) {
        return CUDAStream(Stream::unpack3(id, index, type));
    }

private:
    Stream stream_;
    cudaStream_t handle_;
};

// A device of -1 is the current one.
CUDAStream getCurrentCUDAStream(DeviceIndex device = -1);
CUDAStream getDefaultCUDAStream(DeviceIndex device = -1);
CUDAStream getStreamFromPool(bool is_high_priority = false, DeviceIndex device = -1);
CUDAStream getStreamFromPool(int priority, DeviceIndex device = -1);
CUDAStream getStreamFromExternal(cudaStream_t handle, DeviceIndex device);
void setCurrentCUDAStream(CUDAStream stream);
std::ostream& operator<<(std::ostream& out, const CUDAStream& stream);

// Returns the device, or throws if it is no GPU.
Device checked_gpu(Device device);

struct CUDAGuard : DeviceGuard {
    explicit CUDAGuard(DeviceIndex index) : DeviceGuard(Device(kCUDA, index)) {}
    explicit CUDAGuard(Device device) : DeviceGuard(checked_gpu(device)) {}
    void set_device(Device device) { reset_device(device); }
};

struct OptionalCUDAGuard : OptionalDeviceGuard {
    explicit OptionalCUDAGuard() {}
    explicit OptionalCUDAGuard(std::optional<Device> device) {
        if (device) set_device(*device);
    }
    explicit OptionalCUDAGuard(std::optional<DeviceIndex> index) {
        if (index) set_index(*index);
    }
    void set_device(Device device) { reset_device(device); }
    void reset_device(Device device) { OptionalDeviceGuard::reset_device(checked_gpu(device)); }
    void set_index(DeviceIndex index) { reset_device(Device(kCUDA, index)); }
};

struct CUDAStreamGuard : StreamGuard {
    explicit CUDAStreamGuard(Stream stream) : StreamGuard(stream) { checked_gpu(stream.device()); }
    CUDAStream original_stream() const { return CUDAStream(StreamGuard::original_stream()); }
    CUDAStream current_stream() const { return CUDAStream(StreamGuard::current_stream()); }
};

struct OptionalCUDAStreamGuard : OptionalStreamGuard {
    using OptionalStreamGuard::OptionalStreamGuard;
    std::optional<CUDAStream> original_stream() const;
    std::optional<CUDAStream> current_stream() const;
};

// Sets the current stream of each stream's device, and leaves the current device alone.
class CUDAMultiStreamGuard {
public:
    explicit CUDAMultiStreamGuard(ArrayRef<CUDAStream> streams);
    CUDAMultiStreamGuard(const CUDAMultiStreamGuard&) = delete;
    CUDAMultiStreamGuard& operator=(const CUDAMultiStreamGuard&) = delete;
    ~CUDAMultiStreamGuard();

private:
    std::vector<CUDAStream> replaced_;
};

}  // namespace c10::cuda

namespace at::cuda {
using namespace c10::cuda;
}

template <>
struct std::hash<c10::cuda::CUDAStream> {
    size_t operator()(c10::cuda::CUDAStream stream) const noexcept { return stream.unwrap().hash(); }
};
