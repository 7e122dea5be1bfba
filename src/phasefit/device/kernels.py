"""Compiled kernels, and the checks on their arguments that CuPy does not make."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from phasefit.device.arrays import DeviceArray


@dataclass(frozen=True, eq=False)
class Kernel:
    name: str
    parameters: tuple[str, ...]  # Such as "i8", "*f4", or "*?" for a pointer to anything else.
    handle: Any

    def pack(self, arguments: Sequence[Any]) -> tuple[np.generic, ...]:
        """The arguments as scalars of exactly the parameters' types."""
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
