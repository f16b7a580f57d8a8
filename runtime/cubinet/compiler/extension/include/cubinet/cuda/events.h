// CUDAEvent, and the capture of graphs.
#pragma once

#include <cubinet/cuda/streams.h>

namespace c10 {
using CaptureId_t = unsigned long long;
}

namespace c10::cuda {

// The event is made when it is first recorded, on that stream's GPU.
class CUDAEvent {
public:
    CUDAEvent() noexcept = default;
    CUDAEvent(unsigned flags) noexcept : flags_(flags) {}
    CUDAEvent(CUDAEvent&& other) noexcept { *this = static_cast<CUDAEvent&&>(other); }
    CUDAEvent& operator=(CUDAEvent&& other) noexcept;
    ~CUDAEvent();

    cudaEvent_t event() const { return event_; }
    operator cudaEvent_t() const { return event_; }
    friend bool operator<(const CUDAEvent& left, const CUDAEvent& right) { return left.event_ < right.event_; }
    bool isCreated() const { return event_ != nullptr; }
    DeviceIndex device_index() const { return device_; }
    std::optional<Device> device() const;

    void record() { record(getCurrentCUDAStream()); }
    void record(const CUDAStream& stream);
    void recordOnce(const CUDAStream& stream) {
        if (!event_) record(stream);
    }
    // Makes the stream wait for the event.
    void block(const CUDAStream& stream) const;
    bool query() const;
    void synchronize() const;
    float elapsed_time(const CUDAEvent& end) const;  // in milliseconds

private:
    unsigned flags_ = cudaEventDisableTiming;
    DeviceIndex device_ = -1;
    cudaEvent_t event_ = nullptr;
};

using c10::CaptureId_t;

enum class CaptureStatus : int {
    None = cudaStreamCaptureStatusNone,
    Active = cudaStreamCaptureStatusActive,
    Invalidated = cudaStreamCaptureStatusInvalidated
};

std::ostream& operator<<(std::ostream& out, CaptureStatus status);
CaptureStatus captureStatusMayInitCtx(cudaStream_t stream);
std::optional<CaptureId_t> captureIdMayInitCtx(cudaStream_t stream);
std::optional<CaptureId_t> currentStreamCaptureIdMayInitCtx();
inline CaptureStatus currentStreamCaptureStatusMayInitCtx() { return captureStatusMayInitCtx(getCurrentCUDAStream()); }
inline bool isStreamCapturingMayInitCtx(cudaStream_t stream) {
    return captureStatusMayInitCtx(stream) == CaptureStatus::Active;
}

class CUDAStreamCaptureModeGuard {
public:
    CUDAStreamCaptureModeGuard(cudaStreamCaptureMode mode);
    CUDAStreamCaptureModeGuard(const CUDAStreamCaptureModeGuard&) = delete;
    CUDAStreamCaptureModeGuard& operator=(const CUDAStreamCaptureModeGuard&) = delete;
    ~CUDAStreamCaptureModeGuard() { cudaThreadExchangeStreamCaptureMode(&other_mode_); }

private:
    cudaStreamCaptureMode other_mode_;
};

}  // namespace c10::cuda

namespace at::cuda {
CaptureStatus currentStreamCaptureStatus();
void assertNotCapturing(const std::string& attempt);
}  // namespace at::cuda
