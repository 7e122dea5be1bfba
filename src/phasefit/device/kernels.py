"""Compiled kernels and their launches, with the checks on arguments that CuPy does not make."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np

from phasefit.device.arrays import DeviceArray


@dataclass(frozen=True, eq=False)
class Kernel:
    name: str
    parameters: tuple[str, ...]  # Such as "i8", "*f4", or "*?" for a pointer to anything else.
    handle: Any

    def pack(self, arguments: Sequence[Any]) -> tuple[np.generic, ...]:
        """Return the arguments as scalars of exactly the parameters' types. Raises TypeError."""
        if len(arguments) != len(self.parameters):
            raise TypeError(
                f"{self.name} takes {len(self.parameters)} arguments, not {len(arguments)}"
            )
        packed = []
        for position, (parameter, argument) in enumerate(
            zip(self.parameters, arguments, strict=True)
        ):
            try:
                packed.append(_pack(parameter, argument))
            except (TypeError, OverflowError) as error:
                raise TypeError(f"argument {position} of {self.name}: {error}") from None
        return tuple(packed)


@dataclass(slots=True)
class Launch:
    """A checked launch, which can be repeated at little cost."""

    kernel: Kernel
    blocks: int
    threads: int
    shared_bytes: int
    cooperative: bool
    array_bytes: Mapping[int, int]  # By position among the arguments.
    packed: Sequence[np.generic]
    kept_alive: tuple[DeviceArray, ...] = ()


class LaunchTemplate:
    """A launch that is checked once, and repeated with other addresses and numbers.

    `fill(table)` returns a launch whose argument n is `table[slots[n]]`. The table's scalars must
    already have the right types.
    """

    def __init__(self, launch: Launch, slots: Sequence[int]) -> None:
        shape = launch.blocks, launch.threads, launch.shared_bytes, launch.cooperative
        self._fixed = launch.kernel, *shape, launch.array_bytes
        self._pick = (
            itemgetter(*slots) if len(slots) > 1 else lambda table: [table[n] for n in slots]
        )

    def fill(self, table: Sequence[np.generic]) -> Launch:
        return Launch(*self._fixed, self._pick(table))


def _pack(parameter: str, argument: Any) -> np.generic:
    if parameter.startswith("*"):
        return np.uint64(_address(parameter[1:], argument))
    if parameter == "?":
        raise TypeError("a parameter must be a pointer, a bool or a number of a fixed size")
    dtype = np.dtype(parameter)
    if isinstance(argument, np.generic):
        argument = argument.item()
    if not isinstance(argument, int | float):
        raise TypeError(f"expected a {dtype} scalar, got {type(argument).__name__}")
    if isinstance(argument, float) and dtype.kind != "f":
        raise TypeError(f"expected an integer, got {argument}")
    return dtype.type(argument)


def _address(element: str, argument: Any) -> int:
    if argument is None:
        return 0
    if not isinstance(argument, DeviceArray):
        raise TypeError(f"expected a device array, got {type(argument).__name__}")
    if element != "?" and argument.dtype != np.dtype(element):
        raise TypeError(f"expected an array of {np.dtype(element)}, got {argument.dtype}")
    return argument.address
