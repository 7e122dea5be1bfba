"""Arrays in device memory."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

import numpy as np

UNKNOWN_STREAM = -1


@dataclass(slots=True, eq=False)
class DeviceArray:
    """A C-contiguous array on the GPU. The host can slice and reshape it, but cannot read it."""

    address: int
    shape: tuple[int, ...]
    dtype: np.dtype
    owner: object = field(repr=False)  # The memory lives as long as this does.
    stream: int | None = None  # For a borrowed array, the stream that its library uses.
    read_only: bool = False

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> "DeviceArray":
        if not isinstance(rows, slice) or rows.step not in (None, 1):
            raise TypeError("a device array takes only a slice of consecutive rows: download it")
        start, stop, _ = rows.indices(len(self))
        row_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
        shape = (max(stop - start, 0), *self.shape[1:])
        return replace(self, address=self.address + start * row_bytes, shape=shape)

    def reshape(self, *shape: int) -> "DeviceArray":
        return replace(self, shape=np.broadcast_to(False, self.size).reshape(shape).shape)

    def view(self, dtype: Any) -> "DeviceArray":
        """Return the same bytes as a flat array of another type."""
        dtype = np.dtype(dtype)
        if self.nbytes % dtype.itemsize or self.address % dtype.alignment:
            raise TypeError(f"{self} does not divide into aligned elements of {dtype}")
        return replace(self, shape=(self.nbytes // dtype.itemsize,), dtype=dtype)

    def __array__(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError("the host cannot read a device array: download it")
