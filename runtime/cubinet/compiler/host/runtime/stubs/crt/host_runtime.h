// Shadows the toolkit's header of this name, which only the launch stubs that nvcc generates include.
#pragma GCC system_header
#include_next <crt/host_runtime.h>

#if defined(__cudaRegisterEntry) && !defined(cubinet_list)
#include "../cubinet_symbol.h"

// A library can have a device module for each translation unit. This string says which has this unit's symbols.
#ifndef cubinet_unit
#define cubinet_unit ""
#endif

// Kernels and variables become rows of a table, where nvcc would register them with calls. So the build can read
// which host function stands for which kernel, and nothing refers to the fatbin, which the linker drops.
#define cubinet_list(cubinet_address, cubinet_text) \
    do { \
        static cubinet_symbol cubinet_row __attribute__((__used__, __aligned__(8), __section__(".cubinet_symbols"))) = \
            {(const void*)(cubinet_address), cubinet_text "\0" cubinet_unit, 0, 0}; \
    } while (0)

#undef __cudaRegisterEntry
#undef __cudaRegisterVariable
#undef __cudaRegisterManagedVariable
#undef __cudaRegisterBinary
#undef ____cudaRegisterLinkedBinary
#define __cudaRegisterEntry(handle, function, name, ...) cubinet_list(function, #name)
#define __cudaRegisterVariable(handle, variable, ...) \
    cubinet_list(__builtin_addressof(__host##variable), __name##variable)
#define __cudaRegisterManagedVariable(...)
#define __cudaRegisterBinary(list) ((void (*)(void**))(list))(0)
#define ____cudaRegisterLinkedBinary(list) __cudaRegisterBinary(list)

// A failed launch is reported unless the launcher looks at its status. cubinet_seen notes the look. It is declared
// pure so that the compiler drops the call wherever nothing uses the status.
extern "C" {
cudaError_t cubinet_seen(cudaError_t) __attribute__((__pure__, __nothrow__));
cudaError_t cubinet_launch(const void*, dim3, dim3, void**, size_t, cudaStream_t);
cudaError_t cubinet_launch_cooperative(const void*, dim3, dim3, void**, size_t, cudaStream_t);
cudaError_t cubinet_launch_configured(const cudaLaunchConfig_t*, const void*, void**);

#define cubinet_inline extern inline __attribute__((__gnu_inline__, __always_inline__)) cudaError_t
#define cubinet_watch(cubinet_name, cubinet_unseen) \
    cubinet_inline cubinet_name(const void* cubinet_kernel, dim3 cubinet_grid, dim3 cubinet_block, \
                                void** cubinet_values, size_t cubinet_shared, cudaStream_t cubinet_stream) { \
        return cubinet_seen(cubinet_unseen(cubinet_kernel, cubinet_grid, cubinet_block, cubinet_values, \
                                           cubinet_shared, cubinet_stream)); \
    }
#define cubinet_watch_configured(cubinet_name) \
    cubinet_inline cubinet_name(const cudaLaunchConfig_t* cubinet_config, const void* cubinet_kernel, \
                                void** cubinet_values) { \
        return cubinet_seen(cubinet_launch_configured(cubinet_config, cubinet_kernel, cubinet_values)); \
    }

cubinet_watch(cudaLaunchKernel_ptsz, cubinet_launch)
cubinet_watch(cudaLaunchCooperativeKernel_ptsz, cubinet_launch_cooperative)
cubinet_watch_configured(cudaLaunchKernelExC_ptsz)
#if !defined(CUDA_API_PER_THREAD_DEFAULT_STREAM) && !defined(cubinet_per_thread)  // else the toolkit defines these
cubinet_watch(cudaLaunchKernel, cubinet_launch)
cubinet_watch(cudaLaunchCooperativeKernel, cubinet_launch_cooperative)
cubinet_watch_configured(cudaLaunchKernelExC)
#endif
}
#endif
