version: 1
archs: [sm_80, sm_90, sm_100f, sm_120, compute_80]
options: [-std=c++17]

x-types: &types [float, __half, __nv_bfloat16]

# These entries have the same source, defines and options, so they compile together.
kernels:
  axpy:
    source: ../kernels/elementwise.cuh
    function: demo::axpy
    template:
      T: *types

  unary:
    source: ../kernels/elementwise.cuh
    function: demo::unary
    template:
      T: *types
      OP:
        - demo::Relu
        - demo::Relu6
        - demo::LeakyRelu
        - demo::Elu
        - demo::Sigmoid
        - demo::Tanh
        - demo::Silu
        - demo::Gelu
        - demo::Softplus
        - demo::Abs
        - demo::Square
        - demo::Sqrt
        - demo::Exp
        - demo::Log

  binary:
    source: ../kernels/elementwise.cuh
    function: demo::binary
    template:
      T: *types
      OP:
        - demo::Add
        - demo::Sub
        - demo::Mul
        - demo::Div
        - demo::Min
        - demo::Max
        - demo::Gated<demo::Sigmoid>
        - demo::Gated<demo::Silu>
        - demo::Gated<demo::Gelu>

  cast:
    source: ../kernels/elementwise.cuh
    function: demo::cast
    template: [FROM, TO]
    variants:
      - {FROM: float, TO: __half}
      - {FROM: float, TO: __nv_bfloat16}
      - {FROM: __half, TO: float}
      - {FROM: __half, TO: __nv_bfloat16}
      - {FROM: __nv_bfloat16, TO: float}
      - {FROM: __nv_bfloat16, TO: __half}
