"""Compiles host code, and links it with cubinet's own CUDA runtime. A new CUDA call goes in `runtime/`."""
