"""Communication buffers that start on a cache line and span as few pages as they can."""

import math
import mmap
import threading
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike, NDArray

from phasefit import memory
from phasefit.errors import InputError

LINE_BYTES = 64
PAGE_BYTES = mmap.PAGESIZE
HUGEPAGE_BYTES = 2 << 20


class Allocator:
    """Carves buffers from slabs of one hugepage, so that one registration can serve many.

    A buffer starts on a cache line. One that fits a page never crosses into the next, a larger one
    starts on a page, and one beyond half a slab starts a region of its own. A slab goes back to
    the system with the last of its buffers.
    """

    def __init__(self, hugepages: bool = True) -> None:
        self._hugepages = hugepages
        self._lock = threading.Lock()
        self._slab: NDArray | None = None
        self._used_bytes = 0

    def zeros(self, shape: int | tuple[int, ...], dtype: DTypeLike = np.uint8) -> NDArray:
        """Return a new array of zeros, as `numpy.zeros` does."""
        shape = tuple(np.atleast_1d(shape).tolist()) if shape != () else ()
        if np.dtype(dtype).hasobject or any(length < 0 for length in shape):
            raise InputError(f"there is no buffer of shape {shape} and type {np.dtype(dtype)}")
        return np.ndarray(shape, dtype, self._carve(math.prod(shape) * np.dtype(dtype).itemsize))

    def _carve(self, size_bytes: int) -> NDArray:
        if size_bytes > HUGEPAGE_BYTES // 2:
            return region(size_bytes, self._hugepages)
        with self._lock:
            start = _round_up(self._used_bytes, LINE_BYTES)
            if start % PAGE_BYTES + size_bytes > PAGE_BYTES:
                start = _round_up(start, PAGE_BYTES)
            if self._slab is None or start + size_bytes > HUGEPAGE_BYTES:
                self._slab, start = region(HUGEPAGE_BYTES, self._hugepages), 0
            self._used_bytes = start + size_bytes
            return self._slab[start : self._used_bytes]


def region(size_bytes: int, hugepages: bool) -> NDArray:
    """Return zeroed bytes that start on a hugepage boundary, in hugepages or in small pages.

    The kernel may give small pages all the same.
    """
    memory.require(size_bytes, "the buffer")
    length = _round_up(size_bytes, HUGEPAGE_BYTES)
    mapping = mmap.mmap(-1, length + HUGEPAGE_BYTES, mmap.MAP_PRIVATE)
    whole = np.frombuffer(mapping, np.uint8)
    start = -whole.ctypes.data % HUGEPAGE_BYTES
    with suppress(OSError):  # A kernel without hugepages refuses either advice.
        mapping.madvise(mmap.MADV_HUGEPAGE if hugepages else mmap.MADV_NOHUGEPAGE, start, length)
    return whole[start : start + size_bytes]


def huge_bytes() -> int:
    """Return how much of this process lies in transparent hugepages."""
    words = Path("/proc/self/smaps_rollup").read_text().split()
    return int(words[words.index("AnonHugePages:") + 1]) << 10


def _round_up(size: int, step: int) -> int:
    return size + -size % step
