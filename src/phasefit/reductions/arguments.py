"""What a loop may be given, and the checks that keep its arrays apart."""

from collections.abc import Mapping, Set
from typing import Any

import numpy as np

from phasefit import device
from phasefit.device.arrays import DeviceArray
from phasefit.errors import InputError
from phasefit.translate import ir
from phasefit.translate.arithmetic import constant, is_supported
from phasefit.translate.statements import Kind
from phasefit.translate.values import Static

ARRAYS = (np.ndarray, DeviceArray)


def adopt(name: str, value: Any) -> Any:
    """A value in the form in which the back ends take it."""
    if isinstance(value, list | tuple | range):
        value = _frozen_array(value)
    elif hasattr(value, "__cuda_array_interface__"):
        value = device.gpu().borrow(value)
    elif isinstance(value, np.ma.MaskedArray | np.matrix) or hasattr(value, "iloc"):
        raise InputError(
            f"`{name}` is a {type(value).__name__}, whose indexing is not a plain array's. "
            f"Pass np.asarray({name})."
        )
    if isinstance(value, ARRAYS) and not value.ndim:
        raise InputError(f"`{name}` has no dimensions. Pass a number, or {name}.reshape(1).")
    if isinstance(value, (*ARRAYS, np.number)) and not is_supported(value.dtype):
        raise InputError(
            f"`{name}` holds {value.dtype}. Convert it with astype to bool, an integer type, "
            "float32 or float64, in this machine's byte order."
        )
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        raise InputError(
            f"`{name}` is {value}, which needs more than 64 bits. Use np.uint64 or float."
        )
    return value


def _frozen_array(items: list | tuple | range) -> Any:
    """A copy that nothing may write, for the writes would be lost."""
    try:
        array = np.array(items)
    except ValueError:
        return items
    array.flags.writeable = False
    return array if is_supported(array.dtype) else items


def signature(value: Any) -> object:
    """Values with equal signatures have the same `kind`."""
    if isinstance(value, ARRAYS):
        return value.dtype, value.ndim
    if isinstance(value, int | float | np.number | np.bool_):
        return type(value)
    return value if isinstance(value, str) else id(value)


def kind(value: Any) -> Kind:
    if isinstance(value, ARRAYS):
        return ir.Array(value.dtype, (None,) * value.ndim)
    number = constant(value)
    return ir.Expr(number.dtype, weak=number.weak) if number else Static(value)


def check_writes(
    arrays: Mapping[str, Any], written: Set[str], spelling: Mapping[str, str], where: ir.Location
) -> None:
    for name in written:
        array = arrays[name]
        if isinstance(array, np.ndarray) and not array.flags.writeable:
            raise InputError(
                f"{where.file}, line {where.line}: the loop writes `{spelling[name]}`, which is "
                "read-only or no array. Pass a NumPy array that can be written."
            )
        if isinstance(array, np.ndarray) and not array.flags.forc and _overlaps_itself(array):
            raise where.refuse(
                f"the elements of `{spelling[name]}` alias each other", "Pass a copy of it."
            )
        for other, second in arrays.items():
            if other != name and _overlap(array, second):
                raise where.refuse(
                    f"`{spelling[name]}` is written, and is aliased with `{spelling[other]}`: "
                    "they share memory",
                    "Pass a copy of one of them.",
                )


def _overlaps_itself(array: np.ndarray) -> bool:
    span = array.itemsize
    for stride, size in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if size > 1 and stride < span:
            return True
        span += stride * (size - 1)
    return False


def _overlap(one: Any, other: Any) -> bool:
    if isinstance(one, DeviceArray) and isinstance(other, DeviceArray):
        end = min(one.address + one.nbytes, other.address + other.nbytes)
        return max(one.address, other.address) < end
    if isinstance(one, DeviceArray) or isinstance(other, DeviceArray):
        return False
    if isinstance(one, np.memmap) and isinstance(other, np.memmap):
        same_file = one.filename and one.filename == other.filename
        if same_file and "c" not in (one.mode, other.mode) and _mapping(one) is not _mapping(other):
            (low, high), (other_low, other_high) = _file_span(one), _file_span(other)
            return max(low, other_low) < min(high, other_high)
    return np.shares_memory(one, other)


def _mapping(array: np.ndarray) -> np.ndarray:
    return _mapping(array.base) if isinstance(array.base, np.ndarray) else array


def _file_span(array: np.memmap) -> list[int]:
    """Two mappings of one file have different addresses, and alias all the same."""
    origin = _mapping(array).ctypes.data - array.offset
    return [address - origin for address in np.lib.array_utils.byte_bounds(array)]
