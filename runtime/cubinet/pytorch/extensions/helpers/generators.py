"""Helpers that draw from PyTorch's generators of random numbers, as its own C++ does."""

from __future__ import annotations

import struct
import threading

import torch

from ..callees import reads_only

_HAS_PHILOX_STATE = hasattr(torch.Generator, "philox_state")

_lock = threading.Lock()


class _Keys(threading.local):
    """The keys that this thread has drawn in its latest capture.

    Until the capture ends, a later tensor could be given a freed key's memory, and be written before the key is read.
    """

    capture: int | None = None
    tensors: list[torch.Tensor]


_keys = _Keys()


@reads_only
def default(gpu: int) -> torch.Generator:
    """Return the default generator of a GPU, or of the CPU for -1."""
    if gpu < 0:
        return torch.default_generator
    torch.cuda.init()
    if gpu >= len(torch.cuda.default_generators):
        raise RuntimeError(f"there is no GPU {gpu}")
    return torch.cuda.default_generators[gpu]


@reads_only
def reserve(generator: torch.Generator, increment: int, capture: int | None) -> tuple[int, int, int]:
    """Reserve Philox numbers, and return a seed, an offset, and a further offset within a graph.

    Under a capture, the first two are the addresses where a kernel finds them in each replay.
    """
    if _keys.capture != capture:
        _keys.capture = capture
        _keys.tensors = []
    if _HAS_PHILOX_STATE:
        seed, offset, offset_in_graph = generator.philox_state(increment)
        if capture is None:
            return int(seed), int(offset), 0
        return seed.data_ptr(), offset.data_ptr(), int(offset_in_graph)
    if capture is None:
        with _lock:
            start = generator.get_offset()
            generator.set_offset((start + (increment + 3) // 4 * 4) % 2**64)
            return generator.initial_seed(), start, 0

    # An older PyTorch does not show where it keeps a graph's seed. So its own kernel draws one, in the graph, and the
    # extension's kernel has the whole of that seed's sequence.
    key = torch.zeros(2, dtype=torch.int64, device="cuda")
    key[:1].random_(-(2**63), None, generator=generator)
    _keys.tensors.append(key)
    return key.data_ptr(), key[1:].data_ptr(), 0


@reads_only
def draw_64_bits(generator: torch.Generator) -> int:
    """Return the next two numbers of a CPU generator, as one."""
    return int(torch.empty((), dtype=torch.int64, device="cpu").random_(-(2**63), None, generator=generator))


@reads_only
def draw_32_bits(generator: torch.Generator) -> int:
    """Return the next number of a CPU generator. No operator gives all of its bits, so they come from the state."""
    with _lock:
        torch.empty((), dtype=torch.int32, device="cpu").random_(generator=generator)
        state = bytes(generator.get_state().tolist())
    # The state has a seed, two counts and the index of the next word, and then the Mersenne Twister's words.
    (following,) = struct.unpack_from("<Q", state, 16)
    word: int = struct.unpack_from("<Q", state, 24 + 8 * (following - 1))[0]
    word ^= word >> 11
    word ^= word << 7 & 0x9D2C5680
    word ^= word << 15 & 0xEFC60000
    return word ^ word >> 18
