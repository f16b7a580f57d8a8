"""Judges the functions that a launcher calls outside its own library. One that is not known here has effects."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from ...cxx import demangled
from .link import CALL_SUFFIX

# What gives the same for the same arguments, or queues work that a CUDA graph can hold. To fail is no effect.
_PURE = re.compile(
    r"""
    cubinet_\w+ | __cuda(Push|Pop)CallConfiguration | __cuda(GetKernel|LaunchKernel)
  | cudaLaunch(Cooperative)?Kernel(ExC)? | cuLaunchKernel(Ex)? | cudaMemset(2D|3D)?Async | cuMemsetD\w+Async
  | cuda(GetLast|PeekAtLast)Error | cu(da)?GetError(Name|String) | cu(da)?Func[GS]et\w+ | cu(da)?Occupancy\w+
  | cudaGetDevice(Count|Properties)? | cudaSetDevice | cu(da)?DeviceGet(Attribute)? | cuda(Driver|Runtime)GetVersion
  | cudaGetSymbol(Address|Size) | cuTensorMapEncode\w+
  | (__)?(mem(cpy|move|set|cmp|chr)|str(len|n?cmp|n?cpy|n?cat|r?chr|str)|v?sn?printf)(_chk)? | bcmp
  | (m|c|re)alloc | free | _Z(nw|na|dl|da)\w+
  | (a?(sin|cos|tan)h?|sincos|atan2|exp(2|10|m1)?|log(2|10|1p|b)?|pow|sqrt|cbrt|hypot|erfc?|[lt]gamma|ceil|floor|trunc
     |l{0,2}(round|rint)|nearbyint|fmod|remainder|fm(in|ax|a)|fabs|ldexp|frexp|modf|scalbn|nextafter|copysign)[fl]?
  | __(popcount|clz|ctz|u?div|u?mod|u?divmod|mul|powi|extend|trunc|float|fix)[a-z]+\d?
  | abort | exit | __assert_fail | __stack_chk_fail | __errno_location | __tls_get_addr | __dso_handle
  | _GLOBAL_OFFSET_TABLE_ | __cxa_\w+ | __gxx_personality_v0 | _Unwind_\w+ | __dynamic_cast | __libc_single_threaded
  | pthread_(mutex_(un)?lock|once) | __once_proxy | _ZSt\d+__once_call\w* | _ZT[VIST]\w+
  | _ZSt\d+(__throw_|terminate|_Rb_tree_|_Hash_bytes|__glibcxx_assert_fail|nothrow|__ostream_insert|endl|flush)\w*
  | _ZNK?St(7__cxx11|8__detail|\d+(\w+_error|exception|invalid_argument|out_of_range|bad_|locale|ios_base|ctype))\w*
  | _ZNK?(Ss|Sa|So|Sd|St9basic_ios|St15basic_streambuf)\w* | _ZSt(ls|16__throw|9use_facet)\w*
    """,  # a stream's methods are here since a stream that leads anywhere is reached by its name, or by its opening
    re.VERBOSE,
)
# What leaves no trace but in its arguments, and yet must really run each time: it waits, or may use host memory.
_UNCAPTURABLE = re.compile(
    r"cuda(Malloc|Free|HostAlloc|Memcpy|Memset|PointerGet|Stream(Synchronize|IsCapturing)|DeviceSynchronize)\w*"
)
_DRIVER_LOOK_UP = re.compile(r"cudaGetDriverEntryPoint\w*|cuGetProcAddress\w*")


class HostCalls(NamedTuple):
    """The calls of one launcher that matter to a compiler of graphs."""

    with_effects: tuple[str, ...]
    uncapturable: tuple[str, ...]


def judge_calls(symbols: Iterable[str], named_in_strings: set[str]) -> HostCalls:
    """Sort the `symbols` that a launcher needs. `named_in_strings` has the driver's functions that it could look up."""
    names = {CALL_SUFFIX.sub("", symbol) for symbol in symbols if symbol}
    look_ups = set(filter(_DRIVER_LOOK_UP.fullmatch, names))
    if look_ups and named_in_strings:
        names = names - look_ups | named_in_strings
    impure = {name for name in names if not _PURE.fullmatch(name)}
    uncapturable = set(filter(_UNCAPTURABLE.fullmatch, impure))
    return HostCalls(tuple(sorted(map(demangled, impure - uncapturable))), tuple(sorted(uncapturable)))
