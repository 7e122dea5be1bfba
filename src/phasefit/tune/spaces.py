"""Searches for the fastest values of named parameters, each of which has a few candidates.

A small space, such as {"tile": (4, 1, 2), "prefetch": (True, False)}, is tried in full. A large one
is searched by coordinate descent: starting from the defaults, vary one parameter at a time, keep
the best value, and repeat until nothing improves.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from phasefit.errors import InputError
from phasefit.tune.timing import Timing

Choice = dict[str, Any]
Space = Mapping[str, Sequence[Any]]


@dataclass(frozen=True)
class Trial:
    choice: Choice
    timing: Timing


def grid(space: Space) -> Iterator[Choice]:
    """Yield every combination, starting with each parameter's first value."""
    for values in itertools.product(*space.values()):
        yield dict(zip(space, values, strict=True))


def best(trials: Sequence[Trial]) -> Trial:
    return min(trials, key=lambda trial: trial.timing.median_s)


def search(
    space: Space, evaluate: Callable[[Choice, float], Timing | None], budget: int = 64
) -> list[Trial]:
    """Look for the fastest choice in at most `budget` trials, and return all the trials.

    `evaluate(choice, rival_s)` times one choice, or returns None if it is invalid. `rival_s` is the
    best time so far. Put each parameter's default first, since the search starts there.
    """
    trials: list[Trial] = []
    exhaustive = math.prod(len(values) for values in space.values()) <= budget
    for choice in grid(space) if exhaustive else _descend(space, trials):
        if len(trials) >= budget:
            break
        timing = evaluate(choice, best(trials).timing.median_s if trials else math.inf)
        if timing is not None:
            trials.append(Trial(choice, timing))
    if not trials:
        raise InputError(f"no combination of {', '.join(space)} is valid")
    return trials


def _descend(space: Space, trials: Sequence[Trial]) -> Iterator[Choice]:
    """Yield the first valid choice, and then untried neighbours of the best one so far.

    The caller appends to `trials` between yields.
    """
    tried: list[Choice] = []
    for choice in grid(space):
        tried.append(choice)
        yield choice
        if trials:
            break
    count = 0
    while trials and count < len(tried):
        count = len(tried)
        for name, values in space.items():
            for value in values:
                neighbour = best(trials).choice | {name: value}
                if neighbour not in tried:
                    tried.append(neighbour)
                    yield neighbour
