"""Helpers for `Tensor::index` and `index_put_`. PyTorch runs the same code for those as for Python's brackets.

A library describes a slice as a list of its three numbers, and the ellipsis as text. Other indices are as in Python.
"""

from __future__ import annotations

import torch

from ..callees import reads_only


@reads_only
def get_item(tensor: torch.Tensor, indices: list[object]) -> object:
    """Return `tensor[indices]`, whatever a subclass makes of that."""
    return torch._C.TensorBase.__getitem__(tensor, _key(indices))


def set_item(tensor: torch.Tensor, indices: list[object], value: object) -> None:
    """Assign to `tensor[indices]`, whatever a subclass makes of that."""
    torch._C.TensorBase.__setitem__(tensor, _key(indices), value)


def _key(indices: list[object]) -> object:
    """Return what goes between the brackets. A lone index is no tuple, since PyTorch treats the two differently."""
    items: list[object] = []
    for index in indices:
        if isinstance(index, list):
            index = slice(*index)
        elif isinstance(index, str):
            index = ...
        items.append(index)
    return items[0] if len(items) == 1 else tuple(items)
