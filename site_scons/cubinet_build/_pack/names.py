"""The names that a wheel's module may not take."""

from __future__ import annotations

import sys

from cubinet.base import ArgumentError

# A wheel is installed on any Python, so these count too: those that only some versions have, or do not list.
_STANDARD_ELSEWHERE = """
    aifc annotationlib asynchat asyncore audioop binhex cgi cgitb chunk compression crypt distutils imghdr imp lib2to3
    mailcap msilib nis nntplib ossaudiodev pipes profiling sitecustomize smtpd sndhdr spwd sunau telnetlib test tomllib
    usercustomize uu xdrlib
"""
_DEPENDENCIES = ("blake3", "packaging", "pygments", "pyyaml", "rich", "scons", "tomli", "urllib3", "yaml")


def check_module(name: str, module: str) -> None:
    """Raise `ArgumentError` if the wheel `name`, imported as `module`, would hide a module or be hidden by one."""
    module = module.lower()
    if module in ("cubinet", "cubinet_build"):
        raise ArgumentError(f"a wheel named '{name}' would replace cubinet itself")
    advice = f"try '{name}-kernels'"
    if module in _DEPENDENCIES:
        raise ArgumentError(f"a wheel named '{name}' would replace a package that cubinet needs; {advice}")
    standard_here = [standard.lower() for standard in sys.stdlib_module_names]
    if module in standard_here or module in _STANDARD_ELSEWHERE.split():
        raise ArgumentError(f"a wheel named '{name}' would have the name of one of Python's standard modules; {advice}")
