"""Turns sources into images. A runtime imports it only on a miss. Start at `obtain`, then `nvcc/stages`."""

from ..base import TYPE_CHECKING, on_demand

# Each module is imported on demand, so that a build with nothing to do loads few of them.
if TYPE_CHECKING:
    from .choice import DriverTooOld, NothingCompiles, find_compiler, target_for
    from .diagnostics import split_log
    from .extension.job import CUDA_RUNTIME, SourceJob, SupportJob
    from .extension.left_out import Use, describe_uses
    from .extension.link import ObjectFile
    from .extension.sources import scan_source, support_sources
    from .failure import Rejected
    from .host.job import HostJob
    from .instances import instances_of
    from .jit import JitRequest, compile_requests, try_compile
    from .job import Compiler, Job, Stage, compiler_fields, fingerprint_of
    from .local import Nvcc
    from .messages import Explainer, explain, warnings_for_user, with_user_paths
    from .nvcc.survey import Surveyor
    from .nvrtc.compiler import BeyondNvrtc, Nvrtc
    from .obtain import Supplier, look_up, obtain_shard
    from .options.actions import Options, RefusedOptions
    from .options.defines import define_name, parse_define
    from .options.include_dirs import OWN_HEADERS, IncludeDir
    from .options.parser import parse_command, parse_options
    from .options.record import compile_options
    from .options.targets import TargetOptions
    from .options.words import cut_at_commas
    from .probes.names import is_host_function
    from .probes.ptx import Ptx, symbols_in
    from .probes.state import states_of
    from .probes.uses import READ_ONLY
    from .remedies import how_to_get_compiler, needs_nvcc
    from .reuse import remember_image, reuse_images
    from .shards import Shard, plan_shards, stages_for
    from .sources.files import ProjectFiles
    from .sources.scanner import scan, scan_texts
    from .sources.search import has_compiler_headers
    from .sources.snapshot import Snapshot, plain_name
    from .sources.walk import ScanOptions
    from .toolchain import (
        IGNORED_VARIABLES,
        Runner,
        Toolchain,
        default_jobs,
        find_toolchain,
        find_toolkits,
    )
    from .worker import Reply, Request, compile_job, pack_snapshot, request_for, requirements, vet_worker
else:
    __getattr__ = on_demand(
        __name__,
        DriverTooOld="choice",
        NothingCompiles="choice",
        find_compiler="choice",
        target_for="choice",
        split_log="diagnostics",
        CUDA_RUNTIME="extension.job",
        SourceJob="extension.job",
        SupportJob="extension.job",
        Use="extension.left_out",
        describe_uses="extension.left_out",
        ObjectFile="extension.link",
        scan_source="extension.sources",
        support_sources="extension.sources",
        Rejected="failure",
        HostJob="host.job",
        instances_of="instances",
        JitRequest="jit",
        compile_requests="jit",
        try_compile="jit",
        Compiler="job",
        Job="job",
        Stage="job",
        compiler_fields="job",
        fingerprint_of="job",
        Nvcc="local",
        Explainer="messages",
        explain="messages",
        warnings_for_user="messages",
        with_user_paths="messages",
        Surveyor="nvcc.survey",
        BeyondNvrtc="nvrtc.compiler",
        Nvrtc="nvrtc.compiler",
        Supplier="obtain",
        look_up="obtain",
        obtain_shard="obtain",
        Options="options.actions",
        RefusedOptions="options.actions",
        define_name="options.defines",
        parse_define="options.defines",
        OWN_HEADERS="options.include_dirs",
        IncludeDir="options.include_dirs",
        parse_command="options.parser",
        parse_options="options.parser",
        compile_options="options.record",
        TargetOptions="options.targets",
        cut_at_commas="options.words",
        is_host_function="probes.names",
        Ptx="probes.ptx",
        symbols_in="probes.ptx",
        states_of="probes.state",
        READ_ONLY="probes.uses",
        how_to_get_compiler="remedies",
        needs_nvcc="remedies",
        remember_image="reuse",
        reuse_images="reuse",
        Shard="shards",
        plan_shards="shards",
        stages_for="shards",
        ProjectFiles="sources.files",
        scan="sources.scanner",
        scan_texts="sources.scanner",
        has_compiler_headers="sources.search",
        Snapshot="sources.snapshot",
        plain_name="sources.snapshot",
        ScanOptions="sources.walk",
        IGNORED_VARIABLES="toolchain",
        Runner="toolchain",
        Toolchain="toolchain",
        default_jobs="toolchain",
        find_toolchain="toolchain",
        find_toolkits="toolchain",
        Reply="worker",
        Request="worker",
        compile_job="worker",
        pack_snapshot="worker",
        request_for="worker",
        requirements="worker",
        vet_worker="worker",
    )

__all__ = [
    "CUDA_RUNTIME",
    "IGNORED_VARIABLES",
    "OWN_HEADERS",
    "READ_ONLY",
    "BeyondNvrtc",
    "Compiler",
    "DriverTooOld",
    "Explainer",
    "HostJob",
    "IncludeDir",
    "JitRequest",
    "Job",
    "NothingCompiles",
    "Nvcc",
    "Nvrtc",
    "ObjectFile",
    "Options",
    "ProjectFiles",
    "Ptx",
    "RefusedOptions",
    "Rejected",
    "Reply",
    "Request",
    "Runner",
    "ScanOptions",
    "Shard",
    "Snapshot",
    "SourceJob",
    "Stage",
    "Supplier",
    "SupportJob",
    "Surveyor",
    "TargetOptions",
    "Toolchain",
    "Use",
    "compile_job",
    "compile_options",
    "compile_requests",
    "compiler_fields",
    "cut_at_commas",
    "default_jobs",
    "define_name",
    "describe_uses",
    "explain",
    "find_compiler",
    "find_toolchain",
    "find_toolkits",
    "fingerprint_of",
    "has_compiler_headers",
    "how_to_get_compiler",
    "instances_of",
    "is_host_function",
    "look_up",
    "needs_nvcc",
    "obtain_shard",
    "pack_snapshot",
    "parse_command",
    "parse_define",
    "parse_options",
    "plain_name",
    "plan_shards",
    "remember_image",
    "request_for",
    "requirements",
    "reuse_images",
    "scan",
    "scan_source",
    "scan_texts",
    "split_log",
    "stages_for",
    "states_of",
    "support_sources",
    "symbols_in",
    "target_for",
    "try_compile",
    "vet_worker",
    "warnings_for_user",
    "with_user_paths",
]
