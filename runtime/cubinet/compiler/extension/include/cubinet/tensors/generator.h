// at::Generator: a reference to one of PyTorch's generators of random numbers. state/generators.h has its kinds.
#pragma once

#include <cubinet/tensors/device.h>

namespace c10 {
struct GeneratorImpl;
constexpr uint64_t default_rng_seed_val = 67280421310721;
}  // namespace c10

namespace at {

class Tensor;

struct Generator {
    Generator() = default;
    explicit Generator(const cubinet::Object& generator);
    Generator(const Generator& other);
    Generator& operator=(Generator other) noexcept;
    ~Generator();

    cubinet::Object object() const;
    bool defined() const { return impl_ != nullptr; }
    bool operator==(const Generator& other) const { return object().get() == other.object().get(); }
    bool operator!=(const Generator& other) const { return !(*this == other); }

    Device device() const;
    uint64_t seed();
    uint64_t current_seed() const;
    void set_current_seed(uint64_t seed);
    uint64_t get_offset() const;
    void set_offset(uint64_t offset);
    Tensor get_state() const;
    void set_state(const Tensor& state);
    Generator graphsafe_get_state() const;
    void graphsafe_set_state(const Generator& state);
    Generator clone() const;

    GeneratorImpl* unsafeGetGeneratorImpl() const { return impl_; }
    template <class Impl>
    Impl* get() const {
        return static_cast<Impl*>(impl_);
    }
    template <class Impl = GeneratorImpl>  // a template, so that this header need not include <mutex>
    auto& mutex() const {
        return get<Impl>()->mutex_;
    }

private:
    GeneratorImpl& impl() const;

    GeneratorImpl* impl_ = nullptr;
};

}  // namespace at
