// at::Tensor.
#pragma once

#include <cubinet/bridge/raised.h>
#include <cubinet/bridge/tensor_handle.h>

namespace at {

class Tensor {
public:
    Tensor() = default;
    explicit Tensor(cubinet::TensorHandle handle) : handle_(static_cast<cubinet::TensorHandle&&>(handle)) {}

    const cubinet::TensorHandle& handle() const { return handle_; }
    bool defined() const { return static_cast<bool>(handle_); }
    int64_t dim() const { return handle_.view().dimensions; }
    void* data_ptr() const { return handle_.view(CUBINET_DATA).data; }

private:
    cubinet::TensorHandle handle_;
};

}  // namespace at
