"""ATen's operators, and the C++ signatures that PyTorch has for each.

tools/operator_table.py writes `schemas.txt`, with a line for each overload:

    add.out|f1|Tensor& out|const Tensor& self;const Tensor& other;const Scalar& alpha=1;Tensor& out

After the name come its traits: `f` for a function, `m` for a method, `s` if it has a `_symint` spelling, `t` if it
takes TensorOptions, and the number of outputs at the end of its parameters. Then come its results, where a reference
names the parameter that it is, and its parameters. A default is spelled as in the schema, after `~` if C++ does not
have it.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_TABLE = Path(__file__).with_name("schemas.txt")

OPTIONS = "TensorOptions"
_OPTION_NAMES = ("dtype", "layout", "device", "pin_memory")
_PARAMETER = re.compile(r"(.+) (\w+)(?:([=~])(.*))?")
_DEFAULTS = {
    "None": "::std::nullopt",
    "True": "true",
    "False": "false",
    "Mean": "at::Reduction::Mean",
    "long": "at::kLong",
    "contiguous_format": "c10::MemoryFormat::Contiguous",
}


class Parameter(NamedTuple):
    """A parameter, whose type lacks its namespaces."""

    kind: str
    name: str
    default: str = ""  # in C++
    schema_default: str = ""


class Result(NamedTuple):
    """One of an operator's results."""

    kind: str
    parameter: str  # the one that it refers to, if it is a reference


class Signature(NamedTuple):
    """One way to call an operator. A method's parameters include `self`."""

    name: str
    parameters: tuple[Parameter, ...]
    is_unpacked: bool  # it has the schema's own parameters, where another has outputs first or TensorOptions


class Schema(NamedTuple):
    """An overload of an operator. Its last two fields are parsed only if a source uses it."""

    name: str
    traits: str
    results_text: str
    parameters_text: str

    @property
    def is_function(self) -> bool:
        return "f" in self.traits

    @property
    def is_method(self) -> bool:
        return "m" in self.traits

    @property
    def takes_options(self) -> bool:
        return "t" in self.traits

    @property
    def outputs(self) -> int:
        return int(self.traits.lstrip("fmst"))

    def results(self) -> list[Result]:
        """Return the results, of which `void` has none."""
        matches = re.findall(r"([^;]+&) (\w+)|([^;]+)", self.results_text)
        return [Result(reference or kind, parameter) for reference, parameter, kind in matches]

    def parameters(self) -> list[Parameter]:
        """Return the parameters, in the schema's order."""
        return [_parse_parameter(text) for text in self.parameters_text.split(";") if text]

    def names(self) -> list[str]:
        """Return the names that C++ has for it."""
        endings = ("_out", "_outf") if self.outputs else ("",)
        return [stem + ending for stem in self._stems() for ending in endings]

    def signatures(self) -> Iterator[Signature]:
        """Yield each of its signatures in C++."""
        for stem in self._stems():
            parameters = self.parameters()
            if not stem.endswith("_symint"):
                parameters = [parameter._replace(kind=_without_symint(parameter.kind)) for parameter in parameters]
            unpacked = tuple(parameter._replace(default="") for parameter in parameters)
            if self.takes_options:
                parameters = _with_options(parameters)
            if self.outputs:
                yield Signature(f"{stem}_out", (*parameters[-self.outputs :], *parameters[: -self.outputs]), False)
                yield Signature(f"{stem}_outf", unpacked, True)
            else:
                yield Signature(stem, tuple(parameters), False)
                if self.takes_options:
                    yield Signature(stem, unpacked, True)

    def _stems(self) -> tuple[str, ...]:
        stem = self.name.partition(".")[0]
        return (stem, f"{stem}_symint") if "s" in self.traits else (stem,)


@functools.cache
def all_schemas() -> list[Schema]:
    """Return every operator that has generated code."""
    lines = _TABLE.read_text("utf-8").splitlines()
    return [Schema(*line.split("|")) for line in lines if not line.startswith("#")]


@functools.cache
def qualified(kind: str) -> str:
    """Return a type of the table's with its namespaces."""
    return re.sub(r"\b(?=optional|vector|array|tuple)", "::std::", re.sub(r"\b(?=[A-Z])", "at::", kind))


def _parse_parameter(text: str) -> Parameter:
    match = _PARAMETER.fullmatch(text)
    assert match, text
    kind, name, sign, default = match.groups("")
    return Parameter(kind, name, _cxx_default(default, kind) if sign == "=" else "", default)


def _cxx_default(default: str, kind: str) -> str:
    """Return the C++ for a default in a schema."""
    if default == "None" and "optional<Tensor>" in kind:
        return "{}"
    if default.startswith("["):
        return "{" + default[1:-1] + "}"
    return _DEFAULTS.get(default, default.replace("'", '"'))


def _without_symint(kind: str) -> str:
    return kind.replace("SymIntArrayRef", "IntArrayRef").replace("SymInt", "int64_t")


def _with_options(parameters: list[Parameter]) -> list[Parameter]:
    """Return the parameters with one TensorOptions in place of the four that it stands for."""
    start = [parameter.name for parameter in parameters].index(_OPTION_NAMES[0])
    end = start + len(_OPTION_NAMES)
    default = ""
    if all(parameter.schema_default == "None" for parameter in parameters[start:end]):
        default = "{}"
    elif parameters[start].schema_default == "long":
        default = _DEFAULTS["long"]
    return [*parameters[:start], Parameter(OPTIONS, "options", default), *parameters[end:]]
