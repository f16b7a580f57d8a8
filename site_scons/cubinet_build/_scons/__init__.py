"""The SCons tool. Only `internals` uses what SCons does not document."""

from .tool import kernel_bundle, kernel_wheel

__all__ = ["kernel_bundle", "kernel_wheel"]
