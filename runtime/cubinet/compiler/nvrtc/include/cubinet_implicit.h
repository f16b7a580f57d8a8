// What nvcc gives every source without an #include, through cuda_runtime.h.
#pragma once
#include <cassert>
#include <climits>
#include <cmath>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <limits>
#include <type_traits>
#include <utility>
#if __has_include(<cuda_device_runtime_api.h>)
#define __CUDA_INCLUDE_COMPILER_INTERNAL_HEADERS__  // as cuda_runtime.h does, or crt/host_defines.h warns
#include <cuda_device_runtime_api.h>
#undef __CUDA_INCLUDE_COMPILER_INTERNAL_HEADERS__
#endif
