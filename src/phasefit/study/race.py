"""Times several contenders in turn, so that a drift in the machine's speed affects all alike.

A contender is one way to run a case: a schedule, a baseline, or a number of threads. Each round
times every contender once, in a shuffled order, so three rounds of three may run as BAC, CAB, ABC.
A repeat that was disturbed by other work is run again, and is flagged if every attempt was.
"""

import math
import random
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from phasefit.study import disturbance
from phasefit.study.job import log, use_threads

Row = dict[str, Any]

_ATTEMPTS = 3
_CLEAR_LOSS = 2.0  # A contender this many times slower than the leader cannot win by luck.
_SHORT_S = 0.05  # A shorter run is warmed up first, or it would time the previous run's caches.


@dataclass(eq=False)
class Contender:
    """Something to time. `labels` go into each of its `rows`, which `race` fills."""

    time: Callable[[], float]  # Runs once, and returns the seconds that count.
    threads: int
    labels: Mapping[str, Any]
    rows: list[Row] = field(default_factory=list)

    @property
    def fastest_s(self) -> float:
        return min((row["time_s"] for row in self.rows), default=math.inf)


def timer(prepare: Callable[[], Callable[[], object]]) -> Callable[[], float]:
    """Return a contender's `time`. It calls `prepare`, and times the call that this returns."""

    def seconds() -> float:
        call = prepare()
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    return seconds


def race(contenders: Sequence[Contender], repeats: int, drop_losers: bool = False) -> list[Row]:
    """Time the contenders, which must be warmed up, and return a row for each repeat of each.

    With `drop_losers`, a clear loser is dropped after two rounds. Those two rounds are not run
    again when disturbed, since only the faster of them counts.
    """
    running, order = list(contenders), random.Random(0)
    for repeat in range(repeats):
        order.shuffle(running)
        attempts = 1 if drop_losers and repeat < 2 else _ATTEMPTS
        for contender, row in _round(running, attempts).items():
            labels = {**contender.labels, "threads": contender.threads, "repeat": repeat}
            contender.rows.append(labels | row)
        if drop_losers and repeat:
            limit_s = _CLEAR_LOSS * min(each.fastest_s for each in running)
            running = [each for each in running if each.fastest_s <= limit_s]
    for contender in contenders:
        log.info("%s, %d threads: %.3g s", contender.labels, contender.threads, contender.fastest_s)
    return [row for contender in contenders for row in contender.rows]


def _round(contenders: list[Contender], attempts: int) -> dict[Contender, Row]:
    """Return each contender's first undisturbed attempt, or else its fastest."""
    kept: dict[Contender, Row] = {}
    for _ in range(attempts):
        for contender, row in _attempt(contenders).items():
            if not row["disturbed"] or row["time_s"] <= kept.get(contender, row)["time_s"]:
                kept[contender] = row
        contenders = [each for each in contenders if kept[each]["disturbed"]]
    return kept


def _attempt(contenders: Sequence[Contender]) -> dict[Contender, Row]:
    """Time each contender once. Short runs share one window for measuring other work."""
    rows: dict[Contender, Row] = {}
    waiting = list(contenders)
    while waiting:
        window = disturbance.Window()
        shared: list[Row] = []
        until = time.perf_counter() + disturbance.WINDOW_S
        while waiting and (not shared or time.perf_counter() < until):
            contender = waiting.pop(0)
            shared.append(rows.setdefault(contender, _once(contender)))
        other_cores = window.other_cores()
        for row in shared:
            row["other_cores"] = other_cores
            row["disturbed"] |= disturbance.is_crowded(other_cores)
    return rows


def _once(contender: Contender) -> Row:
    """Return one timing. A short run is done twice, and the first only warms the caches."""
    use_threads(contender.threads)
    for _ in range(2):
        waits, start = disturbance.waits_s(), time.perf_counter()
        time_s = contender.time()
        wall_s, waited_s = time.perf_counter() - start, disturbance.waited_since(waits)
        if wall_s > _SHORT_S:
            break
    starved = disturbance.is_starved(waited_s, wall_s, contender.threads)
    return {"time_s": time_s, "waited_s": waited_s, "disturbed": starved}
