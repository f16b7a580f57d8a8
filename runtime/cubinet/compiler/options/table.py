"""The table is in `nvcc_table`."""

from .nvcc_table import RULES

__all__ = ["RULES"]
