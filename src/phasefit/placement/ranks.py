"""Collective steps of MPI ranks, in which one rank's failure never leaves the others waiting.

Every step begins with a *check-in*: a small allreduce of each rank's state and of the step that it
is at. A rank that has failed, or is exiting, reports that in the next check-in, and all the others
raise an error. Without it, this would hang for ever if one rank could not read its file:

    with together(comm) as group:
        counts = count(read(paths[group.rank]))
        group.combine(counts)
"""

import atexit
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from phasefit.errors import InputError, PhasefitError

T = TypeVar("T")
Method = TypeVar("Method", bound=Callable[..., Any])

_OPERATORS = {"sum": "SUM", "prod": "PROD", "and": "BAND", "or": "BOR", "xor": "BXOR"}
# MPI leaves open what its minimum makes of a NaN, and cannot add truth values.
_FOLDS: dict[str, Any] = {"min": np.minimum, "max": np.maximum, "sum": np.add, "prod": np.multiply}
_FOLDS |= {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
# Longer arrays are combined in parts of this many elements.
_LONGEST_MESSAGE = 1 << 24


class RankError(PhasefitError):
    """Another rank failed, left or took a different step."""


class Group:
    """The ranks of a job. This base is one process on its own."""

    rank = 0
    size = 1

    def gather(self, value: T) -> list[T]:
        """Return every rank's value, in order of rank."""
        return [value]

    def combine(self, array: NDArray, operator: str = "sum") -> None:
        """Replace the array by its combination over all ranks, the same to the bit on each."""

    def require_same(self, **values: Any) -> None:
        """Raise on every rank unless all pass equal values."""
        first, *others = self.gather(values)
        for rank, other in enumerate(others, 1):
            for name in first:
                if first[name] != other.get(name):
                    raise InputError(
                        f"{name} must be the same on every rank, but is {first[name]} on rank 0 "
                        f"and {other.get(name)} on rank {rank}"
                    )


class _Ranks(Group):
    def __init__(self, comm: Any) -> None:
        # A copy keeps our messages apart from the caller's.
        self.comm = comm.Dup()
        self.rank, self.size = comm.rank, comm.size
        self.broken = False
        self.known_to_all: BaseException | None = None

    def gather(self, value: T) -> list[T]:
        self.check_in("gather")
        return self.comm.allgather(value)

    def combine(self, array: NDArray, operator: str = "sum") -> None:
        flat = np.ascontiguousarray(array).reshape(-1)
        total = np.empty_like(flat)
        self.check_in(f"{operator} of {array.dtype} {array.shape}")
        for start in range(0, flat.size, _LONGEST_MESSAGE):
            part = slice(start, start + _LONGEST_MESSAGE)
            # Allreduce may round differently on each rank, after which they would diverge.
            if operator in _OPERATORS and flat.dtype != bool:
                self.comm.Reduce(flat[part], total[part], getattr(_mpi(), _OPERATORS[operator]))
            else:
                folded = self.comm.reduce(flat[part], _FOLDS[operator])
                if self.rank == 0:
                    total[part] = folded
            self.comm.Bcast(total[part])
        array[...] = total.reshape(array.shape)

    def start_check_in(
        self, step: str, failed: bool = False, leaving: bool = False
    ) -> tuple[Any, NDArray]:
        """Start a check-in, and return its request and its result.

        The result has a failed rank and a leaving one, counted from 1, or else 0. Then come the
        maxima of the step's hash and of its negative, which agree if all ranks are at one step.
        """
        mark = zlib.crc32(step.encode())
        answers = np.array([failed * (self.rank + 1), leaving * (self.rank + 1), mark, -mark])
        return self.comm.Iallreduce(_mpi().IN_PLACE, answers, _mpi().MAX), answers

    def check_in(self, step: str, failure: BaseException | None = None) -> None:
        """Wait for all ranks, and raise if another has failed, has left or is at another step."""
        request, answers = self.start_check_in(step, failed=failure is not None)
        request.Wait()
        failed, left, highest, lowest = answers.tolist()
        if left:
            self.broken = True
            news = f"rank {left - 1} exited while the others still needed it"
        elif failed:
            cause = self.comm.bcast(f"{type(failure).__name__}: {failure}", root=failed - 1)
            news = f"rank {failed - 1} failed with {cause}"
        elif highest != -lowest:
            news = (
                f"the ranks are out of step: rank {self.rank} is at a {step}, and another is not. "
                "All must make the same calls, with results of the same shape and type."
            )
        else:
            return
        self.known_to_all = failure or RankError(news)
        if failure is None:
            raise self.known_to_all


_joined: list[_Ranks] = []


@contextmanager
def together(comm: Any) -> Iterator[Group]:
    """A block that all ranks of `comm` enter, and that raises on all if it raises on one.

    Blocks may nest. With None for `comm`, the process is on its own.
    """
    group = group_of(comm)
    if not isinstance(group, _Ranks):
        yield group
        return
    if group.broken:
        raise RankError("a rank of this communicator has exited")
    try:
        yield group
    except BaseException as error:
        if error is not group.known_to_all and not group.broken:
            group.check_in("failure", error)
        raise
    group.check_in("call's end")


def collective(method: Method) -> Method:
    """Make a method a `together` block of its object's `comm`."""

    @wraps(method)
    def run(self: Any, *args: Any, **named: Any) -> Any:
        with together(self.comm):
            return method(self, *args, **named)

    return cast(Method, run)


def group_of(comm: Any) -> Group:
    """Return the group of a communicator, for use inside a `together` block."""
    if comm is None:
        return Group()
    if "mpi4py.MPI" not in sys.modules or not isinstance(comm, _mpi().Intracomm) or not comm:
        raise InputError(f"comm must be an mpi4py communicator such as COMM_WORLD, not {comm!r}")
    if comm.size == 1:
        return Group()
    if comm.Get_attr(_attribute_key()) is None:
        _joined.append(_Ranks(comm))
        comm.Set_attr(_attribute_key(), _joined[-1])
    return comm.Get_attr(_attribute_key())


def _mpi() -> Any:
    return sys.modules["mpi4py.MPI"]


@cache
def _attribute_key() -> int:
    # MPI_Finalize begins by deleting this attribute, so calling it announces the exit too.
    mpi = _mpi()
    mpi.COMM_SELF.Set_attr(mpi.Comm.Create_keyval(delete_fn=lambda *_: _announce_exit()), True)
    return mpi.Comm.Create_keyval(delete_fn=_forget)


def _forget(comm: Any, key: int, group: _Ranks) -> None:
    """Free our copy of a communicator along with the original."""
    if group in _joined:
        _joined.remove(group)
        group.comm.Free()


def _announce_exit() -> None:
    calls = [group.start_check_in("exit", leaving=True) for group in _joined if not group.broken]
    _joined.clear()
    _mpi().Request.Waitall([request for request, _ in calls])


@atexit.register
def _end_job() -> None:
    """Abort the job if this rank dies of an exception. It would wait in MPI_Finalize for ever."""
    if "mpi4py.MPI" not in sys.modules or not _mpi().Is_initialized() or _mpi().Is_finalized():
        return
    if _died_of_exception() and _mpi().COMM_WORLD.size > 1:
        sys.stdout.flush()
        sys.stderr.flush()
        _mpi().COMM_WORLD.Abort(1)
    _announce_exit()


def _died_of_exception() -> bool:
    # Shells and test runners also set this, for exceptions that they survive.
    traceback = getattr(sys, "last_traceback", None)
    return (
        traceback is not None
        and traceback.tb_frame.f_back is None
        and traceback.tb_frame.f_code.co_name in ("<module>", "_run_module_as_main")
        and not hasattr(sys, "ps1")
    )
