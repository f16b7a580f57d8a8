"""Builds launchers as one job, with no manifest or bundle, and calls them on the stand-in."""

import ctypes
import itertools
import re

from cubinet.compiler import Nvcc, Runner, ScanOptions, find_toolchain, scan_texts
from cubinet.compiler.host.job import HostJob
from cubinet.compiler.instances import Instance
from cubinet.drivers import cuda
from cubinet.drivers.host import load_host_code
from cubinet.model import Table, parse_arch
from cubinet.store import LocalStore

_scopes = itertools.count()


def instance_of(name):
    """`name` is such as `f`, `f<short, 3>`, or for one overload, `f(int)`."""
    expression, parameters = re.fullmatch(r"(.*?)(?:\((.*)\))?", name).groups()
    signature = () if parameters is None else (parameters,)
    return Instance(expression, signature, (), (), (), (), launcher=True)


class Built:
    """The image of some launchers. With `afresh`, no step of its build comes from the store."""

    def __init__(self, source, names, options=(), arch="compute_80", afresh=False, defines=(), mode="release"):
        instances = {name: instance_of(name) for name in names}
        ordered = sorted(instances.values())
        snapshot = scan_texts(source, {}, [], ScanOptions())
        job = HostJob(snapshot, tuple(dict(defines).items()), tuple(options), mode, tuple(ordered))
        compiler = Nvcc(find_toolchain(LocalStore()), afresh)
        [self.shard] = compiler.compile(job, [parse_arch(arch)], Runner())
        [part] = self.shard.parts
        table = Table(part.table)
        self.host = part.host
        self.image = part.fatbin
        self.facts = {name: table.facts(ordered.index(instance)) for name, instance in instances.items()}

    def load_module(self, unit=""):
        module = ctypes.c_void_p()
        cuda.call("cuModuleLoadData", ctypes.byref(module), self.image)
        return module.value

    def open(self, module=None, scope=None):
        """Load a new copy of the host code, unless `scope` has been given before."""
        scope = scope or str(next(_scopes))
        return Launchers(self, load_host_code(self.host, module or self.load_module, scope))


class Launchers:
    """Calls by name. A Python int is passed as 64 bits, whose first 32 are an int's."""

    def __init__(self, built, code):
        self.built = built
        self.code = code

    def raw(self, name, *values, stream=0):
        values = [ctypes.c_int64(value) if isinstance(value, int) else value for value in values]
        pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        return self.code.call(self.built.facts[name].launcher.entry_point, stream, pointers, name)

    def __call__(self, name, *values, stream=0):
        return int.from_bytes(self.raw(name, *values, stream=stream), "little", signed=True)
