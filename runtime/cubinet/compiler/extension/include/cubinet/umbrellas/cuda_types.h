// The CUDA headers that ATen/cuda/CUDAContext.h brings in, through those of cuBLAS and cuSPARSE.
#pragma once

#include <cuComplex.h>
#include <cuda.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>
#include <library_types.h>
