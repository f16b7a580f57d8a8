version: 1
archs: [sm_80]  # the tests replace this with their GPU's

extensions:
  by_cubinet: {sources: [ops.cpp, ops.cu]}
