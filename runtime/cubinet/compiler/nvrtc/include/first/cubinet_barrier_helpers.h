// Under NVRTC, two of the toolkit's headers declare uint64_t as another type than nvcc has. Otherwise they include
// <stdint.h>, so they are read as if this were not NVRTC.
#pragma once
#include <cassert>
#include <nv/target>
#include <stdint.h>
#undef __CUDACC_RTC__
#include <cuda_awbarrier_helpers.h>
#include <cuda_pipeline_helpers.h>
#define __CUDACC_RTC__ 1
