"""A job's memory, run time and threads: the history's estimate, within the user's limits."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from phasefit.reserve import Declared, Fits, Kill
from phasefit.reserve.fits import Reservation
from phasefit.snakemake.jobs import MB, Amounts, Rule

# Past this many input sizes in a rule they are rounded up by at most 3%, and share their plans.
_EXACT_SIZES = 32
_SIZE_BITS = 6


@dataclass(frozen=True, eq=False)
class Sizing:
    """`estimated` names the amounts that come from the history or a kill, not the declaration."""

    rule: Rule
    declared: Amounts
    fitted: Amounts
    reasons: dict[str, str]
    estimated: frozenset[str] = frozenset()
    reservation: Reservation | None = None


class Sizer:
    """Reads the history once, when first asked, so a whole run is sized by one plan."""

    def __init__(self, load: Callable[[], Fits | None], limits: Amounts) -> None:
        self._load = load
        self.limits = limits
        self._known: dict[tuple, Sizing] = {}
        self._sizes_asked: Counter[str] = Counter()

    @cached_property
    def fits(self) -> Fits | None:
        return self._load()

    def size(
        self, rule: Rule, input_bytes: int | None, declared: Amounts, kills: Sequence[Kill] = ()
    ) -> Sizing:
        if kills:
            return self._size(rule, input_bytes, declared, kills)
        if known := self._known.get((rule, input_bytes, declared)):
            return known
        self._sizes_asked[rule.name] += 1
        if input_bytes and self._sizes_asked[rule.name] > _EXACT_SIZES:
            step = 1 << max(input_bytes.bit_length() - _SIZE_BITS, 0)
            input_bytes = -(-input_bytes // step) * step
        question = (rule, input_bytes, declared)
        if question not in self._known:
            self._known[question] = self._size(*question, ())
        return self._known[question]

    def _size(
        self, rule: Rule, input_bytes: int | None, declared: Amounts, kills: Sequence[Kill]
    ) -> Sizing:
        reservation = self._reserve(rule, input_bytes, declared, kills)
        values = declared._asdict()
        reasons = dict.fromkeys(values, "no history yet") | dict(rule.fixed)
        estimated = set()
        if reservation is not None:
            for name, attribute, unit in _ESTIMATES:
                if name in rule.fixed or (name == "threads" and declared.threads <= 1):
                    continue
                estimate = getattr(reservation, attribute)
                reasons[name] = estimate.reason
                if estimate.value is None:
                    continue
                # Rounded first: a declared amount must survive the trip through other units.
                value = max(math.ceil(round(estimate.value / unit, 6)), 1)
                if reservation.runs or value != values[name]:
                    values[name] = value
                    estimated.add(name)
        for name, limit in self.limits._asdict().items():
            if limit and values[name] and values[name] > limit:
                values[name], reasons[name] = limit, f"{reasons[name]}; capped at {limit}"
        return Sizing(rule, declared, Amounts(**values), reasons, frozenset(estimated), reservation)

    def _reserve(
        self, rule: Rule, input_bytes: int | None, declared: Amounts, kills: Sequence[Kill]
    ) -> Reservation | None:
        if self.fits is None:
            return None
        in_units = Declared(
            mem_bytes=declared.mem_mb * MB if declared.mem_mb else None,
            time_s=declared.runtime * 60 if declared.runtime else None,
            threads=max(declared.threads, 1),
        )
        return self.fits.reserve(rule.name, input_bytes, in_units, rule.code_hash, tuple(kills))


_ESTIMATES = (("mem_mb", "memory", MB), ("runtime", "time_s", 60), ("threads", "threads", 1))
