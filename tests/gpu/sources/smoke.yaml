version: 1
archs: [sm_80]  # the tests replace this with their GPU's

kernels:
  scale: {source: smoke.cu, globals: [offset]}
launchers:
  scale_twice: {source: smoke.cu}
