"""One amount of one resource for a job, from its rule's finished, killed and running jobs.

The amount is the largest of three:

1. The bound from the finished runs (`bounds`), weighed against the declaration. A margin does not
   pass a declaration that has sufficed, and weak evidence moves the amount towards it.
2. A floor from lower bounds, which are runs that were killed or are still going.
3. A raise above what this job's own earlier attempts ran out of.

For example, if finished runs suggest 2.2 GB but a sibling was killed at 2 GB, a job gets 3 GB.
"""

from collections import deque
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from phasefit.reserve.bounds import blend_toward, bound, distrust
from phasefit.reserve.changes import WINDOW, since_last_change
from phasefit.reserve.plans import Array, Estimate
from phasefit.reserve.tails import RiskPolicy

# After a kill, this multiple of the limit is reserved.
_AFTER_A_KILL = 1.5
# The same where no run has finished, so that the true need may be far off.
_AFTER_A_KILL_WITHOUT_RUNS = 2.0
# This multiple is reserved of what a job that was not killed is known to have used.
_ABOVE_A_LOWER_BOUND = 1.1
# A lower bound is forgotten once this many later runs have finished.
_KILL_REMEMBERED_RUNS = 50
# Up to this many runs are checked for agreement.
_FEW_RUNS = 5
# They are weak evidence if they differ by the first of these ratios, and none at the second.
_DISAGREEMENT = np.log([2.7, 4.0])
# A line may lead above the declaration only up to this multiple of the largest size seen.
_REACH = 1.5


class _LowerBound(NamedTuple):
    size: float
    amount: float
    killed: bool
    runs_before: int


class ResourceModel:
    """Learns one resource of one rule.

    `least_margin` is the smallest share that is added to the runs' values. `show` formats an amount
    for the reasons, and `driver` is their word for what the sizes measure.
    """

    def __init__(
        self,
        show: Callable[[float], str],
        policy: RiskPolicy,
        least_margin: float = 0.0,
        driver: str = "input",
    ) -> None:
        self._driver = driver
        self._show, self._policy, self._least_margin = show, policy, least_margin
        self._runs: deque[tuple[float, float]] = deque(maxlen=WINDOW)
        self._lower_bounds: list[_LowerBound] = []
        self._seen = 0

    def observe(self, size: float, amount: float) -> None:
        """Add a finished run."""
        self._runs.append((size, amount))
        self._seen += 1
        self._lower_bounds = [
            least
            for least in self._lower_bounds
            # A finished run that needed as much says more than a lower bound does.
            if not (amount >= least.amount and size >= least.size)
            and self._seen - least.runs_before < _KILL_REMEMBERED_RUNS
        ]
        vars(self).pop("recent", None)

    def observe_lower_bound(self, size: float, amount: float, killed: bool) -> None:
        """Add a run that needed at least `amount`. It can raise estimates, and never lower one."""
        newest = _LowerBound(size, amount, killed, self._seen)
        self._lower_bounds = [*self._lower_bounds[-WINDOW:], newest]

    @cached_property
    def recent(self) -> tuple[Array, Array]:
        """The sizes and amounts of the runs since the rule's behaviour last changed."""
        sizes, amounts = np.fromiter(chain.from_iterable(self._runs), float).reshape(-1, 2).T
        first = since_last_change(sizes, amounts)
        return sizes[first:], amounts[first:]

    def floor(self, size: float, declared: float | None = None) -> Estimate:
        """Return the least amount that the lower bounds allow, scaled down for a smaller input."""
        floor, deciding = 0.0, None
        for least in self._lower_bounds:
            amount = least.amount * (1 if size >= 0.9 * least.size else size / least.size)
            if least.killed:
                amount *= _AFTER_A_KILL if self._runs else _AFTER_A_KILL_WITHOUT_RUNS
            elif declared and amount <= declared:
                amount = min(amount * _ABOVE_A_LOWER_BOUND, declared)
            else:
                amount *= _ABOVE_A_LOWER_BOUND
            if amount > floor:
                floor, deciding = amount, least
        if deciding is None:
            return Estimate(0.0, "")
        event = "an earlier run was killed at" if deciding.killed else "another job has reached"
        return Estimate(floor, f"raised, since {event} {self._show(deciding.amount)}")

    def estimate(
        self, size: float, declared: float | None, exhausted: Sequence[float] = ()
    ) -> Estimate:
        """Return what to reserve for a job of this size.

        `exhausted` holds the amounts that the job's earlier attempts ran out of.
        """
        amount, reason = declared, "no finished run yet, so as declared"
        if self._runs:
            amount, reason = self._fitted(size, declared)
        elif not declared:
            reason = "no finished run yet, and none declared"
        if ((floor := self.floor(size, declared)).value or 0) > (amount or 0):
            amount, reason = floor.value, floor.reason
        if exhausted and (raised := self._raised(exhausted, declared)) > (amount or 0):
            amount, reason = raised, f"raised, since {self._show(max(exhausted))} ran out"
        return Estimate(None if amount is None else float(amount), reason)

    def _fitted(self, size: float, declared: float | None) -> tuple[float, str]:
        """Return the amount that the finished runs suggest, and its reason."""
        sizes, amounts = self.recent
        found = bound(sizes, amounts[:, None], size, self._policy)
        observed = float(found.observed[0])
        amount = max(float(found.amount[0]), observed * (1 + self._least_margin))
        reason = f"up to {self._show(observed)} in {found.runs} run{'s' * (found.runs > 1)}"
        if found.runs < len(sizes):
            reason += f" of similar {self._driver}"
        if len(sizes) < len(self._runs):
            reason += " since the rule's behaviour changed"
        if found.sloped:
            reason += f", scaled to this {self._driver}"
        if size > 1.05 * sizes.max() > 0:
            reason += f" (the {self._driver} is {size / sizes.max():.3g} times the largest seen)"
        if declared and declared < amount and size > _REACH * sizes.max():
            # Many needs level off, so a line alone does not carry far beyond the declaration.
            near, _ = self._fitted(_REACH * sizes.max(), declared)
            return max(near, declared), f"{reason}; so far out, it stays near the declared amount"
        if declared and observed <= declared * (1 + 1e-9) and declared < amount:
            return declared, f"{reason}; the declared amount caps the margin"
        if (distrusted := blend_toward(amount, declared, distrust(sizes, size))) > amount:
            return distrusted, f"{reason}; so far out, it goes back toward the declared amount"
        if len(sizes) <= _FEW_RUNS:
            spread = np.log(found.scenarios.max() / found.scenarios.min())
            share = float(np.interp(spread, _DISAGREEMENT, [0, 1]))
            if (distrusted := blend_toward(amount, declared, share)) > amount:
                return (
                    distrusted,
                    f"{reason}; they disagree, so it goes back toward the declared amount",
                )
        return amount, f"{reason}, plus a margin of {amount / observed - 1:.0%}"

    def _raised(self, exhausted: Sequence[float], declared: float | None) -> float:
        """Return the amount for a job whose attempts ran out of `exhausted`.

        The first kill was probably a near miss, so the first raise is small. Later ones double.
        """
        limit = max(exhausted)
        if not self._runs:
            return 2 * limit
        ample = 1.1 * max(amount for _, amount in self._runs)
        if len(exhausted) == 1:
            return max(_AFTER_A_KILL * limit, min(ample, 4 * limit))
        return max(2 * limit, ample, min(declared or 0, 8 * limit))
