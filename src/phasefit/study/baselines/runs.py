"""`Run`: a baseline with its data and arguments bound, ready to be timed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from phasefit.study import race


class UnsupportedError(Exception):
    """A shipped baseline has no counterpart of this run, so that timing it would mislead."""


def _unchanged(answer: Any) -> Any:
    return answer


@dataclass(frozen=True)
class Run:
    time: Callable[[], float]  # Runs it, and returns the seconds.
    answer: Callable[[], Any]  # Runs it, and returns the answer, or None if none can be compared.
    rtol: float = 1e-6
    compare: Callable[[Any, Any], bool] | None = None  # Takes its answer and ours. Replaces `rtol`.


def in_process(
    call: Callable[[], Any], convert: Callable[[Any], Any] | None = _unchanged, **comparison: Any
) -> Run:
    """Return the run of a Python call.

    `convert` gives its result the shape of our answer, and is None if they cannot be compared.
    """

    def answer() -> Any:
        result = call()
        return convert(result) if convert else None

    return Run(race.timer(lambda: call), answer, **comparison)


def require(condition: object, reason: str) -> None:
    """Raise UnsupportedError with this reason unless the condition holds."""
    if not condition:
        raise UnsupportedError(reason)
