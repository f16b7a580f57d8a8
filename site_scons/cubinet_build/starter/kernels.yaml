# yaml-language-server: $schema=manifest.schema.json
version: 1
archs: [sm_80, sm_90, compute_75]  # sm_* is machine code; compute_* is PTX, for other GPUs and older drivers
options: [-std=c++17]

kernels:
  scale:
    source: scale.cuh
    template:  # in the order of the C++ parameters; lists multiply
      T: [float, double]
      BLOCK: [128, 256]
