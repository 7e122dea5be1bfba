"""What a function calls in place of its loops."""

import warnings
from collections.abc import Callable
from typing import Any

from phasefit.errors import InputError, TranslationError
from phasefit.reductions.call import Call
from phasefit.reductions.extraction import SourceLoop
from phasefit.reductions.specialisations import LoopCache

Refusal = InputError | TranslationError

# So many runs of loops this short, inside a sequential one, deserve a warning.
_MANY_RUNS, _FEW_ROWS = 10_000, 64


class Runner:
    """Serves one call. `handle` runs a loop, and `on_sequential` hears of those left to Python."""

    locals = locals

    def __init__(
        self,
        caches: list[LoopCache],
        handle: Callable[[Call], tuple[Any, ...]],
        on_sequential: Callable[[SourceLoop, Refusal], None] | None = None,
    ) -> None:
        self._caches, self._handle, self._on_sequential = caches, handle, on_sequential
        self._sequential: dict[SourceLoop, Refusal] = {}
        self._short_runs = 0

    def run(self, number: int, variables: dict[str, Any]) -> tuple[Any, ...] | None:
        """Run a loop, and return the variables that it assigns. None leaves the loop to Python."""
        cache = self._caches[number]
        source_loop = cache.source_loop
        try:
            rows = source_loop.iterable.rows(variables)
            values, specialisation = cache.prepare(rows, variables)
        except (InputError, TranslationError) as refusal:
            if not source_loop.has_inner_loops:
                raise self._explained(source_loop, refusal) from None
            self._sequential[source_loop] = refusal
            if self._on_sequential:
                self._on_sequential(source_loop, refusal)
            return None
        if source_loop.outer and len(rows) < _FEW_ROWS:
            self._note_short_run(source_loop.outer)
        return self._handle(Call(cache, specialisation, values, variables))

    def _explained(self, source_loop: SourceLoop, refusal: Refusal) -> Refusal:
        """The refusal of the loop that was most likely meant to be parallel, with one other."""
        around: list[SourceLoop] = []
        while source_loop.outer:
            around.insert(0, source_loop := source_loop.outer)
        if not around or not isinstance(refusal, TranslationError):
            return refusal.with_traceback(None)
        main: Refusal = refusal
        other, place = self._sequential[around[-1]], "around"
        if over_rows := [each for each in around if not each.counts_steps]:
            main, other, place = self._sequential[over_rows[0]], refusal, "inside"
        if not isinstance(main, TranslationError) or reason_of(main) == reason_of(other):
            return main.with_traceback(None)
        remedy = f"{main.remedy} The loop {place} it is not parallel either: {reason_of(other)}."
        return TranslationError(main.file, main.line, main.reason, remedy)

    def _note_short_run(self, outer: SourceLoop) -> None:
        self._short_runs += 1
        if self._short_runs == _MANY_RUNS:
            warnings.warn_explicit(
                "this loop runs as plain Python, and the loops inside it are too short to gain "
                f"from translation. It is not parallel: {reason_of(self._sequential[outer])}",
                RuntimeWarning,
                *outer.where,
            )


def reason_of(refusal: Refusal) -> str:
    if isinstance(refusal, TranslationError):
        return f"on line {refusal.line}, {refusal.reason}"
    return str(refusal).rstrip(".")
