// Where a tensor is: its device, and the streams of that.
#pragma once

#include <cubinet/bridge/object.h>
#include <cubinet/support/macros.h>

#include <cstdint>
#include <iosfwd>
#include <string>

namespace c10 {

enum class DeviceType : int8_t {
    CPU, CUDA, MKLDNN, OPENGL, OPENCL, IDEEP, HIP, FPGA, MAIA, XLA, Vulkan, Metal, XPU, MPS, Meta, HPU, VE, Lazy, IPU,
    MTIA, PrivateUse1, COMPILE_TIME_MAX_DEVICE_TYPES
};

constexpr DeviceType kCPU = DeviceType::CPU;
constexpr DeviceType kCUDA = DeviceType::CUDA;
constexpr DeviceType kHIP = DeviceType::HIP;
constexpr DeviceType kFPGA = DeviceType::FPGA;
constexpr DeviceType kMAIA = DeviceType::MAIA;
constexpr DeviceType kXLA = DeviceType::XLA;
constexpr DeviceType kVulkan = DeviceType::Vulkan;
constexpr DeviceType kMetal = DeviceType::Metal;
constexpr DeviceType kXPU = DeviceType::XPU;
constexpr DeviceType kMPS = DeviceType::MPS;
constexpr DeviceType kMeta = DeviceType::Meta;
constexpr DeviceType kHPU = DeviceType::HPU;
constexpr DeviceType kVE = DeviceType::VE;
constexpr DeviceType kLazy = DeviceType::Lazy;
constexpr DeviceType kIPU = DeviceType::IPU;
constexpr DeviceType kMTIA = DeviceType::MTIA;
constexpr DeviceType kPrivateUse1 = DeviceType::PrivateUse1;
constexpr int COMPILE_TIME_MAX_DEVICE_TYPES = static_cast<int>(DeviceType::COMPILE_TIME_MAX_DEVICE_TYPES);

std::string DeviceTypeName(DeviceType type, bool lower_case = false);
inline bool isValidDeviceType(DeviceType type) {
    return type >= kCPU && type < DeviceType::COMPILE_TIME_MAX_DEVICE_TYPES;
}
std::ostream& operator<<(std::ostream& out, DeviceType type);

// Calls `_` with each test that a device and a tensor have, and the type that it is for.
#define CUBINET_DEVICE_TESTS(_) \
    _(is_cpu, CPU) _(is_cuda, CUDA) _(is_hip, HIP) _(is_maia, MAIA) _(is_xla, XLA) _(is_vulkan, Vulkan) \
    _(is_metal, Metal) _(is_xpu, XPU) _(is_mps, MPS) _(is_meta, Meta) _(is_hpu, HPU) _(is_ve, VE) _(is_lazy, Lazy) \
    _(is_ipu, IPU) _(is_mtia, MTIA) _(is_privateuseone, PrivateUse1)

using DeviceIndex = int8_t;

struct Device final {
    using Type = DeviceType;

    Device(DeviceType type, DeviceIndex index = -1) : type_(type), index_(index) {}
    Device(const std::string& text);  // such as "cuda:1"

    DeviceType type() const noexcept { return type_; }
    DeviceIndex index() const noexcept { return index_; }
    bool has_index() const noexcept { return index_ != -1; }
    void set_index(DeviceIndex index) { index_ = index; }
    bool supports_as_strided() const noexcept { return type_ != kIPU && type_ != kXLA && type_ != kLazy; }
    std::string str() const;
    bool operator==(const Device& other) const noexcept { return type_ == other.type_ && index_ == other.index_; }
    bool operator!=(const Device& other) const noexcept { return !(*this == other); }
    cubinet::Value value() const { return cubinet::value::device(static_cast<int>(type_), index_); }

#define CUBINET_TEST(name, Type) \
    bool name() const noexcept { return type_ == DeviceType::Type; }
    CUBINET_DEVICE_TESTS(CUBINET_TEST)
#undef CUBINET_TEST

private:
    DeviceType type_;
    DeviceIndex index_;
};

std::ostream& operator<<(std::ostream& out, const Device& device);

using StreamId = int64_t;

struct StreamData3 {
    StreamId stream_id;
    DeviceIndex device_index;
    DeviceType device_type;
};

// A stream of any kind of device, by PyTorch's number for it.
class Stream final {
public:
    enum Unsafe { UNSAFE };
    enum Default { DEFAULT };

    explicit Stream(Unsafe, Device device, StreamId id) : device_(device), id_(id) {}
    explicit Stream(Default, Device device) : device_(device), id_(0) {}
    explicit Stream(const cubinet::Object& stream);
    cubinet::Object object() const;

    Device device() const noexcept { return device_; }
    DeviceType device_type() const noexcept { return device_.type(); }
    DeviceIndex device_index() const noexcept { return device_.index(); }
    StreamId id() const noexcept { return id_; }
    bool query() const;
    void synchronize() const;
    template <class Event>
    void wait(const Event& event) const {
        event.block(*this);
    }

    bool operator==(const Stream& other) const noexcept { return device_ == other.device_ && id_ == other.id_; }
    bool operator!=(const Stream& other) const noexcept { return !(*this == other); }
    uint64_t hash() const noexcept { return static_cast<uint64_t>(id_) * 256 + static_cast<uint8_t>(device_index()); }
    StreamData3 pack3() const { return {id_, device_index(), device_type()}; }
    static Stream unpack3(StreamId id, DeviceIndex index, DeviceType type) { return Stream(UNSAFE, {type, index}, id); }

private:
    Device device_;
    StreamId id_;
};

std::ostream& operator<<(std::ostream& out, const Stream& stream);

}  // namespace c10

template <>
struct std::hash<c10::Device> {
    size_t operator()(c10::Device device) const noexcept {
        return static_cast<size_t>(device.type()) << 16 | static_cast<uint8_t>(device.index());
    }
};

template <>
struct std::hash<c10::Stream> {
    size_t operator()(c10::Stream stream) const noexcept { return stream.hash(); }
};
