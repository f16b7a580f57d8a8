"""Builds launchers with the host stage alone, and calls them on the stand-in."""

import ctypes
from pathlib import Path

from cubinet.compiler import Runner, find_toolchain
from cubinet.compiler.host.compiler import compile_host
from cubinet.compiler.host.runtime_object import SOURCES
from cubinet.compiler.probes.ptx import Ptx
from cubinet.compiler.probes.unit import UNIT
from cubinet.compiler.toolchain import Workspace, gencode
from cubinet.drivers import cuda
from cubinet.drivers.host import HostCode
from cubinet.model import parse_arch
from cubinet.store import LocalStore

LAUNCHER_HEADER = (SOURCES / "launcher.h").read_text()


class Built:
    """`pointers` are C++ for the launchers' addresses, or their bare names."""

    def __init__(self, source, pointers, options=(), arch="compute_80", with_ptx=True):
        self.pointers = list(pointers)
        toolchain, virtual = find_toolchain(LocalStore()), parse_arch(arch)
        lines = [f"cubinet_launcher({at}, {'' if '&' in text else '&'}{text})" for at, text in enumerate(pointers)]
        anchor = 'extern "C" { __device__ int anchor = 1; }'
        with toolchain.workspace() as folder:
            work = Workspace(toolchain, Runner(), Path(folder))
            work.write("source.cu", source)
            work.write(UNIT, "\n".join([anchor, '#include "source.cu"', LAUNCHER_HEADER, *lines, ""]))
            maps = [f"-fmacro-prefix-map={path}={work.portable(path)}" for path in toolchain.spelled_include_dirs]
            work.write("host.rsp", " ".join(["-MD -MF unit.d -MT unit", *maps]))
            arguments = [*options, "-Wno-deprecated-gpu-targets", "-Xcompiler", "@host.rsp"]
            if with_ptx:
                names = f"--orig_src_path_name,{UNIT}"
                status, log = work.nvcc("-ptx", "-gencode", gencode(virtual), *arguments, "-Xcicc", names, UNIT)
                assert status == 0, log
            ptx = Ptx(work.read(UNIT.replace(".cu", ".ptx"))) if with_ptx else None
            self.host = compile_host(work, arguments, virtual, per_thread="per-thread" in " ".join(options))
        self.kernels = dict(zip(pointers, self.host.kernels.values(), strict=True))
        if ptx:
            self.ptx = ptx
            self.image = ptx.cleaned(set().union(*self.kernels.values()), str).encode()

    def load_module(self):
        module = ctypes.c_void_p()
        cuda.call("cuModuleLoadData", ctypes.byref(module), self.image)
        return module.value

    def open(self, module=None):
        return Launchers(self, HostCode(self.host.data, module or self.load_module))


class Launchers:
    """Calls by name. A Python int is passed as 64 bits, whose first 32 are an int's."""

    def __init__(self, built, code):
        self.built, self.code = built, code

    def raw(self, name, *values, stream=0):
        values = [ctypes.c_int64(value) if isinstance(value, int) else value for value in values]
        pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        return self.code.call(self.built.pointers.index(name), stream, pointers, name)

    def __call__(self, name, *values, stream=0):
        return int.from_bytes(self.raw(name, *values, stream=stream), "little", signed=True)
