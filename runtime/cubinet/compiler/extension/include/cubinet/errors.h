// PyTorch's C++ exceptions, and the macros that throw them.
#pragma once

#include <exception>
#include <string>

namespace c10 {

class Error : public std::exception {
public:
    explicit Error(std::string message) : message_(static_cast<std::string&&>(message)) {}
    const char* what() const noexcept override { return message_.c_str(); }
    // The exception that this becomes in Python: one of `builtins`, or a dotted name such as "torch.OutOfMemoryError".
    virtual const char* python_type() const noexcept { return "RuntimeError"; }

private:
    std::string message_;
};

#define CUBINET_ERROR_CLASS(Name, python_name) \
    class Name : public Error { \
    public: \
        using Error::Error; \
        const char* python_type() const noexcept override { return python_name; } \
    };
CUBINET_ERROR_CLASS(IndexError, "IndexError")
CUBINET_ERROR_CLASS(ValueError, "ValueError")
CUBINET_ERROR_CLASS(TypeError, "TypeError")
CUBINET_ERROR_CLASS(NotImplementedError, "NotImplementedError")
CUBINET_ERROR_CLASS(LinAlgError, "torch.linalg.LinAlgError")
CUBINET_ERROR_CLASS(OutOfMemoryError, "torch.OutOfMemoryError")
#undef CUBINET_ERROR_CLASS

}  // namespace c10
