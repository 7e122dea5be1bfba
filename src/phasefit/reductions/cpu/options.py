"""The choices of the CPU generator."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from phasefit.errors import InputError
from phasefit.reductions.options import BackEndOptions

_VALUES: dict[str, Sequence[Any]] = {
    "vectors": ("auto", 1, 2, 4, 8),
    "tile": (4, 1, 2, 3, 6, 8),
    "simd": ("auto", True, "inner", False),
    "copies": ("auto", True, False),
    "threads": ("auto",),
}


@dataclass(frozen=True)
class Options(BackEndOptions):
    DEVICE, VALUES = "CPU", _VALUES

    vectors: Any = "auto"  # How many vector registers a block of rows fills.
    tile: int = 4  # How many iterations of an outer loop share one pass of the loop inside it.
    simd: Any = "auto"  # The lanes run across rows (True), along inner loops, or not at all.
    copies: Any = "auto"  # A copy of each reduction object for each thread, or else atomics.
    threads: Any = "auto"  # Or any number.
    constant_shapes: bool = True
    transpose: bool = True
    prefetch: bool = True
    lane_partials: bool = True
    masking: bool = True
    narrow_partials: bool = True
    vector_math: bool = True
    fuse: bool = True

    @classmethod
    def checked(cls, name: str, value: Any) -> Any:
        if name != "threads" or value == "auto":
            return super().checked(name, value)
        if value not in range(1, 4097):
            raise InputError(f"the option threads must be 'auto' or 1 to 4096, not {value!r}")
        return int(value)
