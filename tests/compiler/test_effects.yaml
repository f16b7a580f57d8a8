archs: [compute_90]
kernels:
  put: &k {source: test_effects.cu}
  mix: *k
  flip: *k
  trade: *k
  reset: *k
  push: *k
  peek: *k
  square: *k
  chatty: *k
  from_table: *k
  by_table: *k
  by_integer: *k
  scatter: *k
  by_struct: *k
  cheat: *k
  keep: *k
  copy_bytes: *k
  biased: *k
launchers:
  rewind_draws: *k
  draw: *k
  roll: *k
  report: *k
  fill_at: *k
  remember: *k
  fill_remembered: *k
  set_bias: *k
  staged: *k
  pure: *k
  launch_lengthy: *k
  complement: *k
  second: *k
