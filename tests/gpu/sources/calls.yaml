version: 1
archs: [sm_80]  # the tests replace this with their GPU's
options: [-std=c++17]

launchers:
  run: {source: calls.cu}
