version: 1
archs: [sm_80, sm_90, sm_100f, sm_120, compute_80]
options: [-std=c++17]

kernels:
  wmma_gemm:
    source: ../kernels/gemm.cuh
    function: demo::wmma_gemm
    template:
      T: [float, __half, __nv_bfloat16]
      BM: [64, 128]
      BN: [64, 128]
      BK: 32
      TRANS_B: false
    variants:
      - {TRANS_B: true}
      # For small batches through a linear layer.
      - {BM: 32, BN: 64, BK: 64, TRANS_B: true}
    # 128 x 128 takes 68 KiB of shared memory; the other tiles stay under 48 KiB.
    constants:
      smem: "sizeof(demo::GemmShared<T, BM, BN, BK, TRANS_B>)"
      threads: "demo::kGemmThreads<BM, BN>"
