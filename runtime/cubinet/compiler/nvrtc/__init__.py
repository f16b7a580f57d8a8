"""Compiles a miss with NVRTC, where there is no nvcc. Start at `compiler`. `include/` stands in for the C++ library."""
