"""Compiles a job with nvcc. Start at `stages`."""
