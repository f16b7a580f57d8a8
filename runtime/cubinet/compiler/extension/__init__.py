"""Compiles PyTorch extensions against cubinet's own headers, which are in `include/cubinet`."""
