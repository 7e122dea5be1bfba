"""The models' arguments and results. Every result carries a reason, which is shown to users."""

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
        """Return the plan that reserves `size` bytes throughout."""
        return cls(np.zeros(1), np.array([float(size)]), reason)

    def at(self, second: float) -> float:
        """Return the bytes reserved at this second of the job."""
        return float(self.bytes[np.searchsorted(self.starts_s, max(second, 0), side="right") - 1])


@dataclass(frozen=True, eq=False)
class Steps:
    """A job keeps `cores[i]` busy from `starts_s[i]` on."""

    starts_s: Array
    cores: Array
    reason: str


@dataclass(frozen=True)
class Estimate:
    """An amount and its reason. `value` is None with neither a history nor a declared amount."""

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
    """An earlier attempt of a job that ran out of `resource`, of which it had `limit`.

    For a memory kill, `plan` and `at_s` give the attempt's steps and the second at which it died.
    """

    resource: Literal["memory", "time", "gpu_memory"]
    limit: float
    at_s: float | None = None
    plan: Plan | None = None
