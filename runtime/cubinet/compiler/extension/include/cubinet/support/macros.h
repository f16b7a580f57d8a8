// PyTorch's namespaces, its version, and its macros for attributes and launch bounds.
#pragma once

#include <cassert>
#include <cstddef>
#include <cstdint>

// The release whose operators and numbers these headers have. Sources branch on it to choose between spellings, so it
// describes the headers, and not the PyTorch that will be running.
#define TORCH_VERSION_MAJOR 2
#define TORCH_VERSION_MINOR 14
#define TORCH_VERSION_PATCH 0
#define TORCH_VERSION_ABI_TAG 0
#define TORCH_VERSION "2.14.0"
#define TORCH_ABI_VERSION ((0ULL + TORCH_VERSION_MAJOR) << 56 | (0ULL + TORCH_VERSION_MINOR) << 48)

namespace c10::cuda {}
namespace at { using namespace c10; }
namespace at::cuda { using namespace c10::cuda; }
namespace caffe2 { using namespace c10; }
namespace torch { using namespace at; }
namespace torch::headeronly { using namespace c10; }

// An extension is one library, so nothing needs exporting.
#define C10_API
#define C10_CUDA_API
#define CAFFE2_API
#define TORCH_API
#define TORCH_CUDA_CPP_API
#define TORCH_CUDA_CU_API
#define TORCH_PYTHON_API
#define C10_EXPORT __attribute__((visibility("default")))
#define C10_IMPORT C10_EXPORT
#define C10_HIDDEN __attribute__((visibility("hidden")))

#define C10_STRINGIZE_IMPL(x) #x
#define C10_STRINGIZE(x) C10_STRINGIZE_IMPL(x)
#define C10_CONCATENATE_IMPL(a, b) a##b
#define C10_CONCATENATE(a, b) C10_CONCATENATE_IMPL(a, b)
#define C10_MACRO_EXPAND(x) x
#define C10_EXPAND_MSVC_WORKAROUND(x) x
#define C10_UID __COUNTER__
#define C10_ANONYMOUS_VARIABLE(prefix) C10_CONCATENATE(prefix, __COUNTER__)

#define C10_LIKELY(condition) (__builtin_expect(static_cast<bool>(condition), 1))
#define C10_UNLIKELY(condition) (__builtin_expect(static_cast<bool>(condition), 0))
#define C10_NOINLINE __attribute__((noinline))
#define C10_ALWAYS_INLINE_ATTRIBUTE __attribute__((always_inline))
#define C10_ALWAYS_INLINE C10_ALWAYS_INLINE_ATTRIBUTE inline
#define C10_ALWAYS_INLINE_UNLESS_MOBILE C10_ALWAYS_INLINE
#define C10_ATTR_VISIBILITY_HIDDEN C10_HIDDEN
#define C10_ERASE C10_ALWAYS_INLINE C10_HIDDEN
#define C10_NODISCARD [[nodiscard]]
#define C10_FALLTHROUGH [[fallthrough]]
#define C10_UNUSED __attribute__((unused))
#define C10_USED __attribute__((used))
#define C10_RESTRICT __restrict
#define C10_LIFETIMEBOUND
#define C10_DEPRECATED [[deprecated]]
#define C10_DEPRECATED_MESSAGE(message) [[deprecated(message)]]
#define C10_DEFINE_DEPRECATED_USING(Name, Type) using Name [[deprecated]] = Type;
#define C10_DISABLE_COPY_AND_ASSIGN(Class) \
    Class(const Class&) = delete; \
    Class& operator=(const Class&) = delete
#define CONSTEXPR_EXCEPT_WIN_CUDA constexpr
#define C10_HOST_CONSTEXPR constexpr
#define __ubsan_ignore_float_divide_by_zero__
#define __ubsan_ignore_undefined__
#define __ubsan_ignore_signed_int_overflow__
#define __ubsan_ignore_pointer_overflow__
#define __ubsan_ignore_function__

#define C10_CLANG_DIAGNOSTIC_PUSH()
#define C10_CLANG_DIAGNOSTIC_POP()
#define C10_CLANG_DIAGNOSTIC_IGNORE(flag)
#define C10_CLANG_HAS_WARNING(flag) 0
#define CUBINET_PRAGMA(text) _Pragma(#text)
#define C10_DIAGNOSTIC_PUSH_AND_IGNORED_IF_DEFINED(flag) \
    CUBINET_PRAGMA(GCC diagnostic push) \
    CUBINET_PRAGMA(GCC diagnostic ignored "-Wpragmas") CUBINET_PRAGMA(GCC diagnostic ignored flag)
#define C10_DIAGNOSTIC_POP() CUBINET_PRAGMA(GCC diagnostic pop)

#define C10_WARP_SIZE 32
#define C10_WARP_SIZE_STATIC 32
#define C10_HIP_HOST_DEVICE

#ifdef __CUDACC__
#define C10_HOST_DEVICE __host__ __device__
#define C10_HOST __host__
#define C10_DEVICE __device__
#define C10_UNLIKELY_OR_CONST(condition) (condition)  // lets nvcc see that a check of `false` does not return

#if __CUDA_ARCH__ == 750
constexpr uint32_t CUDA_MAX_THREADS_PER_SM = 1024;
#elif __CUDA_ARCH__ == 860 || __CUDA_ARCH__ == 870 || __CUDA_ARCH__ == 890 || __CUDA_ARCH__ == 1200
constexpr uint32_t CUDA_MAX_THREADS_PER_SM = 1536;
#else
constexpr uint32_t CUDA_MAX_THREADS_PER_SM = 2048;
#endif
constexpr uint32_t CUDA_MAX_THREADS_PER_BLOCK = 1024;
constexpr uint32_t CUDA_THREADS_PER_BLOCK_FALLBACK = 256;

// Launch bounds that are cut down to what the target allows.
#define C10_MAX_THREADS_PER_BLOCK(threads) \
    ((threads) > CUDA_MAX_THREADS_PER_BLOCK ? CUDA_THREADS_PER_BLOCK_FALLBACK : (threads))
#define C10_MIN_BLOCKS_PER_SM(threads, blocks) \
    ((threads) * (blocks) > CUDA_MAX_THREADS_PER_SM ? (CUDA_MAX_THREADS_PER_SM - 1) / (threads) + 1 : (blocks))
#define C10_LAUNCH_BOUNDS_0 __launch_bounds__(256, 4)
#define C10_LAUNCH_BOUNDS_1(threads) __launch_bounds__(C10_MAX_THREADS_PER_BLOCK(threads))
#define C10_LAUNCH_BOUNDS_2(threads, blocks) \
    __launch_bounds__(C10_MAX_THREADS_PER_BLOCK(threads), C10_MIN_BLOCKS_PER_SM(threads, blocks))
#else
#define C10_HOST_DEVICE
#define C10_HOST
#define C10_DEVICE
#define C10_UNLIKELY_OR_CONST(condition) C10_UNLIKELY(condition)
#endif

// Unlike `assert`, a kernel's assertions stay under NDEBUG, where <cassert> does not declare this.
#ifdef NDEBUG
extern "C" C10_HOST_DEVICE void __assert_fail(const char*, const char*, unsigned int, const char*) noexcept
    __attribute__((noreturn));
#endif
#define CUDA_KERNEL_ASSERT_MSG(condition, message) \
    if (C10_UNLIKELY(!(condition))) { __assert_fail(message, __FILE__, __LINE__, __func__); }
#define CUDA_KERNEL_ASSERT(condition) CUDA_KERNEL_ASSERT_MSG(condition, #condition)
#define CUDA_KERNEL_ASSERT_VERBOSE(condition, ...) CUDA_KERNEL_ASSERT_MSG(condition, #condition)
#define CUDA_KERNEL_ASSERT_PRINTF(condition, format, ...) \
    if (C10_UNLIKELY(!(condition))) { \
        printf("[CUDA_KERNEL_ASSERT] " __FILE__ ":" C10_STRINGIZE(__LINE__) ": %s: block: [%d,%d,%d], " \
               "thread: [%d,%d,%d]: Assertion failed: `" #condition "`: " format "\n", \
               __func__, blockIdx.x, blockIdx.y, blockIdx.z, threadIdx.x, threadIdx.y, threadIdx.z, ##__VA_ARGS__); \
        __assert_fail(#condition, __FILE__, __LINE__, __func__); \
    }
