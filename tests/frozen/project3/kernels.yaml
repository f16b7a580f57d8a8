version: 2
archs: [sm_80, compute_80]
kernels:
  count:
    source: count.cu
    template: {BY: [1, 10]}
    globals: [total]
launchers:
  paint:
    source: paint.cu
    link: [clear.cu]
extensions:
  frozen_all._C:
    sources: [csrc/*.cpp, csrc/*.cu]
    defines: {SPACE: frozen_bundle}
    options: -O3
    cxx_options: -Os
