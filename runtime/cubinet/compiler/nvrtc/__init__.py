"""Compiles a miss with NVRTC, where there is no nvcc. `include/` stands in for the standard library."""
