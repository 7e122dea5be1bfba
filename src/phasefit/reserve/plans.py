"""What the models are asked and what they answer. Every answer carries its reason."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Plan:
    """Reserve `bytes[i]` from `starts_s[i]` on. The first step starts at 0; the last never ends."""

    starts_s: Array
    bytes: Array
    reason: str = ""

    @classmethod
    def flat(cls, size: float, reason: str = "") -> "Plan":
        return cls(np.zeros(1), np.array([float(size)]), reason)

    def at(self, second: float) -> float:
        return float(self.bytes[np.searchsorted(self.starts_s, max(second, 0), side="right") - 1])


@dataclass(frozen=True, eq=False)
class Steps:
    """A job keeps `cores[i]` busy from `starts_s[i]` on."""

    starts_s: Array
    cores: Array
    reason: str


@dataclass(frozen=True)
class Estimate:
    """`value` is None where there is neither history nor a declared amount."""

    value: float | None
    reason: str


@dataclass(frozen=True)
class Declared:
    """What the workflow's author asked for."""

    mem_bytes: float | None = None
    time_s: float | None = None
    threads: int = 1
    gpu_mem_bytes: float | None = None


@dataclass(frozen=True)
class Kill:
    """An earlier attempt of this job that ran out of something, and how much of it it had."""

    resource: Literal["memory", "time", "gpu_memory"]
    limit: float
    at_s: float | None = None
    plan: Plan | None = None
