"""The state spaces. Every access must be aligned, and lie within one allocation or one variable."""

import ctypes

import numpy as np

from .fault import Code, Fault

# A generic address has the number of its space in its top byte. Constants lie in global memory.
WINDOWS = {"global": 0, "const": 0, "shared": 1 << 56, "local": 2 << 56, "param": 3 << 56}
_TOP_BYTE = np.uint64(0xFF << 56)
# What memory and registers hold until they are written. Zero would hide a missing write.
POISON = 0xCD
_NEAR = 4096  # a fault's message names the range before it, if that ends within so many bytes


def window_of(addresses):
    """Return the start of the window that each generic address lies in."""
    return addresses & _TOP_BYTE


def round_up(number, step):
    """Return the least multiple of `step` that is not below `number`."""
    return (number + step - 1) // step * step


class Space:
    """Ranges of valid addresses, in rising order."""

    def __init__(self, name, ranges=()):
        self.name = name
        # An empty range at 0 comes first, so that every address has a range at or before it.
        self._starts = np.array([0, *(start for start, _ in ranges)], np.uint64)
        self._sizes = np.array([0, *(size for _, size in ranges)], np.uint64)

    def check(self, addresses, size, align, lanes):
        """Return the index of each address's range. Raise a fault if an access of `size` bytes is not valid."""
        index = self._starts.searchsorted(addresses, "right") - 1
        offsets = addresses - self._starts[index]
        sizes = self._sizes[index]
        outside = (offsets >= sizes) | (offsets + size > sizes)  # the sum alone could wrap around
        misaligned = addresses & (align - 1)
        if outside.any():
            code = Code.ILLEGAL_ADDRESS
            problem = "is out of bounds"
            first = outside.nonzero()[0][0]
        elif misaligned.any():
            code = Code.MISALIGNED_ADDRESS
            problem = f"is not aligned to {align} bytes"
            first = misaligned.nonzero()[0][0]
        else:
            return index
        message = f"the access of {size} bytes at {self.name} address {addresses[first]:#x} {problem}"
        if sizes[first] and offsets[first] < sizes[first] + _NEAR:
            message += f" (offset {offsets[first]} from a range of {sizes[first]} bytes)"
        raise Fault(code, message, lanes[first])


class Allocations(Space):
    """Global memory: the driver's allocations, as (start, size), which are in this process."""

    def __init__(self, allocations):
        super().__init__("global", sorted(allocations))

    def locate(self, addresses, size, align, lanes):
        """For each allocation that is touched, yield which of the accesses fall in it, its bytes, and their offsets."""
        index = self.check(addresses, size, align, lanes)
        for allocation in set(index.tolist()):
            start = int(self._starts[allocation])
            content = (ctypes.c_uint8 * int(self._sizes[allocation])).from_address(start)
            chosen = index == allocation
            yield chosen, np.frombuffer(content, np.uint8), addresses[chosen] - start


class Arena(Space):
    """Variables with gaps between them, so that an overrun hits nothing. There is one copy, or one for each thread."""

    GAP = 1024

    def __init__(self, name, copies=1):
        super().__init__(name)
        self.data = np.empty((copies, 0), np.uint8)

    def add(self, size, align):
        """Add a variable that is filled with poison, and return its address."""
        end_of_last = int(self._starts[-1] + self._sizes[-1])
        start = round_up(end_of_last + self.GAP, max(align, 16))
        end = start + size
        self._starts = np.append(self._starts, np.uint64(start))
        self._sizes = np.append(self._sizes, np.uint64(size))
        if end > self.data.shape[1]:
            # The copies lie one after another, so a multiple of 16 keeps each of them aligned.
            self.data = np.pad(self.data, [(0, 0), (0, round_up(end, 16))])
        self.data[:, start:end] = POISON
        return start

    def __len__(self):
        return len(self._starts)

    def truncate(self, count):
        """Forget the variables that were added since the length was `count`."""
        self._starts = self._starts[:count]
        self._sizes = self._sizes[:count]

    def locate(self, addresses, size, align, lanes):
        """Do as `Allocations.locate`. All the accesses fall in one array, each in its own thread's copy."""
        self.check(addresses, size, align, lanes)
        copies, length = self.data.shape
        start_of_copy = (lanes % copies) * length
        yield slice(None), self.data.reshape(-1), addresses.astype(np.int64) + start_of_copy


class Memory:
    """What one block can reach. A `space` of None means generic addresses."""

    def __init__(self, allocations, params, threads):
        self.shared = Arena("shared")
        self.local = Arena("local", threads)
        self._spaces = {
            "global": allocations,
            "const": allocations,
            "shared": self.shared,
            "local": self.local,
            "param": params,
        }

    def _cells(self, space, addresses, dtype, count, lanes, align):
        """Find the `count` elements of `dtype` at each address.

        For each array that is touched, yield which of the accesses fall in it, the array, and a row of indices into
        it for each of those.
        """
        if space is None:
            yield from self._generic_cells(addresses, dtype, count, lanes, align)
            return
        width = np.dtype(dtype).itemsize
        size = width * count
        for chosen, data, offsets in self._spaces[space].locate(addresses, size, align or size, lanes):
            usable = len(data) - len(data) % width
            first = offsets.astype(np.int64) // width
            yield chosen, data[:usable].view(dtype), first[:, None] + np.arange(count)

    def _generic_cells(self, addresses, dtype, count, lanes, align):
        """Do as `_cells` for generic addresses, which may lie in a different space for each thread."""
        windows = window_of(addresses)
        windows[windows > WINDOWS["param"]] = WINDOWS["global"]  # where such a stray address is out of bounds
        for space in "global", "shared", "local", "param":
            [inside] = (windows == WINDOWS[space]).nonzero()
            if not inside.size:
                continue
            within = addresses[inside] - WINDOWS[space]
            for chosen, cells, index in self._cells(space, within, dtype, count, lanes[inside], align):
                yield inside[chosen], cells, index

    def load(self, space, addresses, dtype, count, lanes, align=None):
        """Return a row of `count` elements from each address. Without `align`, a row is aligned to its whole size."""
        values = np.empty((len(addresses), count), dtype)
        for chosen, cells, index in self._cells(space, addresses, dtype, count, lanes, align):
            values[chosen] = cells[index]
        return values

    def store(self, space, addresses, values, lanes):
        """Write a row of `values` to each address, which must be aligned to the row's whole size."""
        for chosen, cells, index in self._cells(space, addresses, values.dtype, values.shape[1], lanes, None):
            cells[index] = values[chosen]
