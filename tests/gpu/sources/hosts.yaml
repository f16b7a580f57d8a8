version: 1
archs: [sm_80]  # the tests replace this with their GPU's
options: [-std=c++17]

kernels:
  affine: &routes {source: routes.cu}
  append: {source: state.cu, template: {DIGIT: [1, 2]}, shard: 1, globals: [base]}
  report: &state {source: state.cu}

launchers:
  hold_up: *routes
  named_stream: *routes
  default_streams: *routes
  scratch_memory: *routes
  driver_function: *routes
  forked_stream: *routes
  blocking_stream: *routes
  other_thread: *routes
  host_memory: *routes
  host_function: *routes
  ignores_a_launch: *routes
  returns_an_error: *routes
  throws: *routes
  exits: *routes

  append_nine: *state
  count_calls: *state
  set_base: *state
  read_total: *state
