version: 1
archs: [sm_80, sm_90, sm_100f, sm_120, compute_80]
options: [-std=c++17]

kernels:
  row_scan:
    source: ../kernels/scan.cuh
    function: demo::row_scan
    template:
      T: [float, __half, __nv_bfloat16]
      OP: [demo::Add, demo::Max, demo::Min]
      BLOCK: [32, 64, 128, 256]
      EXCLUSIVE: false
    variants:
      # Exclusive sums, for every T and BLOCK above.
      - {OP: demo::Add, EXCLUSIVE: true}
      # Running products, which soon overflow __half.
      - {T: float, OP: demo::Mul}
      - {T: __nv_bfloat16, OP: demo::Mul}
