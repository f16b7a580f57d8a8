"""Finds an extension's uses of what cubinet leaves out, so that one error can list them all.

The search starts only once a compile or the link has failed, and it reads preprocessed text. So code that is never
compiled, or never linked, stops no build.
"""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from ...base import abbreviate
from ..sources.snapshot import Snapshot, plain_name

_LIBRARIES = {
    "cublas": "cuBLAS",
    "cudnn": "cuDNN",
    "cufft": "cuFFT",
    "cusolver": "cuSOLVER",
    "cusparse": "cuSPARSE",
    "nccl": "NCCL",
    "nvrtc": "NVRTC",
}

_PYBIND = "(py|pybind11)::"

# For each part that is left out, a pattern for the names of its functions, types and headers.
_PARTS = {
    "C++ autograd": (
        r"AutogradContext|(torch::)?autograd::(Function|Node|backward|grad)"
        r"|torch/(csrc/)?autograd[\w/]*\.h"
    ),
    "TensorIterator": (
        r"ATen/[\w/]*(TensorIterator\w*|Loops)\.(h|cuh)|TensorIterator\w*|make_(element_)?offset_calculator"
    ),
    "c10d": r"(torch/csrc/distributed|c10d)/[\w/.]+|c10d::\w+",
    "the stable ABI": (
        r"torch/csrc/(stable|inductor/aoti_torch)/[\w/.]+|torch::stable::\w+|aoti_torch_\w+|STABLE_TORCH_LIBRARY\w*"
    ),
    "TorchScript": r"torch::jit::\w+|torch::class_|CustomClassHolder",
    "PyTorch's boxed calls": (r"IValue|(c10|torch)::(Dict|Stack)|makeFromBoxed\w+|callBoxed\w*|redispatch(Boxed)?"),
    "PyTorch's internals": (
        r"(Tensor|Storage)Impl|unsafeGet(Tensor|Storage)Impl|at::cuda::CUDAGraph|CUDA_tensor_apply\d"
        r"|(to|from)DLPack|TORCH_DSA_\w+|THCNumerics|at::_ops::\w+|c10::(intrusive_ptr\w*|make_intrusive)"
    ),
    "PyTorch's C++ modules": r"torch::nn::(Module|Cloneable)|TORCH_MODULE|torch::(optim|nested)::\w+",
    "pybind11's arrays and buffers": (
        rf"{_PYBIND}(array(_t)?|buffer(_info|_protocol)?|dtype|vectorize)|def_buffer|PYBIND11_NUMPY_DTYPE"
        r"|pybind11/eigen[\w/]*\.h"
    ),
    "pybind11's trampolines": r"PYBIND11_OVER(RIDE|LOAD)\w*",
    "other parts of pybind11": (
        rf"{_PYBIND}(bind_(vector|map)|native_enum|smart_holder|classh|scoped_[oe]stream_redirect"
        r"|add_ostream_redirect|eval(_file)?|exec|scoped_interpreter)|PYBIND11_EMBEDDED_MODULE"
    ),
    **{library: rf"{prefix}[A-Z]\w*" for prefix, library in _LIBRARIES.items()},
    "PyTorch's handles of libraries": r"getCurrentCUDA(Blas|Sparse|Solver)\w*|cuda::blas::\w+|getCudnnHandle",
    "cuRAND's host API": r"curand(Create|Destroy|Generate|Set)\w*",
}
_ANY_PART = re.compile(rf"\b(?:{'|'.join(_PARTS.values())})\b")
_OTHER_HEADERS = "other headers of PyTorch and pybind11"

_PYTORCH_HEADER = re.compile(r"(torch|ATen|c10d?|caffe2|THC?|pybind11)(/\w[\w.+-]*)+")
_LIBRARY_HEADER = re.compile(rf"({'|'.join(_LIBRARIES)})\w*\.h|curand\.h")
_CURAND_DEVICE_HEADER = re.compile(r"curand_\w+\.h")  # which needs no library, but is a package of its own
_LEFT_OUT = "cubinet_lacks_this_header"

_LINE_MARKER = re.compile(r'(?m)^# (\d+) "(.*)"([ \d]*)\n')  # as in `# 12 "0/k.cu" 2`
_STRING = re.compile(r'"(?:[^"\\\n]|\\.)*"')
_PLACES_SHOWN = 3


class Use(NamedTuple):
    """One mention of something that an extension cannot have."""

    part: str
    name: str
    place: str


def placeholder_for(header: str) -> str | None:
    """Return the text that stands for a header which cubinet lacks, or None if it is none of those left out."""
    if _PYTORCH_HEADER.fullmatch(header):
        return f"typedef char {_LEFT_OUT}[-1];\n"
    if _LIBRARY_HEADER.fullmatch(header):  # many sources include these and use nothing of them
        return f"#if __has_include_next(<{header}>)\n#include_next <{header}>\n#endif\n"
    if _CURAND_DEVICE_HEADER.fullmatch(header):
        lacking = f'#error "this CUDA toolkit has no {header}; to add it, pip install nvidia-curand"'
        return f"#if __has_include_next(<{header}>)\n#include_next <{header}>\n#else\n{lacking}\n#endif\n"
    return None


def may_have_uses(snapshot: Snapshot) -> bool:
    """Tell whether the preprocessor's output for a source is worth searching."""
    texts = (text.decode("latin-1") for text in snapshot.contents().values())
    return any(_LEFT_OUT in text or _ANY_PART.search(text) for text in texts)


def uses_in(preprocessed: bytes, snapshot: Snapshot) -> Iterator[Use]:
    """Yield what is left out, from the preprocessor's output for one source."""
    own_root = f"{(snapshot.folders_of('system') or snapshot.include_dirs)[-1]}/"  # cubinet's headers come last
    _, *pieces = _LINE_MARKER.split(os.fsdecode(preprocessed))
    entered = None  # a placeholder, until a marker tells where it was included
    for line, file, flags, code in zip(pieces[::4], pieces[1::4], pieces[2::4], pieces[3::4], strict=True):
        name = posixpath.normpath(file)
        if entered and "2" in flags:
            yield Use(part_of(entered) or _OTHER_HEADERS, f"<{entered}>", f"{snapshot.place(name)}:{int(line) - 1}")
            entered = None
        if name.startswith(own_root):
            if _LEFT_OUT in code:
                entered = plain_name(name)
        elif name in snapshot.files:
            code = _STRING.sub("", code)
            for match in _ANY_PART.finditer(code):
                number = int(line) + code.count("\n", 0, match.start())
                yield Use(part_of(match[0]) or "", match[0], f"{snapshot.place(name)}:{number}")


def part_of(name: str) -> str | None:
    """Return the part that a function, a type or a header belongs to, if that is one of those left out."""
    return next((part for part, pattern in _PARTS.items() if re.fullmatch(pattern, name)), None)


def describe_uses(extension: str, uses: Iterable[Use]) -> str:
    """Return the one error that lists all of `uses`."""
    places: dict[str, dict[str, dict[str, None]]] = {}  # by part and name; the innermost is an ordered set
    for use in uses:
        places.setdefault(use.part, {}).setdefault(use.name, {})[use.place] = None
    lines = [f"cannot build {extension}, which uses what an extension built by cubinet cannot have:"]
    for part, names in sorted(places.items()):
        lines.append(f"  {part}:")
        lines += [f"    {name}, at {_some(where)}" for name, where in sorted(names.items())]
    lines.append("hint: do that work in Python or with ATen's operators, or leave out the sources that need it")
    return "\n".join(lines)


def _some(places: Collection[str]) -> str:
    return abbreviate(list(places), _PLACES_SHOWN)
