"""Other libraries' arrays, taken without a copy through DLPack or the CUDA array interface."""

from types import ModuleType
from typing import Any

import numpy as np

from phasefit import device
from phasefit.device.arrays import UNKNOWN_STREAM, DeviceArray
from phasefit.errors import DeviceError, InputError

_CUDA_MEMORY = (2, 13)  # DLPack's kDLCUDA and kDLCUDAManaged.
_OURS = (np.ndarray, np.generic, DeviceArray, type, ModuleType)


def is_on_gpu(value: Any) -> bool:
    if isinstance(value, _OURS):
        return type(value) is DeviceArray
    if hasattr(value, "__dlpack_device__"):
        return value.__dlpack_device__()[0] in _CUDA_MEMORY
    return hasattr(value, "__cuda_array_interface__")


def adopt(value: Any, name: str) -> Any:
    """Return a GPU array as a `DeviceArray`, and a host's DLPack array as a NumPy array.

    Any other value is returned unchanged. Work that is queued from now on runs after what the
    array's library has queued. A GPU array that is not C-contiguous becomes a read-only copy.
    `name` is what error messages call the value.
    """
    if isinstance(value, _OURS):
        return value
    gpu = device.gpu_in_use()
    if gpu and type(value) is gpu.library.ndarray:
        # CuPy's arrays are on our stream already, and the protocols take several microseconds.
        memory = value.data
        if value.flags.c_contiguous and memory.device_id == gpu.index:
            return DeviceArray(memory.ptr, value.shape, value.dtype, value)
    try:
        if hasattr(value, "__dlpack_device__"):
            return _from_dlpack(value)
        if hasattr(value, "__cuda_array_interface__"):
            return device.gpu().borrow(value, copy_strided=True)
    except DeviceError:
        raise
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"cannot use `{name}`, a {type(value).__name__}: {error}") from error
    return value


def _from_dlpack(value: Any) -> np.ndarray | DeviceArray:
    memory, index = value.__dlpack_device__()
    if memory not in _CUDA_MEMORY:
        return np.from_dlpack(value)
    gpu = device.gpu()
    if index != gpu.index:
        raise ValueError(
            f"it is on card {index}, and phasefit uses card {gpu.index}. Move it there, or "
            "choose the card with CUDA_VISIBLE_DEVICES."
        )
    if type(value) is gpu.library.ndarray:
        return gpu.borrow(value, copy_strided=True)
    # PyTorch's array interface leaves out the stream. Through DLPack the owner orders its work
    # before ours, though it does not say on which stream.
    array = gpu.borrow(gpu.library.from_dlpack(value), copy_strided=True)
    array.stream = UNKNOWN_STREAM
    return array
