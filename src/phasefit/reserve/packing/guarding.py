"""Keeps running jobs within the memory budget when their forecasts fail."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from phasefit.reserve.packing.forecast import Demand


class Verdict(NamedTuple):
    """Indices of the jobs that must stand still, and of one that must give up its memory."""

    hold: frozenset[int] = frozenset()
    requeue: int | None = None


def guard(
    demands: Sequence[Demand], budget_bytes: float, reaction_s: float, beyond: Collection[int] = ()
) -> Verdict:
    """Judge the jobs of one node, oldest first. Those in `beyond` can be neither held nor ended.

    What is free goes, by age, to the jobs that will grow within `reaction_s`. A job that gets too
    little is held until others have shrunk, which loses no work. Only when no job can move is the
    youngest requeued. The oldest never is, and runs free once alone, so every run ends.
    """
    if len(demands) < 2:
        return Verdict()
    growth = [max(d.memory.peak_within(reaction_s) - d.used_bytes, 0.0) for d in demands]
    free = budget_bytes - sum(demand.used_bytes for demand in demands)
    free -= sum(growth[index] for index in beyond)
    hold = set()
    for index, wanted in enumerate(growth):
        if index in beyond:
            continue
        if wanted <= free:
            free -= wanted
        else:
            hold.add(index)
    return Verdict(frozenset(hold), len(demands) - 1 if len(hold) == len(demands) else None)
