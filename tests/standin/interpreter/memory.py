"""The state spaces. Every access must be aligned, and lie within one allocation or one variable."""

import ctypes

import numpy as np

from .fault import Code, Fault

# A generic address has the number of its space in its top byte. Constants lie in global memory.
WINDOWS = {"global": 0, "const": 0, "shared": 1 << 56, "local": 2 << 56, "param": 3 << 56}
# What memory and registers hold until they are written. Zero would hide a missing write.
POISON = 0xCD


class Space:
    """Ranges of valid addresses, in rising order."""

    def __init__(self, name, ranges=()):
        self.name = name
        self._starts = np.array([0, *(start for start, _ in ranges)], np.uint64)
        self._sizes = np.array([0, *(size for _, size in ranges)], np.uint64)

    def check(self, addresses, size, align, lanes):
        """Returns the index of each address's range."""
        index = self._starts.searchsorted(addresses, "right") - 1
        offsets, sizes = addresses - self._starts[index], self._sizes[index]
        for code, wrong, problem in (
            (Code.ILLEGAL_ADDRESS, (offsets >= sizes) | (offsets + size > sizes), "is out of bounds"),
            (Code.MISALIGNED_ADDRESS, addresses & (align - 1), f"is not aligned to {align} bytes"),
        ):
            if wrong.any():
                at = wrong.nonzero()[0][0]
                message = f"the access of {size} bytes at {self.name} address {addresses[at]:#x} {problem}"
                if sizes[at] and offsets[at] < sizes[at] + 4096:
                    message += f" (offset {offsets[at]} from a range of {sizes[at]} bytes)"
                raise Fault(code, message, lanes[at])
        return index


class Allocations(Space):
    """Global memory: the driver's allocations, as (start, size), which are in this process."""

    def __init__(self, allocations):
        super().__init__("global", sorted(allocations))

    def locate(self, addresses, size, align, lanes):
        """Yields which of the accesses fall in an array of bytes, that array, and their offsets in it."""
        index = self.check(addresses, size, align, lanes)
        for one in set(index.tolist()):
            start, chosen = int(self._starts[one]), index == one
            content = (ctypes.c_uint8 * int(self._sizes[one])).from_address(start)
            yield chosen, np.frombuffer(content, np.uint8), addresses[chosen] - start


class Arena(Space):
    """Variables with gaps between them, so that an overrun hits nothing. There is one copy, or one for each thread."""

    GAP = 1024

    def __init__(self, name, copies=1):
        super().__init__(name)
        self.data = np.empty((copies, 0), np.uint8)

    def add(self, size, align):
        """Returns the new variable's address."""
        step = max(align, 16)
        start = -(-(int(self._starts[-1] + self._sizes[-1]) + self.GAP) // step) * step
        self._starts = np.append(self._starts, np.uint64(start))
        self._sizes = np.append(self._sizes, np.uint64(size))
        if start + size > self.data.shape[1]:
            self.data = np.pad(self.data, [(0, 0), (0, -(-(start + size) // 16) * 16)])
        self.data[:, start : start + size] = POISON
        return start

    def __len__(self):
        return len(self._starts)

    def truncate(self, count):
        """Forgets the variables that were added since the length was `count`."""
        self._starts, self._sizes = self._starts[:count], self._sizes[:count]

    def locate(self, addresses, size, align, lanes):
        """As `Allocations.locate`."""
        self.check(addresses, size, align, lanes)
        copies, length = self.data.shape
        yield slice(None), self.data.reshape(-1), addresses.astype(np.int64) + lanes % copies * length


class Memory:
    """What one block can reach. A `space` of None means generic addresses."""

    def __init__(self, allocations, params, threads):
        self.shared, self.local = Arena("shared"), Arena("local", threads)
        self._spaces = dict(zip(WINDOWS, (allocations, allocations, self.shared, self.local, params), strict=True))

    def _cells(self, space, addresses, dtype, count, lanes, align):
        """Yields which of the accesses fall in an array of `dtype`, that array, and their rows of indices in it."""
        width = np.dtype(dtype).itemsize
        if space is None:
            windows = addresses >> 56 << 56
            windows[windows > WINDOWS["param"]] = 0
            for name in "global", "shared", "local", "param":
                if (inside := (windows == WINDOWS[name]).nonzero()[0]).size:
                    within = addresses[inside] - WINDOWS[name]
                    for chosen, *rest in self._cells(name, within, dtype, count, lanes[inside], align):
                        yield inside[chosen], *rest
            return
        for chosen, data, offsets in self._spaces[space].locate(
            addresses, width * count, align or width * count, lanes
        ):
            cells = data[: len(data) // width * width].view(dtype)
            yield chosen, cells, (offsets.astype(np.int64) // width)[:, None] + np.arange(count)

    def load(self, space, addresses, dtype, count, lanes, align=None):
        """A row of `count` elements from each address. Unless told otherwise, a row is aligned to its whole size."""
        values = np.empty((len(addresses), count), dtype)
        for chosen, cells, index in self._cells(space, addresses, dtype, count, lanes, align):
            values[chosen] = cells[index]
        return values

    def store(self, space, addresses, values, lanes):
        for chosen, cells, index in self._cells(space, addresses, values.dtype, values.shape[1], lanes, None):
            cells[index] = values[chosen]
