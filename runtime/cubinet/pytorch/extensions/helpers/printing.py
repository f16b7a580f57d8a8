"""Shows a tensor as PyTorch's C++ does, which is not as its Python does."""

from __future__ import annotations

import itertools
import math
from typing import NamedTuple

import torch

from ..callees import reads_only


class _Format(NamedTuple):
    """How to show the numbers of one matrix."""

    width: int
    style: str  # as `format` takes it
    scale: float = 1  # a factor that is shown once, above them

    def show(self, number: float) -> str:
        return format(number / self.scale, f"{self.width}{self.style}")

    def heading(self, indent: str = "") -> str:
        return "" if self.scale == 1 else f"{indent}{self.scale:g} *\n"


@reads_only
def show(tensor: torch.Tensor, type_name: str, line_size: int) -> str:
    """Return the text that `std::cout << tensor` gives."""
    sizes = ",".join(map(str, tensor.shape))
    footer = f"[ {type_name}{{{sizes}}} ]"
    if tensor.is_sparse:
        indices, values = tensor._indices(), tensor._values()
        device = type_name.removeprefix("Sparse")
        index_type = f"{tensor.device.type.upper()}LongType"
        return (
            f"[ {type_name}{{}}\nindices:\n{show(indices, index_type, line_size)}\n"
            f"values:\n{show(values, device, line_size)}\nsize:\n{list(tensor.shape)}\n]"
        )
    if tensor.is_meta or not tensor.numel():
        return footer
    plain = tensor.dequantize() if tensor.is_quantized else tensor.detach().to_dense()
    numbers = plain.to("cpu", torch.float64)
    if numbers.dim() == 0:
        return f"{numbers.item():g}\n{footer}"
    if numbers.dim() <= 2:
        return _matrix(numbers.reshape(len(numbers), -1).tolist(), line_size, "") + footer
    parts = []
    for backwards in itertools.product(*map(range, reversed(numbers.shape[:-2]))):
        index = backwards[::-1]  # the first index changes fastest
        place = "".join(f"{at + 1}," for at in index)
        parts.append(f"({place}.,.) = \n{_matrix(numbers[index].tolist(), line_size, ' ')}")
    return "\n".join(parts) + footer


def _format_for(numbers: list[float]) -> _Format:
    """Return the format that suits all of these."""
    finite = [abs(number) for number in numbers if math.isfinite(number)] or [0.0]
    least, most = (math.floor(math.log10(size)) + 1 if size else 1 for size in (min(finite), max(finite)))
    if all(number == math.ceil(number) for number in finite):
        return _Format(11, ".4e") if most > 9 else _Format(most + 1, "g")
    if most - least > 4:
        return _Format(12 if max(abs(least), abs(most)) > 99 else 11, ".4e")
    if most > 5 or most < 0:
        return _Format(7, ".4f", 10.0 ** (most - 1))
    return _Format(max(most, 1) + 6, ".4f")


def _matrix(rows: list[list[float]], line_size: int, indent: str) -> str:
    """Return the lines of a matrix, in as many groups of columns as it needs."""
    form = _format_for([number for row in rows for number in row])
    columns = len(rows[0])
    per_line = max((line_size - len(indent)) // (form.width + 1), 1)
    groups = []
    for first in range(0, columns, per_line):
        last = min(first + per_line, columns)
        title = f"Columns {first + 1} to {last}\n" if per_line < columns else ""
        lines = "".join(indent + " ".join(map(form.show, row[first:last])) + "\n" for row in rows)
        groups.append(title + form.heading(indent) + lines)
    return "\n".join(groups)
