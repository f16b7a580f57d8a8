"""Turns sources into images. Builds use it; a runtime imports it only on a miss. Start at `obtain` and `stages`."""

from ..base import TYPE_CHECKING, on_demand
from .expression import is_pack
from .obtain import Supplier, look_up, obtain
from .option_targets import TargetOptions
from .option_words import cut_at_commas
from .options import (
    Options,
    RefusedOptions,
    define_name,
    effective_options,
    links_device_code,
    parse_command,
    parse_define,
    parse_options,
    split_options,
)
from .protocol import Compiler, Job, Stage, fields_for, fingerprint_of, stages_of
from .reuse import remember, reuse
from .scanner import Files, Preamble, preamble_of, scan, scan_texts
from .search import Folder, Forced
from .shards import Shard, plan_shards
from .snapshot import Snapshot, plain_name
from .toolchain import IGNORED_VARIABLES, Fingerprint, Runner, Toolchain, default_jobs, find_toolchain

if TYPE_CHECKING:
    from .demangle import demangled
    from .failure import Rejected, explain, localise
    from .jit import Order, compile_orders, find_compiler, target_for, try_compile
    from .names import template_parameters
    from .nvcc import Nvcc
    from .nvrtc import Nvrtc
    from .survey import Surveyor
    from .uses import READ_ONLY
    from .worker import Reply, Request, compile_job, pack_snapshot, request_for, requirements, vet_worker
else:
    __getattr__ = on_demand(__name__, "names", "demangle", "failure", "uses", "nvcc", "jit", "survey", "worker")

__all__ = [
    "IGNORED_VARIABLES",
    "READ_ONLY",
    "Compiler",
    "Files",
    "Fingerprint",
    "Folder",
    "Forced",
    "Job",
    "Nvcc",
    "Nvrtc",
    "Options",
    "Order",
    "Preamble",
    "RefusedOptions",
    "Rejected",
    "Reply",
    "Request",
    "Runner",
    "Shard",
    "Snapshot",
    "Stage",
    "Supplier",
    "Surveyor",
    "TargetOptions",
    "Toolchain",
    "compile_job",
    "compile_orders",
    "cut_at_commas",
    "default_jobs",
    "define_name",
    "demangled",
    "effective_options",
    "explain",
    "fields_for",
    "find_compiler",
    "find_toolchain",
    "fingerprint_of",
    "is_pack",
    "links_device_code",
    "localise",
    "look_up",
    "obtain",
    "pack_snapshot",
    "parse_command",
    "parse_define",
    "parse_options",
    "plain_name",
    "plan_shards",
    "preamble_of",
    "remember",
    "request_for",
    "requirements",
    "reuse",
    "scan",
    "scan_texts",
    "split_options",
    "stages_of",
    "target_for",
    "template_parameters",
    "try_compile",
    "vet_worker",
]
