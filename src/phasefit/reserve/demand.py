"""One resource of one rule: its recent runs, the kills not yet outgrown, and the flat amount."""

from collections import deque
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import chain

import numpy as np

from phasefit.reserve.bounds import bound
from phasefit.reserve.changes import WINDOW, since_last_change
from phasefit.reserve.plans import Array, Estimate
from phasefit.reserve.tails import Caution

_AFTER_A_KILL = 1.5
_KILL_REMEMBERED_RUNS = 50


class Demand:
    """`show` writes an amount for the reasons."""

    def __init__(
        self, show: Callable[[float], str], caution: Caution, least_margin: float = 0.0
    ) -> None:
        self._show, self._caution, self._least_margin = show, caution, least_margin
        self._runs: deque[tuple[float, float]] = deque(maxlen=WINDOW)
        self._kills: list[tuple[float, float, int]] = []  # Size, amount, runs seen by then.
        self._seen = 0

    def observe(self, size: float, amount: float) -> None:
        self._runs.append((size, amount))
        self._seen += 1
        self._kills = [
            (killed_size, limit, when)
            for killed_size, limit, when in self._kills
            # A finished run that needed as much says more than the kill does.
            if not (amount >= limit and size >= killed_size)
            and self._seen - when < _KILL_REMEMBERED_RUNS
        ]
        vars(self).pop("recent", None)

    def observe_kill(self, size: float, limit: float) -> None:
        self._kills = [*self._kills[-WINDOW:], (size, limit, self._seen)]

    @cached_property
    def recent(self) -> tuple[Array, Array]:
        """Sizes and amounts of the runs since the rule's behaviour last changed."""
        sizes, amounts = np.fromiter(chain.from_iterable(self._runs), float).reshape(-1, 2).T
        first = since_last_change(sizes, amounts)
        return sizes[first:], amounts[first:]

    def floor(self, size: float) -> float:
        """What earlier kills demand; less of it for an input smaller than theirs."""
        return max(
            (
                _AFTER_A_KILL * limit * (1 if size >= 0.9 * killed else size / killed)
                for killed, limit, _ in self._kills
            ),
            default=0.0,
        )

    def estimate(
        self, size: float, declared: float | None, exhausted: Sequence[float] = ()
    ) -> Estimate:
        """`exhausted` holds the amounts that this job's earlier attempts ran out of."""
        amount, reason = declared, "no finished run yet, so as declared"
        if self._runs:
            amount, reason = self._fitted(size, declared)
        elif not declared:
            reason = "no finished run yet, and none declared"
        if (floor := self.floor(size)) > (amount or 0):
            limit = max(limit for _, limit, _ in self._kills)
            amount, reason = (
                floor,
                f"raised, since an earlier run was killed at {self._show(limit)}",
            )
        if exhausted and (raised := self._raised(exhausted, declared)) > (amount or 0):
            amount, reason = raised, f"raised, since {self._show(max(exhausted))} ran out"
        return Estimate(None if amount is None else float(amount), reason)

    def _fitted(self, size: float, declared: float | None) -> tuple[float, str]:
        sizes, amounts = self.recent
        found = bound(sizes, amounts[:, None], size, self._caution)
        shown = float(found.shown[0])
        amount = max(float(found.amount[0]), shown * (1 + self._least_margin))
        reason = f"up to {self._show(shown)} in {found.runs} run{'s' * (found.runs > 1)}"
        if found.runs < len(sizes):
            reason += " of similar input"
        if len(sizes) < len(self._runs):
            reason += " since the rule's behaviour changed"
        if found.sloped:
            reason += ", scaled to this input"
        if size > 1.05 * sizes.max() > 0:
            reason += f" (the input is {size / sizes.max():.3g} times the largest seen)"
        if declared and shown <= declared * (1 + 1e-9) and declared < amount:
            return declared, f"{reason}; the declared amount caps the margin"
        return amount, f"{reason}, plus a margin of {amount / shown - 1:.0%}"

    def _raised(self, exhausted: Sequence[float], declared: float | None) -> float:
        """A near miss is the likeliest, so the first step is small. Later ones are not."""
        limit = max(exhausted)
        if not self._runs:
            return 2 * limit
        ample = 1.1 * max(amount for _, amount in self._runs)
        if len(exhausted) == 1:
            return max(_AFTER_A_KILL * limit, min(ample, 4 * limit))
        return max(2 * limit, ample, min(declared or 0, 8 * limit))
