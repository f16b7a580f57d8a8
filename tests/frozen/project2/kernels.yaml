version: 1
options: -std=c++17 -gencode arch=compute_80,code=[sm_80,compute_80] -isystem include -include step.h -t 4 -Xcompiler -fPIC
kernels:
  fill:
    source: [types.cuh, fill.cu]
    code: using namespace lib;
    function: fill<Traits<T, W * 2>>
    template: {W: [1, 2], T: float}
    defines: {WIDE: [<undefined>, 1]}
  count:
    source: fill.cu
    function: lib::count
    template: {REST: ["", "int, float"], N: 3}
    requires: sm_90
    archs: [sm_80, "compute_90:sm_100"]
  linked:
    source: linked.cu
    link: [far.cu]
launchers:
  shift:
    source: shift.cu
    template: {T: float}
    host: [total]
