version: 1
archs: [sm_80, sm_90, sm_100f, sm_120, compute_80]
options: [-std=c++17]

kernels:
  transpose:
    source: ../kernels/transpose.cuh
    function: demo::transpose
    template:
      T: [float, __half, __nv_bfloat16]
      TILE: [16, 32, 64]
      BLOCK_Y: [4, 8, 16]
    exclude:
      - {TILE: 64, BLOCK_Y: 4}
    # Far above what a copy needs: this catches a mistake, not a new compiler's choices.
    budget: {registers: 128, spills: 0, shared: 32768}
