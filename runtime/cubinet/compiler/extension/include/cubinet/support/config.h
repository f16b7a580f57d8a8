// How PyTorch was built. An extension can link none of these libraries, so sources must take their other branch.
#pragma once

#define AT_BLAS_F2C() 0
#define AT_BLAS_USE_CBLAS_DOT() 0
#define AT_BUILD_WITH_BLAS() 0
#define AT_BUILD_WITH_LAPACK() 0
#define AT_CUDNN_ENABLED() 0
#define AT_CUSPARSELT_ENABLED() 0
#define AT_HIPSPARSELT_ENABLED() 0
#define AT_KLEIDIAI_ENABLED() 0
#define AT_MAGMA_ENABLED() 0
#define AT_MKL_ENABLED() 0
#define AT_MKL_SEQUENTIAL() 0
#define AT_MKLDNN_ACL_ENABLED() 0
#define AT_MKLDNN_ENABLED() 0
#define AT_NNPACK_ENABLED() 0
#define AT_POCKETFFT_ENABLED() 0
#define AT_ROCM_ENABLED() 0
#define AT_USE_EIGEN_SPARSE() 0
#define CAFFE2_STATIC_LINK_CUDA() 0

// `parallel_for` is written with OpenMP.
#define AT_PARALLEL_NATIVE 0
#define AT_PARALLEL_OPENMP 1
