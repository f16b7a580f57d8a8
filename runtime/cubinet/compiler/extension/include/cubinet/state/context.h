// PyTorch's settings. Each is read from, or written to, the PyTorch that is running.
#pragma once

#include <cubinet/tensor.h>

namespace at {

enum class Float32MatmulPrecision { HIGHEST, HIGH, MEDIUM };

class Context {
public:
    // The names are those of the functions in `torch._C`, after "_get_" or "_set_".
#define CUBINET_SETTING(getter, setter, name) \
    bool getter() const { return get(name); } \
    void setter(bool enabled) { set(name, enabled); }
    CUBINET_SETTING(userEnabledCuDNN, setUserEnabledCuDNN, "cudnn_enabled")
    CUBINET_SETTING(userEnabledMkldnn, setUserEnabledMkldnn, "mkldnn_enabled")
    CUBINET_SETTING(benchmarkCuDNN, setBenchmarkCuDNN, "cudnn_benchmark")
    CUBINET_SETTING(deterministicCuDNN, setDeterministicCuDNN, "cudnn_deterministic")
    CUBINET_SETTING(allowTF32CuDNN, setAllowTF32CuDNN, "cudnn_allow_tf32")
    CUBINET_SETTING(allowTF32CuBLAS, setAllowTF32CuBLAS, "cublas_allow_tf32")
    CUBINET_SETTING(deterministicFillUninitializedMemory, setDeterministicFillUninitializedMemory,
                    "deterministic_fill_uninitialized_memory")
#undef CUBINET_SETTING
    bool allowFP16ReductionCuBLAS() const { return get("cublas_allow_fp16_reduced_precision_reduction"); }
    bool allowBF16ReductionCuBLAS() const { return get("cublas_allow_bf16_reduced_precision_reduction"); }
    bool userEnabledFlashSDP() const { return get("flash_sdp_enabled"); }
    bool userEnabledMemEfficientSDP() const { return get("mem_efficient_sdp_enabled"); }
    bool userEnabledMathSDP() const { return get("math_sdp_enabled"); }
    Float32MatmulPrecision float32MatmulPrecision() const;
    void setFloat32MatmulPrecision(const std::string& precision);

    bool deterministicAlgorithms() const { return get("deterministic_algorithms"); }
    bool deterministicAlgorithmsWarnOnly() const { return get("deterministic_algorithms_warn_only"); }
    void setDeterministicAlgorithms(bool enabled, bool warn_only);
    // Throws, or warns, if only deterministic algorithms are allowed.
    static void alertNotDeterministic(std::string_view caller);

    const Generator& defaultGenerator(Device device);
    void lazyInitCUDA();
    void lazyInitDevice(DeviceType type) {
        if (type == kCUDA) lazyInitCUDA();
    }
    static bool hasCUDA();
    static Device getDeviceFromPtr(void* data, DeviceType type);

private:
    static bool get(const char* name);
    static void set(const char* name, bool enabled);
};

Context& globalContext();
inline void init() {}
inline bool hasCUDA() { return Context::hasCUDA(); }
size_t getNumGPUs();
void manual_seed(uint64_t seed);

namespace autocast {

bool is_autocast_enabled(DeviceType type);
void set_autocast_enabled(DeviceType type, bool enabled);
ScalarType get_autocast_dtype(DeviceType type);
void set_autocast_dtype(DeviceType type, ScalarType dtype);
bool is_autocast_cache_enabled();
void set_autocast_cache_enabled(bool enabled);
void clear_cache();

inline bool is_enabled() { return is_autocast_enabled(kCUDA); }
inline void set_enabled(bool enabled) { set_autocast_enabled(kCUDA, enabled); }
inline bool is_cpu_enabled() { return is_autocast_enabled(kCPU); }
inline void set_cpu_enabled(bool enabled) { set_autocast_enabled(kCPU, enabled); }
inline ScalarType get_autocast_gpu_dtype() { return get_autocast_dtype(kCUDA); }
inline ScalarType get_autocast_cpu_dtype() { return get_autocast_dtype(kCPU); }
inline ScalarType get_lower_precision_fp_from_device_type(DeviceType type) { return get_autocast_dtype(type); }

bool is_eligible(const Tensor& tensor, DeviceType type = kCUDA);
// Casts a tensor if autocast would. Unlike PyTorch's, it casts a weight again each time.
Tensor cached_cast(ScalarType dtype, const Tensor& tensor, DeviceType type = kCUDA);
std::optional<Tensor> cached_cast(ScalarType dtype, const std::optional<Tensor>& tensor, DeviceType type = kCUDA);
std::vector<Tensor> cached_cast(ScalarType dtype, TensorList tensors, DeviceType type = kCUDA);

}  // namespace autocast
}  // namespace at

namespace torch::cuda {
DeviceIndex device_count();
inline bool is_available() { return device_count() > 0; }
bool cudnn_is_available();
void manual_seed(uint64_t seed);
void manual_seed_all(uint64_t seed);
void synchronize(int64_t device_index = -1);
}  // namespace torch::cuda
