version: 1
archs: [sm_80, compute_80]
options: [-std=c++17]
kernels:
  plain:
    source: plain.cu
  scale:
    source: scale.cu
    function: ns::scale
    include_dirs: [include]
    headers: [include/*.inc]
    template:
      T: [float, "unsigned  int"]
      N: [1, 2]
    defines: {STEP: 1}
    variants:
      - {T: double, N: 1 + 2}
    exclude:
      - {T: unsigned int, N: 2}
      - {T: double, arch: sm_80}
    signature: T*, T
    globals: [ns::bias]
    constants: {bytes: sizeof(T) * N}
    budget: {spills: 0}
    shard: 16
