"""What a loop may be given, and the checks that keep its arrays apart."""

from collections.abc import Iterable, Mapping, Set
from dataclasses import replace
from typing import Any

import numpy as np

from phasefit import device
from phasefit.device import foreign
from phasefit.device.arrays import DeviceArray
from phasefit.errors import InputError
from phasefit.translate import ir
from phasefit.translate.arithmetic import constant
from phasefit.translate.complex_numbers import complex_constant, is_number_type
from phasefit.translate.language import Bytes, Listed
from phasefit.translate.pairs import part_type
from phasefit.translate.statements import Kind
from phasefit.translate.values import Static

ARRAYS = (np.ndarray, DeviceArray)
INTEGERS, _NUMBERS = (int, np.integer), (int, float, complex, np.number, np.bool_)
_SEQUENCES = (list, tuple, range, bytes, bytearray)
PLAIN_TYPES = frozenset((np.ndarray, DeviceArray, int, float, type(None)))


class _Frozen(np.ndarray):
    """A copy of a list or a tuple. Nothing may write it, for the writes would be lost."""


class _FrozenBytes(np.ndarray):
    """A read-only view of `bytes` or a `bytearray`."""


_ARRAY_KINDS: dict[type, type[ir.Array]] = {_Frozen: Listed, _FrozenBytes: Bytes}


def adopt(names: Iterable[str], variables: Mapping[str, Any]) -> dict[str, Any]:
    """The named variables as the back ends take them. `check` says whether they can."""
    values = {}
    for name in names:
        if name in variables:
            value = variables[name]
            if type(value) not in PLAIN_TYPES:
                is_sequence = isinstance(value, _SEQUENCES)
                value = _frozen_array(value) if is_sequence else foreign.adopt(value, name)
            values[name] = value
    return values


def check(name: str, value: Any) -> None:
    if isinstance(value, np.ma.MaskedArray):
        raise InputError(
            f"`{name}` is a MaskedArray, whose mask a translated loop would not see. Pass "
            f"{name}.compressed(), or {name}.filled(value) with a value that the loop passes over."
        )
    if isinstance(value, np.matrix) or hasattr(value, "iloc"):
        raise InputError(
            f"`{name}` is a {type(value).__name__}, whose indexing is not a plain array's. "
            f"Pass np.asarray({name})."
        )
    if isinstance(value, ARRAYS) and not value.ndim:
        raise InputError(f"`{name}` has no dimensions. Pass a number, or {name}.reshape(1).")
    if isinstance(value, (*ARRAYS, np.number)) and not is_number_type(value.dtype):
        raise InputError(
            f"`{name}` holds {value.dtype}. Convert it with astype to bool, an integer type, "
            "float32, float64 or their complex types, in this machine's byte order."
        )
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        raise InputError(
            f"`{name}` is {value}, which needs more than 64 bits. Use np.uint64 or float."
        )


def _frozen_array(items: Any) -> Any:
    if isinstance(items, bytes | bytearray):
        return np.frombuffer(memoryview(items).toreadonly(), np.uint8).view(_FrozenBytes)
    if any(isinstance(item, np.ma.MaskedArray) for item in items[:1]):
        return items
    try:
        array = np.array(items).view(_Frozen)
    except (TypeError, ValueError):
        return items
    array.flags.writeable = False
    return array if is_number_type(array.dtype) else items


def new_array(value: Any, shape: tuple[int, ...] | None, dtype: np.dtype) -> Any:
    """A copy of an array, or an array full of a number."""
    if isinstance(value, DeviceArray):
        return foreign.adopt(device.gpu().export(value).astype(dtype), "copy")
    return np.array(value, dtype) if shape is None else np.full(shape, value, dtype)


def as_pairs(array: Any) -> Any:
    """A complex array's memory, with a last axis for the real and imaginary parts."""
    if isinstance(array, DeviceArray):
        return replace(array, shape=(*array.shape, 2), dtype=part_type(array.dtype))
    return array[..., None].view(part_type(array.dtype))


def signature(value: Any) -> object:
    """Values with equal signatures have the same `kind`."""
    if isinstance(value, ARRAYS):
        return value.dtype, value.ndim, _ARRAY_KINDS.get(type(value))
    if isinstance(value, _NUMBERS):
        return type(value)
    return value if isinstance(value, str) else id(value)


def fingerprint(value: Any) -> object:
    """Values with equal fingerprints pass the same checks, and have the same kind and shape."""
    if isinstance(value, ARRAYS):
        return type(value), value.dtype, value.shape
    return -(2**63) <= value < 2**63 if type(value) is int else signature(value)


def kind(value: Any) -> Kind:
    if isinstance(value, ARRAYS):
        return _ARRAY_KINDS.get(type(value), ir.Array)(value.dtype, (None,) * value.ndim)
    number = constant(value) or complex_constant(value)
    return ir.Expr(number.dtype, weak=number.weak) if number else Static(value)


class WriteCheck:
    """Refuses written arrays that are read-only or share memory, among arrays of given shapes."""

    def __init__(
        self,
        arrays: Mapping[str, Any],
        written: Set[str],
        user_names: Mapping[str, str],
        where: ir.Location,
    ) -> None:
        self._user_names, self._where = user_names, where
        sizes = {name: each.nbytes for name, each in arrays.items() if type(each) is DeviceArray}
        self._on_card, self._on_host = (
            sorted(written & sizes.keys()),
            sorted(written - sizes.keys()),
        )
        pairs = [
            (name, other)
            for name in sorted(written)
            for other in arrays
            if other not in written or other > name
        ]
        self._host_pairs = [pair for pair in pairs if sizes.keys().isdisjoint(pair)]
        # Two arrays on the card overlap if the distance between their addresses is in a range.
        self._card_pairs = [
            (name, other, range(1 - sizes[other], sizes[name]))
            for name, other in pairs
            if sizes.get(name) and sizes.get(other)
        ]

    def __call__(self, arrays: Mapping[str, Any]) -> None:
        for name in self._on_card:
            if arrays[name].read_only:
                raise self._read_only(name, "not C-contiguous. Pass a GPU array that is neither")
        for name in self._on_host:
            if not (flags := arrays[name].flags).writeable:
                raise self._read_only(name, "no array. Pass a NumPy array that can be written")
            if not flags.forc and _overlaps_itself(arrays[name]):
                raise self._where.refuse(
                    f"the elements of `{self._user_names[name]}` alias each other",
                    "Pass a copy of it.",
                )
        for name, other, overlapping in self._card_pairs:
            if arrays[other].address - arrays[name].address in overlapping:
                raise self._aliased(name, other)
        for name, other in self._host_pairs:
            if _overlap(arrays[name], arrays[other]):
                raise self._aliased(name, other)

    def _read_only(self, name: str, rest: str) -> Exception:
        return InputError(
            f"{self._where.file}, line {self._where.line}: the loop writes "
            f"`{self._user_names[name]}`, which is read-only or {rest}."
        )

    def _aliased(self, name: str, other: str) -> Exception:
        return self._where.refuse(
            f"`{self._user_names[name]}` is written, and is aliased with "
            f"`{self._user_names[other]}`: they share memory",
            "Pass a copy of one of them.",
        )


def _overlaps_itself(array: np.ndarray) -> bool:
    span = array.itemsize
    for stride, size in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if size > 1 and stride < span:
            return True
        span += stride * (size - 1)
    return False


def _overlap(one: np.ndarray, other: np.ndarray) -> bool:
    if one.flags.owndata and other.flags.owndata:
        return one is other and one.size > 0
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
