"""Which routine stands for which library function."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from phasefit.translate.library import scipy_name

F = TypeVar("F", bound=Callable[..., Any])


class Routine(NamedTuple):
    function: Any
    vector: bool  # Whether its first argument must be an array of one axis.


_ROUTINES: dict[int | str, Routine] = {}


def implements(*functions: Any, vector: bool = False) -> Callable[[F], F]:
    """Register a routine for these functions. A string names one in `scipy.special`."""

    def register(routine: F) -> F:
        for each in functions:
            _ROUTINES[each if isinstance(each, str) else id(each)] = Routine(routine, vector)
        return routine

    return register


def find(function: Any) -> Routine | None:
    """The routine for a library function, if it has one."""
    return _ROUTINES.get(id(function)) or _ROUTINES.get(scipy_name(function))
