archs: [sm_80, compute_80]
kernels:
  fill:
    source: fill.cu
    template: {T: [float, int]}
