// Guards that change the current device or stream for a scope. They do nothing for the CPU, and need no CUDA header.
#pragma once

#include <cubinet/tensors/device.h>

#include <optional>

namespace c10 {

class DeviceGuard {
public:
    explicit DeviceGuard(Device device);
    DeviceGuard(const DeviceGuard&) = delete;
    DeviceGuard& operator=(const DeviceGuard&) = delete;
    ~DeviceGuard();

    // The type of device must stay the same.
    void reset_device(Device device);
    void set_index(DeviceIndex index) { reset_device(Device(original_.type(), index)); }
    Device original_device() const { return original_; }
    Device current_device() const { return current_; }

private:
    Device original_, current_;
};

// It also makes the stream's device the current one.
class StreamGuard {
public:
    explicit StreamGuard(Stream stream);
    StreamGuard(const StreamGuard&) = delete;
    StreamGuard& operator=(const StreamGuard&) = delete;
    ~StreamGuard();

    void reset_stream(Stream stream);
    Stream original_stream() const { return original_; }
    Stream current_stream() const { return current_; }
    Device original_device() const { return device_.original_device(); }
    Device current_device() const { return device_.current_device(); }

private:
    DeviceGuard device_;
    Stream original_;  // of the original device
    Stream replaced_;  // of the current device
    Stream current_;
};

class OptionalDeviceGuard {
public:
    explicit OptionalDeviceGuard() {}
    explicit OptionalDeviceGuard(std::optional<Device> device);
    explicit OptionalDeviceGuard(Device device) : OptionalDeviceGuard(std::optional<Device>(device)) {}
    OptionalDeviceGuard(const OptionalDeviceGuard&) = delete;
    OptionalDeviceGuard& operator=(const OptionalDeviceGuard&) = delete;
    ~OptionalDeviceGuard() { reset(); }

    void reset_device(Device device);
    void reset();
    std::optional<Device> original_device() const;
    std::optional<Device> current_device() const;

private:
    bool is_set_ = false;
    union {
        DeviceGuard guard_;
    };
};

class OptionalStreamGuard {
public:
    explicit OptionalStreamGuard() {}
    explicit OptionalStreamGuard(std::optional<Stream> stream);
    explicit OptionalStreamGuard(Stream stream) : OptionalStreamGuard(std::optional<Stream>(stream)) {}
    OptionalStreamGuard(const OptionalStreamGuard&) = delete;
    OptionalStreamGuard& operator=(const OptionalStreamGuard&) = delete;
    ~OptionalStreamGuard() { reset(); }

    void reset_stream(Stream stream);
    void reset();
    std::optional<Stream> original_stream() const;
    std::optional<Stream> current_stream() const;

private:
    bool is_set_ = false;
    union {
        StreamGuard guard_;
    };
};

}  // namespace c10
