// PyTorch's C++ exceptions and warnings, and the macros that raise them.
#pragma once

#include <cubinet/support/text.h>

#include <exception>
#include <stdexcept>

namespace c10 {

struct SourceLocation {
    const char* function;
    const char* file;
    uint32_t line;
};

class Error : public std::exception {
public:
    explicit Error(std::string message, const std::string& backtrace = "", const void* caller = nullptr);
    Error(SourceLocation where, std::string message);

    const char* what() const noexcept override;
    const char* what_without_backtrace() const noexcept { return what(); }
    const std::string& msg() const { return message_; }
    const std::vector<std::string>& context() const { return context_; }
    void add_context(std::string context);
    // The exception that this becomes in Python: one of `builtins`, or a dotted name such as "torch.OutOfMemoryError".
    virtual const char* python_type() const noexcept { return "RuntimeError"; }

private:
    std::string message_;
    std::vector<std::string> context_;
    std::string with_context_;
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
CUBINET_ERROR_CLASS(BufferError, "BufferError")
CUBINET_ERROR_CLASS(SyntaxError, "SyntaxError")
CUBINET_ERROR_CLASS(LinAlgError, "torch.linalg.LinAlgError")
CUBINET_ERROR_CLASS(OutOfMemoryError, "torch.OutOfMemoryError")
CUBINET_ERROR_CLASS(CUDAError, "RuntimeError")
CUBINET_ERROR_CLASS(ErrorAlwaysShowCppStacktrace, "RuntimeError")
#undef CUBINET_ERROR_CLASS

class AcceleratorError : public Error {
public:
    AcceleratorError(SourceLocation where, int32_t code, const std::string& text) : Error(where, text), code_(code) {}
    int32_t get_error_code() const { return code_; }
    const char* python_type() const noexcept override { return "torch.AcceleratorError"; }

private:
    int32_t code_;
};

namespace detail {

// A check's message: its parts, or `fallback` if it has none.
inline const char* torchCheckMsgImpl(const char* fallback) { return fallback; }
inline const char* torchCheckMsgImpl(const char*, const char* only_part) { return only_part; }
template <class... Parts>
std::string torchCheckMsgImpl(const char*, const Parts&... parts) {
    return join_parts<typename Part<Parts>::type...>(parts...);
}

[[noreturn]] void torchCheckFail(const char* function, const char* file, uint32_t line, const char* message);
[[noreturn]] void torchCheckFail(const char* function, const char* file, uint32_t line, const std::string& message);

}  // namespace detail
}  // namespace c10

namespace cubinet {

// Gives a warning of one of Python's builtin categories. It throws if Python's filters make that an error.
void warn(const char* category, const char* file, uint32_t line, const std::string& message);

}  // namespace cubinet

#define C10_BUILD_ERROR(Class, message) ::c10::Class(::c10::SourceLocation{__func__, __FILE__, __LINE__}, message)
#define C10_THROW_ERROR(Class, message) throw C10_BUILD_ERROR(Class, message)
#define TORCH_RETHROW(error, ...) \
    do { \
        error.add_context(::c10::str(__VA_ARGS__)); \
        throw; \
    } while (false)

// Each check is a bare `if`, as PyTorch's is, since sources leave out the semicolon after one.
#define CUBINET_CHECK_MESSAGE(text, ...) \
    ::c10::detail::torchCheckMsgImpl("Expected " text " to be true, but got false.  (Could this error message be " \
                                     "improved?  If so, please report an enhancement request to PyTorch.)", \
                                     ##__VA_ARGS__)
#define CUBINET_FAIL(message) ::c10::detail::torchCheckFail(__func__, __FILE__, __LINE__, message)
#define TORCH_CHECK_MSG(condition, type, ...) CUBINET_CHECK_MESSAGE(#condition, ##__VA_ARGS__)
#define TORCH_CHECK(condition, ...) \
    if (C10_UNLIKELY_OR_CONST(!(condition))) { CUBINET_FAIL(TORCH_CHECK_MSG(condition, "", ##__VA_ARGS__)); }
#define TORCH_CHECK_WITH(Class, condition, ...) \
    if (C10_UNLIKELY_OR_CONST(!(condition))) { C10_THROW_ERROR(Class, TORCH_CHECK_MSG(condition, "", ##__VA_ARGS__)); }
#define TORCH_CHECK_WITH_MSG(Class, condition, type, ...) TORCH_CHECK_WITH(Class, condition, ##__VA_ARGS__)
#define TORCH_CHECK_INDEX(...) TORCH_CHECK_WITH(IndexError, __VA_ARGS__)
#define TORCH_CHECK_VALUE(...) TORCH_CHECK_WITH(ValueError, __VA_ARGS__)
#define TORCH_CHECK_TYPE(...) TORCH_CHECK_WITH(TypeError, __VA_ARGS__)
#define TORCH_CHECK_NOT_IMPLEMENTED(...) TORCH_CHECK_WITH(NotImplementedError, __VA_ARGS__)
#define TORCH_CHECK_LINALG(...) TORCH_CHECK_WITH(LinAlgError, __VA_ARGS__)
#define TORCH_CHECK_BUFFER(...) TORCH_CHECK_WITH(BufferError, __VA_ARGS__)
#define TORCH_CHECK_ALWAYS_SHOW_CPP_STACKTRACE(...) TORCH_CHECK_WITH(ErrorAlwaysShowCppStacktrace, __VA_ARGS__)
#define TORCH_CHECK_ARG(condition, number, ...) TORCH_CHECK(condition, "invalid argument ", number, ": ", __VA_ARGS__)
#ifdef __CUDACC__
#define TORCH_CHECK_IF_NOT_ON_CUDA(...)
#else
#define TORCH_CHECK_IF_NOT_ON_CUDA(...) TORCH_CHECK(__VA_ARGS__)
#endif
#define STD_TORCH_CHECK(condition, ...) \
    if (C10_UNLIKELY_OR_CONST(!(condition))) { \
        throw ::std::runtime_error( \
            CUBINET_CHECK_MESSAGE(#condition, __func__, ", ", __FILE__, ":", __LINE__, ", ", ##__VA_ARGS__)); \
    }

#define TORCH_INTERNAL_ASSERT(condition, ...) \
    if (C10_UNLIKELY_OR_CONST(!(condition))) { \
        CUBINET_FAIL(#condition " INTERNAL ASSERT FAILED at " C10_STRINGIZE(__FILE__) ":" C10_STRINGIZE(__LINE__) \
                     ", please report a bug to PyTorch. " + ::c10::str(__VA_ARGS__)); \
    }
#ifdef NDEBUG
#define TORCH_INTERNAL_ASSERT_DEBUG_ONLY(...) while (false) TORCH_INTERNAL_ASSERT(__VA_ARGS__)
#else
#define TORCH_INTERNAL_ASSERT_DEBUG_ONLY(...) TORCH_INTERNAL_ASSERT(__VA_ARGS__)
#endif

#define TORCH_WARN(...) ::cubinet::warn("UserWarning", __FILE__, __LINE__, ::c10::str(__VA_ARGS__));
#define TORCH_WARN_DEPRECATION(...) ::cubinet::warn("DeprecationWarning", __FILE__, __LINE__, ::c10::str(__VA_ARGS__));
// A flag, and not a static's initialiser, whose lock would be held while this thread waits for Python's.
#define TORCH_WARN_ONCE(...) \
    if (static bool cubinet_warned; !__atomic_exchange_n(&cubinet_warned, true, __ATOMIC_RELAXED)) { \
        TORCH_WARN(__VA_ARGS__) \
    }

// Older spellings.
#define AT_ASSERT(...) do { TORCH_INTERNAL_ASSERT(__VA_ARGS__) } while (false)
#define AT_ASSERTM(...) do { TORCH_INTERNAL_ASSERT(__VA_ARGS__) } while (false)
#define AT_ERROR(...) do { CUBINET_FAIL(::c10::str(__VA_ARGS__)); } while (false)
#define AT_INDEX_ERROR(...) C10_THROW_ERROR(IndexError, ::c10::str(__VA_ARGS__))
#define AT_CHECK TORCH_CHECK
#define AT_WARN TORCH_WARN
