"""Search over a space of named parameters, each with a few candidate values."""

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
    """Every combination, starting with each parameter's first value."""
    for values in itertools.product(*space.values()):
        yield dict(zip(space, values, strict=True))


def best(trials: Sequence[Trial]) -> Trial:
    return min(trials, key=lambda trial: trial.timing.median_s)


def search(
    space: Space, evaluate: Callable[[Choice, float], Timing | None], budget: int = 64
) -> list[Trial]:
    """Look for the fastest choice in at most `budget` trials, and return all that were made.

    `evaluate(choice, rival_s)` times one choice, given the best time so far, or returns None for
    one that is invalid. Put each parameter's default first: the search starts there. A space that
    fits the budget is tried whole, and a larger one by varying one parameter at a time.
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
    """Untried neighbours of the best of `trials`, which the caller extends between yields."""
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
