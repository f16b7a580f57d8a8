# A CUTLASS GEMM for Hopper, from the headers in the nvidia-cutlass package. It takes minutes to build.
#
#     pip install nvidia-cutlass
#     cubinet build examples/cutlass/hopper.yaml -o build/hopper.cubinet
#     python examples/cutlass/run.py build/hopper.cubinet
version: 1
archs: [sm_90a]
include_dirs: [{package: cutlass_library, path: source/include}]
options: [-std=c++17, --expt-relaxed-constexpr, -DNDEBUG]

launchers:
  gemm:
    source: hopper.cu
    function: example::hopper_gemm
    template:
      T: [cutlass::half_t]  # add cutlass::bfloat16_t for PyTorch's bfloat16
