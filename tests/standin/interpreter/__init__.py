"""Runs PTX with NumPy: one block at a time, with one array element for each thread.

An unknown instruction and a stray or misaligned access are faults. It is no GPU: it says nothing about machine code,
races or the order of memory operations, and its approximate instructions are more exact than the hardware's. Blocks
run one after another, so clusters and grid-wide barriers are beyond it.

Each instruction is a function of `frame`, the call that is running, and `op`, the parsed instruction. `frame.lanes`
has the active threads, by their index in the block. An instruction's first operand is its destination, as in PTX.
"""

from . import floats, integers, matrices, moves, video, warps  # noqa: F401 (they fill the instruction table)
from .execution import run
from .fault import Code, Fault

__all__ = ["Code", "Fault", "run"]
