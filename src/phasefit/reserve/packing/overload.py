"""Keeps running jobs within the memory budget when their forecasts fail.

Free memory goes to the jobs that are about to grow, oldest first. A job that gets too little is
held (paused) until others have shrunk, which loses no work. For example, with 1 GB free and two
jobs about to grow by 0.8 GB each, the older runs on and the younger is held.

Only when every job would be held is the youngest requeued. The oldest never is, and runs freely
once it is alone, so every run ends.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from phasefit.reserve.packing.forecast import Demand


class Intervention(NamedTuple):
    """The indices of the jobs to hold, and of one to kill and start again later."""

    hold: frozenset[int] = frozenset()
    requeue: int | None = None


def guard(
    demands: Sequence[Demand],
    budget_bytes: float,
    reaction_s: float,
    unstoppable: Collection[int] = (),
) -> Intervention:
    """Decide which of a node's jobs to hold or requeue. `demands` are theirs, oldest first.

    Growth within `reaction_s` counts. The jobs whose indices are in `unstoppable` cannot be held.
    """
    if len(demands) < 2:
        return Intervention()
    growth = [max(d.memory.peak_within(reaction_s) - d.used_bytes, 0.0) for d in demands]
    free = budget_bytes - sum(demand.used_bytes for demand in demands)
    free -= sum(growth[index] for index in unstoppable)
    hold = set()
    for index, wanted in enumerate(growth):
        if index in unstoppable:
            continue
        if wanted <= free:
            free -= wanted
        else:
            hold.add(index)
    return Intervention(frozenset(hold), len(demands) - 1 if len(hold) == len(demands) else None)
