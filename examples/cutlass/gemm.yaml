# A CUTLASS kernel, unmodified, from the headers in the nvidia-cutlass package:
#
#     pip install nvidia-cutlass
#     cubinet build examples/cutlass/gemm.yaml -o build/cutlass.cubinet
version: 1
archs: [sm_80]
include_dirs: [{package: cutlass_library, path: source/include}]
options: [-std=c++17, --expt-relaxed-constexpr]  # CUTLASS calls constexpr host functions in device code

kernels:
  gemm:
    source: gemm.cuh
    function: cutlass::Kernel
    template:
      GEMM:
        - "example::Gemm<cutlass::half_t, 128, 128, 3>"
        - "example::Gemm<cutlass::bfloat16_t, 64, 64, 4>"
    constants:
      smem: "sizeof(typename GEMM::SharedStorage)"
      threads: "GEMM::kThreadCount"
