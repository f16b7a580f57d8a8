# A device-wide algorithm of CUB, whose headers come with the CUDA toolkit:
#
#     cubinet build examples/cub/sum.yaml -o build/sum.cubinet
#     python examples/cub/run.py build/sum.cubinet
version: 1
archs: [sm_80, compute_80]
options: [-std=c++17]

launchers:
  sum:
    source: sum.cu
    function: example::sum
    template:
      T: [float, int]
