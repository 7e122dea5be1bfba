"""Calling BLAS on the CPU: blocks of rows spread over threads, and products with few vectors.

A block stays in its core's cache from one step to the next, and the steps between matrix products
are parallel too. That beats one large product on BLAS's own threads.
"""

import ctypes
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
from scipy.linalg import cython_blas
from threadpoolctl import ThreadpoolController

from phasefit import threads

Item = TypeVar("Item")
Result = TypeVar("Result")

# On AVX-512, OpenBLAS multiplies small matrices where they lie. Otherwise it first packs the rows,
# which takes longer than multiplying them with a few vectors.
_UNPACKED = ("SkylakeX", "Cooperlake", "SapphireRapids")
_CACHE_LINE = 64
_FEW_VECTORS, _STRIP_ROWS, _FEWEST_COLUMNS = 48, 8, 64


def in_parallel(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`work` on each item, with the results in order."""

    def quietly(item: Item) -> Result:
        with np.errstate(all="ignore"):  # Callers name a bad value by its place instead.
            return work(item)

    if len(items) < 2 or threads.count() == 1:
        return [quietly(item) for item in items]
    with one_thread():
        return threads.in_parallel(quietly, items)


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep BLAS from using its own threads, which spin for a while after a call and slow ours."""
    libraries = _blas().lib_controllers
    before = [library.num_threads for library in libraries]
    changed = [pair for pair in zip(libraries, before, strict=True) if pair[1] != 1]
    for library, _ in changed:
        library.set_num_threads(1)
    try:
        yield
    finally:
        for library, number in changed:
            library.set_num_threads(number)


def dots(block: Any, vectors: Any) -> Any:
    """`block @ vectors.T`: each row's dot product with each vector."""
    rows, width = block.shape
    if not _suits_strips(block, len(vectors)):
        return block @ vectors.T
    whole, found = (
        rows - rows % _STRIP_ROWS,
        np.empty((rows, len(vectors)), np.result_type(block, vectors)),
    )
    strips = block[:whole].reshape(-1, _STRIP_ROWS, width)
    np.matmul(strips, vectors.T, out=found[:whole].reshape(-1, _STRIP_ROWS, len(vectors)))
    np.matmul(block[whole:], vectors.T, out=found[whole:])
    return found


def add_scatter(block: np.ndarray, total: np.ndarray) -> None:
    """Add `block.T @ block` to the lower triangle of `total`. Both are C-contiguous, of one type.

    NumPy's product would make a new matrix and mirror it, and SciPy's `syrk` holds the GIL.
    """
    rows, width = (ctypes.byref(ctypes.c_int(size)) for size in block.shape)
    one = np.ones(1, block.dtype).ctypes
    _syrk(block.dtype)(b"U", b"N", width, rows, one, block.ctypes, width, one, total.ctypes, width)


@functools.cache
def _syrk(dtype: np.dtype) -> Callable[..., None]:
    capsule = vars(cython_blas)["__pyx_capi__"]["ssyrk" if dtype == np.float32 else "dsyrk"]
    name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    signature = name(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    address = pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, signature)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 10)(address)


def aligned(shape: tuple[int, ...], dtype: np.dtype, fill: float) -> np.ndarray:
    """As `np.full`, starting on a cache line so that no vector's load crosses one."""
    room = np.empty(math.prod(shape) * dtype.itemsize + _CACHE_LINE, np.uint8)
    array = np.ndarray(shape, dtype, room, -room.ctypes.data % _CACHE_LINE)
    array.fill(fill)
    return array


def _suits_strips(block: Any, vectors: int) -> bool:
    is_plain = isinstance(block, np.ndarray) and block.flags.c_contiguous and block.size > 0
    return (
        is_plain
        and block.shape[1] >= _FEWEST_COLUMNS
        and 0 < vectors <= _FEW_VECTORS
        and _has_small_kernels()
    )


@functools.cache
def _has_small_kernels() -> bool:
    return any(each.get("architecture") in _UNPACKED for each in _blas().info())


@functools.cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
