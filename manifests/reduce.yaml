version: 1
archs: [sm_80, sm_90, sm_100f, sm_120, compute_80]
options: [-std=c++17]

kernels:
  block_sum:
    source: ../kernels/reduce.cuh
    function: demo::block_sum
    template:
      T: [float, __half, __nv_bfloat16]
      BLOCK: [64, 128, 256, 512, 1024]
    # Each value of a define has CUB parsed once more per architecture. Template values cost far less.
    defines:
      UNROLL: [2, 4]
    exclude:
      - {BLOCK: 64, UNROLL: 2}

  row_reduce:
    source: ../kernels/reduce.cuh
    function: demo::row_reduce
    template:
      T: [float, __half, __nv_bfloat16]
      OP: [demo::Add, demo::Max, demo::Min]
      BLOCK: [32, 64, 128, 256, 512]
    # A scalar is a default, so callers can leave it out. This one shares a shard with block_sum.
    defines:
      UNROLL: 4
