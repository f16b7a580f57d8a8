// The kinds of generator. All of their state is PyTorch's, so C++ and Python draw from one sequence.
#pragma once

#include <cubinet/state/philox_state.h>
#include <cubinet/tensor.h>

#include <mutex>

namespace c10 {

struct GeneratorImpl {
    explicit GeneratorImpl(const cubinet::Object& generator);
    virtual ~GeneratorImpl() = default;

    const cubinet::Object& object() const { return object_; }
    Device device() const { return device_; }
    uint64_t seed();
    uint64_t current_seed() const;
    void set_current_seed(uint64_t seed);
    uint64_t get_offset() const;
    void set_offset(uint64_t offset);

    // Sources lock this. Each method is atomic without it.
    std::mutex mutex_;

private:
    friend struct at::Generator;

    cubinet::Object object_;
    Device device_;
    int64_t references_ = 1;
};

}  // namespace c10

namespace at {

struct CPUGeneratorImpl : GeneratorImpl {
    using GeneratorImpl::GeneratorImpl;
    static DeviceType device_type() { return kCPU; }

    uint32_t random();
    uint64_t random64();
};

struct CUDAGeneratorImpl : GeneratorImpl {
    using GeneratorImpl::GeneratorImpl;
    static DeviceType device_type() { return kCUDA; }

    uint64_t philox_offset_per_thread() const { return get_offset(); }
    void set_philox_offset_per_thread(uint64_t offset) { set_offset(offset); }
    // Reserves `increment` numbers for each thread of a kernel.
    PhiloxCudaState philox_cuda_state(uint64_t increment);
    // The same, as a seed and an offset. It throws while a graph is being captured.
    std::pair<uint64_t, uint64_t> philox_engine_inputs(uint64_t increment);
};

using CPUGenerator = CPUGeneratorImpl;
using CUDAGenerator = CUDAGeneratorImpl;

namespace detail {
const Generator& getDefaultCPUGenerator();
Generator createCPUGenerator(uint64_t seed = default_rng_seed_val);
void check_generator_type(const std::optional<Generator>& generator, DeviceType type);
}  // namespace detail

namespace cuda::detail {
const Generator& getDefaultCUDAGenerator(DeviceIndex device = -1);
Generator createCUDAGenerator(DeviceIndex device = -1);
}  // namespace cuda::detail

// It takes a CPU generator's seed, or a CUDA one's device.
template <class Impl, class... Arguments>
Generator make_generator(Arguments... arguments) {
    if constexpr (std::is_same_v<Impl, CPUGeneratorImpl>) return detail::createCPUGenerator(arguments...);
    else return cuda::detail::createCUDAGenerator(arguments...);
}

template <class Impl>
Impl* check_generator(const std::optional<Generator>& generator) {
    detail::check_generator_type(generator, Impl::device_type());
    return generator->get<Impl>();
}

template <class Impl>
Impl* get_generator_or_default(const std::optional<Generator>& generator, const Generator& otherwise) {
    return check_generator<Impl>(generator && generator->defined() ? *generator : otherwise);
}

}  // namespace at
