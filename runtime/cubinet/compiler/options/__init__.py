"""A user's nvcc options: how they are split into words, and what becomes of each. A new option is a row of `table`."""
