"""How a kernel fails."""

import enum


class Code(enum.IntEnum):
    """The values of CUresult that a launch can end with."""

    ILLEGAL_ADDRESS = 700
    LAUNCH_TIMEOUT = 702
    ASSERT = 710
    ILLEGAL_INSTRUCTION = 715
    MISALIGNED_ADDRESS = 716
    LAUNCH_FAILED = 719
    NOT_SUPPORTED = 801
    UNKNOWN = 999


class Fault(Exception):
    """Ends a launch. `lane` is the guilty thread's index in its block; `instruction` is filled in on the way out."""

    def __init__(self, code, message, lane=None):
        super().__init__(message)
        self.code = code
        self.lane = lane
        self.instruction = None


def unknown(what):
    """Return the fault for something that the interpreter does not implement."""
    return Fault(Code.ILLEGAL_INSTRUCTION, f"the interpreter does not know {what}")
