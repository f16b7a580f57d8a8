"""Compiles a source's launchers as a build would, to learn which of them a manifest can list, and how to name each."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from cubinet.compiler import HostJob, Nvcc, ProjectFiles, Rejected, Runner, ScanOptions, instances_of, scan
from cubinet.model import Arch, Values

from ..functions import ManifestFunction
from ..inputs.sources import ScanSource

_REASON_LIMIT = 300
_ERROR = re.compile(
    r"(?m)(?:error(?: #[\w-]+)?: (?:static assertion failed(?: with|:) )?|(?=multiple definition))(.*)$"
)
_NOT_ONE_FUNCTION = re.compile(r"overloaded|not one function|ambiguous|is undefined")

Naming = tuple[ManifestFunction, Values]


class Trial:
    """Tries launchers of one source, which is linked with the files `link`."""

    def __init__(self, compiler: Nvcc, runner: Runner, source: ScanSource, link: Sequence[str]) -> None:
        self._compiler = compiler
        self._runner = runner
        self._settings = settings = source.settings
        options = ScanOptions(forced=settings.forced, linked=tuple(link))
        self._snapshot = scan(ProjectFiles(), source.path, settings.include_dirs, settings.headers, options)

    def run(self, choices: Mapping[str, list[Naming]], arch: Arch) -> tuple[dict[str, Naming], dict[str, str]]:
        """Return, by symbol, the first of its `choices` with which each function builds, and why the others do not."""
        remaining = {symbol: list(namings) for symbol, namings in choices.items()}
        reasons: dict[str, str] = {}
        while remaining:
            symbols = list(remaining)
            faults = self._faults([remaining[symbol][0] for symbol in symbols], arch)
            if not faults:
                break
            for index, log in faults.items():
                symbol = symbols[index]
                del remaining[symbol][0]
                if not remaining[symbol] or not _NOT_ONE_FUNCTION.search(log):
                    del remaining[symbol]
                    reasons[symbol] = _reason(log)
        return {symbol: namings[0] for symbol, namings in remaining.items()}, reasons

    def _faults(self, namings: list[Naming], arch: Arch) -> dict[int, str]:
        """Compile the launchers together. Return the log of at least one that fails, by its index, if any does."""
        instances = [instances_of(function.as_entry(is_launcher=True), [values])[0] for function, values in namings]
        job = HostJob(self._snapshot, self._settings.defines, self._settings.words, "release", tuple(sorted(instances)))
        try:
            self._compiler.compile(job, [arch], self._runner)
        except Rejected as error:
            if error.general and not error.faults:
                return dict.fromkeys(range(len(namings)), error.log)
            faults = error.faults or {error.instance or 0: error.log}
            return {instances.index(job.instances[index]): log for index, log in faults.items()}
        return {}


def _reason(log: str) -> str:
    """Return the first error in a compiler's log, without its place."""
    error = _ERROR.search(log)
    text = error[1] if error else log.strip().partition("\n")[0]
    return text.strip('" ')[:_REASON_LIMIT]
