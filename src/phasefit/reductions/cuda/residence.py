"""Moving arrays between the host and the card, so that data can stay there between calls."""

from typing import Any

import numpy as np

from phasefit import device
from phasefit.device.arrays import DeviceArray
from phasefit.device.foreign import adopt, is_on_gpu

# Strided host arrays go up in pieces, so that no contiguous copy of the whole is made.
_PIECE_BYTES = 4 << 20


def fits(array: Any) -> bool:
    """Return whether an array fits on the card, with room for per-row results and a workspace."""
    return is_on_gpu(array) or array.nbytes + 24 * len(array) < 0.8 * device.gpu().free_bytes()


def on_card(array: Any, out: DeviceArray | None = None) -> DeviceArray:
    """Return an array as a `DeviceArray`. A host array is uploaded, into `out` if that is given."""
    gpu = device.gpu()
    if is_on_gpu(array):
        return adopt(array, "array")
    if array.flags.c_contiguous:
        return gpu.upload(array, out)
    copy = gpu.empty(array.shape, array.dtype) if out is None else out
    step = max(1, _PIECE_BYTES * len(array) // array.nbytes)
    for start in range(0, len(array), step):
        gpu.upload(array[start : start + step], copy[start : start + step])
    return copy


def on_host(array: Any) -> np.ndarray:
    """Return a GPU array as a NumPy array, and anything else unchanged."""
    if not is_on_gpu(array):
        return array
    gpu = device.gpu()
    return array.get() if isinstance(array, gpu.library.ndarray) else gpu.download(on_card(array))
