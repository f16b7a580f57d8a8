"""A wheel's platform tag, from the symbol versions that its host code needs. auditwheel cannot see into a bundle."""

from __future__ import annotations

from collections.abc import Iterable

from cubinet.base import BundleError
from cubinet.model import HostRequirements, host_requirements

# For each machine and glibc 2.N, oldest first: the newest GLIBCXX, CXXABI and GCC that all its distributions have.
# The tags are those that auditwheel gives. CUDA itself needs glibc 2.17.
_POLICIES: dict[str, dict[int, tuple[tuple[int, ...], ...]]] = {
    "x86_64": {
        17: ((3, 4, 19), (1, 3, 7), (4, 8, 0)),
        24: ((3, 4, 22), (1, 3, 10), (4, 8, 0)),
        26: ((3, 4, 22), (1, 3, 10), (4, 8, 0)),
        27: ((3, 4, 24), (1, 3, 11), (7, 0, 0)),
        28: ((3, 4, 24), (1, 3, 11), (7, 0, 0)),
        31: ((3, 4, 28), (1, 3, 12), (7, 0, 0)),
        34: ((3, 4, 29), (1, 3, 13), (7, 0, 0)),
        35: ((3, 4, 30), (1, 3, 13), (12, 0, 0)),
        36: ((3, 4, 30), (1, 3, 13), (12, 0, 0)),
        38: ((3, 4, 30), (1, 3, 13), (12, 0, 0)),
        39: ((3, 4, 33), (1, 3, 15), (14, 0, 0)),
        40: ((3, 4, 33), (1, 3, 15), (14, 0, 0)),
        41: ((3, 4, 33), (1, 3, 15), (14, 0, 0)),
    },
    "aarch64": {
        17: ((3, 4, 19), (1, 3, 7), (4, 7, 0)),
        24: ((3, 4, 22), (1, 3, 10), (4, 7, 0)),
        26: ((3, 4, 24), (1, 3, 11), (7, 0, 0)),
        27: ((3, 4, 24), (1, 3, 11), (7, 0, 0)),
        28: ((3, 4, 24), (1, 3, 11), (7, 0, 0)),
        31: ((3, 4, 28), (1, 3, 12), (7, 0, 0)),
        34: ((3, 4, 29), (1, 3, 13), (11, 0)),
        35: ((3, 4, 30), (1, 3, 13), (11, 0)),
        36: ((3, 4, 30), (1, 3, 13), (11, 0)),
        38: ((3, 4, 30), (1, 3, 13), (11, 0)),
        39: ((3, 4, 33), (1, 3, 15), (14, 0, 0)),
        40: ((3, 4, 33), (1, 3, 15), (14, 0, 0)),
        41: ((3, 4, 33), (1, 3, 15), (14, 0, 0)),
    },
}


def platform_tag(objects: Iterable[bytes]) -> str:
    """Return the widest tag for a wheel that holds these shared objects.

    That is `any` if there are none, and `linux_MACHINE`, which PyPI refuses, if no known policy allows them.
    """
    requirements = [host_requirements(data) for data in objects]
    machines = sorted({needs.machine for needs in requirements})
    if not machines:
        return "any"
    if len(machines) > 1:
        raise BundleError(f"one wheel cannot hold host code for {' and '.join(machines)}; make a wheel for each")
    [machine] = machines
    for glibc_minor, (glibcxx, cxxabi, gcc) in _POLICIES.get(machine, {}).items():
        limits = {"GLIBC": (2, glibc_minor), "GLIBCXX": glibcxx, "CXXABI": cxxabi, "GCC": gcc}
        if all(_is_within(needs, limits) for needs in requirements):
            return f"manylinux_2_{glibc_minor}_{machine}"
    return f"linux_{machine}"


def _is_within(needs: HostRequirements, limits: dict[str, tuple[int, ...]]) -> bool:
    """Tell whether every version that is needed is of a family in `limits`, and no newer than its limit."""
    return all(version <= limits.get(family, ()) for family, version in needs.versions.items())
