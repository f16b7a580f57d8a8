version: 1
archs: [sm_80, sm_90, sm_100f, sm_120, compute_80]
options: [-std=c++17]

kernels:
  stencil:
    source: ../kernels/stencil.cuh
    function: demo::stencil
    template:
      T: [float, __half, __nv_bfloat16]
      RADIUS: [1, 2, 3, 4]
      EDGE: [demo::Edge::zero, demo::Edge::clamp, demo::Edge::wrap, demo::Edge::mirror]
    globals: [demo::table]  # 9 x 9 floats
    constants:
      tile: demo::kStencilTile
