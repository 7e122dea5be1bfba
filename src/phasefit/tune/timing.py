"""Repeated timing of one candidate."""

import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

# A candidate whose fastest repeat is this many times the rival's time cannot win by luck.
_CLEAR_LOSS = 2.0


@dataclass(frozen=True)
class Timing:
    """The seconds that each repeat took."""

    samples_s: tuple[float, ...]

    @property
    def median_s(self) -> float:
        return statistics.median(self.samples_s)

    @property
    def fastest_s(self) -> float:
        return min(self.samples_s)


def measure(
    run: Callable[[], object],
    *,
    repeats: int = 5,
    warmups: int = 1,
    reset: Callable[[], object] | None = None,
    rival_s: float = math.inf,
    clock: Callable[[], float] = time.perf_counter,
) -> Timing:
    """Call `run` repeatedly, and return its times. It must not return before its work is done.

    `reset` restores the state before each call, and is not timed. The repeats stop early once the
    candidate is clearly slower than `rival_s`. That takes at least two, since one may be an
    outlier.
    """
    samples: list[float] = []
    for index in range(warmups + repeats):
        if reset is not None:
            reset()
        start = clock()
        run()
        elapsed = clock() - start
        if index >= warmups:
            samples.append(elapsed)
        if len(samples) >= 2 and min(samples) > _CLEAR_LOSS * rival_s:
            break
    return Timing(tuple(samples))
