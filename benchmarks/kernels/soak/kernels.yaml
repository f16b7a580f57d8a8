archs: [sm_90]
kernels:
  plain: {source: plain.cu, template: {N: [0, 1, 2, 3]}, archs: [sm_80, sm_90]}
  linked: {source: linked.cu, template: {N: [0, 1, 2, 3]}, link: offset.cu}
launchers:
  launcher: {source: launcher.cu, template: {N: [0, 1, 2, 3]}}
extensions:
  extension: {sources: [extension.cu, start.cpp]}
