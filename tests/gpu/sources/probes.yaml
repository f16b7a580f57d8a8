version: 1
archs: [sm_80]  # the tests replace this with their GPU's
options: [-std=c++17]

kernels:
  file_local: {source: probes.cu}
  anonymous: {source: probes.cu, template: {N: [2, 3]}}
  unmangled: {source: probes.cu}
  scalars: {source: probes.cu}
  over_aligned: {source: probes.cu, template: {ALIGN: [16, 32, 64, 128]}}
  weigh: {source: probes.cu, template: {SCALE: [1, 2]}, globals: [state::weights, state::launches]}
  reverse: {source: probes.cu}
  fold: {source: probes.cu}
  clustered: {source: probes.cu}
  rotate: {source: probes.cu}
  transpose_view: {source: probes.cu}
  fold_early: {source: probes.cu}
  load_box: {source: probes.cu}
