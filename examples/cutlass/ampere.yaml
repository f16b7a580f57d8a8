# A CUTLASS GEMM for Ampere and later, from the headers in the nvidia-cutlass package:
#
#     pip install nvidia-cutlass
#     cubinet build examples/cutlass/ampere.yaml -o build/ampere.cubinet
#     python examples/cutlass/run.py build/ampere.cubinet
version: 1
archs: [sm_80, compute_80]
include_dirs: [{package: cutlass_library, path: source/include}]
options: [-std=c++17, --expt-relaxed-constexpr, -DNDEBUG]

launchers:
  gemm:
    source: ampere.cu
    function: example::ampere_gemm
    template:
      T: [cutlass::half_t]  # add cutlass::bfloat16_t for PyTorch's bfloat16
      TILE: 128
