"""The rows being mined: checked once, never copied, and kept on the card if they fit."""

from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np
from numpy.random import RandomState
from numpy.typing import ArrayLike, DTypeLike, NDArray
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from phasefit import device as devices
from phasefit import threads
from phasefit.device.foreign import is_on_gpu
from phasefit.errors import InputError
from phasefit.mining import blas
from phasefit.mining.validation import checked_matrix, checked_weights
from phasefit.placement import ranks
from phasefit.reductions.cuda import residence
from phasefit.reductions.decorator import Reduction, enqueue

Array = Any  # Of NumPy, or on a GPU of CuPy.

# Host-side work takes this many values at a time, so that its temporaries stay small.
_CHUNK_VALUES = 1 << 16
_SAMPLE_PLACES = np.random.default_rng(0).random(31)
# Matrix products take blocks of this many values, or of a 256th of the card's bytes if fewer.
_BLOCK_VALUES = 1 << 26
# On the CPU a block stays in the cache, yet has enough rows to repay BLAS's packing.
_CACHED_BYTES, _FEWEST_ROWS = 1 << 20, 256
_PRIVATE_BYTES = 1 << 29  # For all threads' own sums, or as much as the rows if that is more.
# Fits of no more values and distances end in less time than compiling their loops would take.
_UNCOMPILED_VALUES, _UNCOMPILED_DISTANCES = 1 << 19, 1 << 21
# An iteration of more multiplications than this takes far longer than a wait for the card.
_LONG_ITERATION = 10**10


class Points:
    """A matrix, and the device on which loops over it run.

    With `comm`, the matrix is this rank's `count` rows out of `total`, and its first has the
    number `first`. All ranks must then make the same calls. `xp` is the device's array library.
    `centers` is how many each row is compared with, which tells whether the work is small.
    """

    def __init__(self, matrix: Any, device: str, comm: Any = None, centers: int = 1) -> None:
        self.is_sparse = sparse.issparse(matrix)
        self.device = devices.resolve("cpu" if self.is_sparse and device == "auto" else device)
        if self.is_sparse and self.device == "cuda":
            raise InputError("A sparse X is fitted on the CPU. Use device='cpu', or a dense array.")
        self.xp = np if self.device == "cpu" else devices.gpu().library
        self.count, self.width = matrix.shape
        # The type of the arithmetic, and of parameters and results.
        self.dtype: np.dtype[Any] = np.dtype(
            np.float32 if matrix.dtype == np.float32 else np.float64
        )
        self.comm, self.group = comm, ranks.group_of(comm)
        self.group.require_same(**{"X's width": self.width, "X's type": self.dtype})
        own = matrix.nnz if self.is_sparse else self.count * self.width
        self.stored_per_row = own / max(self.count, 1)
        counts, stored = zip(*self.group.gather((self.count, own)), strict=True)
        self.stored = sum(stored)
        self.first, self.total = sum(counts[: self.group.rank]), sum(counts)
        self.is_small = (
            self.device == "cpu"
            and self.stored + 2 * self.total <= _UNCOMPILED_VALUES
            and self.total * centers <= _UNCOMPILED_DISTANCES
        )
        if self.device == "cpu":
            matrix = residence.on_host(matrix)
        self.given = matrix
        self._sample: NDArray | None = None
        self._anchor: NDArray | None = None
        self._on_card = self.device == "cuda" and residence.fits(matrix)
        self.matrix: Any = residence.on_card(matrix) if self._on_card else matrix
        # Whether passes can be queued on the card, with no wait for rows or for other ranks.
        self.queues = self._on_card and comm is None

    @classmethod
    def checked(
        cls,
        estimator: BaseEstimator,
        X: Any,
        *,
        reset: bool,
        min_rows: int = 1,
        comm: Any = None,
        centers: int = 1,
    ) -> "Points":
        """The rows of `X`, once it has passed the estimator's checks."""
        matrix = checked_matrix(estimator, X, reset, min_rows if estimator.comm is None else 0)
        points = cls(matrix, estimator.device, comm, centers)
        if comm is not None and points.total < min_rows:
            raise InputError(
                f"the ranks hold {points.total} rows in all, and {min_rows} are needed"
            )
        return points

    @property
    def as_given(self) -> Array:
        """The rows for a user's function: NumPy's array, or CuPy's if they came on the card."""
        return devices.gpu().export(self.given) if is_on_gpu(self.given) else self.given

    def run(self, loop: Reduction, *arguments: Any, options: Any = None) -> Any:
        """Run a loop over the rows of all ranks. A number that it returns may be on the card."""
        if self.comm is None:
            return self.run_locally(loop, self.matrix, *arguments, options=options)
        return loop(self.matrix, *arguments, device=self.device, options=options, comm=self.comm)

    def run_locally(self, loop: Reduction, *arguments: Any, options: Any = None) -> Any:
        if self.device == "cuda":
            return enqueue(loop, *arguments, options=options)
        return loop(*arguments, device="cpu", options=options)

    def combine(self, *sums: Array) -> None:
        """Add up arrays of `xp` over the ranks, in place."""
        for array in sums if self.comm is not None else ():
            total = residence.on_host(array)
            self.group.combine(total)
            array[...] = self.xp.asarray(total)

    def iterations_ahead(self, done: int, parameters: int) -> int:
        """How many iterations to queue before looking at any, or 0 if none can be.

        Those after convergence are wasted, so long ones go in pairs until many have been needed.
        """
        if not self.queues:
            return 0
        least = 2 if self.count * parameters > _LONG_ITERATION else 8
        return max(least, min(done // 8, 16, _BLOCK_VALUES // parameters))

    def place(self, array: Any) -> Any:
        """Put an array with an entry for each row where the rows are."""
        if array is None or not self._on_card:
            return array
        return devices.gpu().export(residence.on_card(array))

    def output(self, dtype: DTypeLike, *shape: int, fill: float | None = None) -> Any:
        """An array with an entry for each row, where the rows are."""
        home = self.xp if self._on_card else np
        if fill is None:
            return home.empty((self.count, *shape), dtype)
        return home.full((self.count, *shape), fill, dtype)

    def result(self, keep_on_device: bool, dtype: DTypeLike, *shape: int) -> Array:
        """An array with an entry for each row, for the user."""
        return (self.xp if keep_on_device else np).empty((self.count, *shape), dtype)

    def store(self, output: Array, rows: slice, values: Array) -> None:
        output[rows] = values if is_on_gpu(output) else residence.on_host(values)

    def placed(self, values: Array) -> Array:
        """Parameters as the passes take them: on the device, in the type of the arithmetic."""
        return self.xp.asarray(values, self.dtype, order="C")

    def parameter(self, values: ArrayLike) -> NDArray:
        return np.ascontiguousarray(values, self.dtype)

    def widen_for(self, parameters: NDArray) -> None:
        """Compute in float64 if a model's parameters need it."""
        self.dtype = np.result_type(self.dtype, parameters.dtype)

    def random(self, random_state: int | RandomState | None) -> RandomState:
        """A generator that draws the same numbers on every rank."""
        random = check_random_state(random_state)
        first = self.group.gather(random)[0]
        return first if self.group.rank else random

    def take(self, indices: ArrayLike) -> NDArray:
        """Rows by their numbers, from whichever ranks hold them."""
        if self.group.size == 1:
            return self._take_own(np.asarray(indices, np.intp))
        return self.from_holders(indices, self._take_own, self.width)

    def from_holders(
        self, indices: ArrayLike, read: Callable[[NDArray], NDArray], *shape: int
    ) -> NDArray:
        """What `read` gives for each row, on the rank that holds it."""
        rows = np.asarray(indices, np.intp) - self.first
        own = (rows >= 0) & (rows < self.count)
        values = np.zeros((len(rows), *shape), self.dtype)
        if own.any():
            values[own] = read(rows[own])
        self.group.combine(values)
        return values

    def _take_own(self, rows: NDArray) -> NDArray:
        if not is_on_gpu(self.given):
            return self.parameter(_dense(self.given[rows]))
        return self.parameter(self.as_given[self.xp.asarray(rows)].get())

    def slices(self, width: int = 1, min_rows: int = 1) -> Iterator[slice]:
        step = max(min_rows, _CHUNK_VALUES // width)
        return (slice(start, start + step) for start in range(0, self.count, step))

    def chunks(self, width: int = 1, min_rows: int = 1) -> Iterator[tuple[slice, NDArray]]:
        """The rows on the host, a few at a time, for the rare steps that no loop does."""
        for rows in self.slices(max(width, self.width), min_rows):
            yield rows, _dense(residence.on_host(self.given[rows]))

    def block_rows(self, width: int = 1, at_least: int = _FEWEST_ROWS) -> int:
        """How many rows to multiply at a time with `width` vectors."""
        if self.device == "cuda":
            values = min(_BLOCK_VALUES, devices.gpu().properties.memory_bytes // 256)
            return max(1, values // max(width, self.width))
        cached = _CACHED_BYTES // (self.dtype.itemsize * max(width, int(self.stored_per_row), 8))
        return max(at_least, _FEWEST_ROWS, cached)

    def pieces(self, width: int = 1, at_least: int = 1) -> list[slice]:
        """The rows, cut into equal blocks. Every thread gets as many."""
        total = self.count
        count = -(-total // self.block_rows(width, at_least))
        if self.device == "cpu" and count > 1:
            count += -count % min(threads.count(), count)
        return [slice(n * total // count, (n + 1) * total // count) for n in range(count)]

    def threads_with_copies(self, nbytes: int) -> int:
        """How many threads can each have sums of this size to themselves."""
        affordable = max(_PRIVATE_BYTES, self.count * self.stored_per_row * self.dtype.itemsize)
        return min(threads.count(), 1 + int(affordable // max(1, nbytes)))

    def rows(self, rows: slice) -> Any:
        """A block of rows on the device. On the CPU it has the type of the arithmetic."""
        if self.device == "cuda":
            return devices.gpu().export(residence.on_card(self.matrix[rows]))
        return self.matrix[rows].astype(self.dtype, copy=False)

    def over_blocks(
        self, work: Callable[..., Any], *sums: Array, width: int = 1, at_least: int = 1
    ) -> Any:
        """Call `work(rows, block, *sums)` for every block, and add up what it returns.

        On the CPU each thread takes a stretch of blocks, with `sums` of its own.
        """
        pieces, teams = self.pieces(width, at_least), 1
        if self.device == "cpu" and pieces[1:]:
            teams = min(len(pieces), self.threads_with_copies(sum(each.nbytes for each in sums)))

        def stretch(team: int) -> tuple[Any, Any]:
            own = [np.zeros_like(each) for each in sums] if team else sums
            cut = slice(team * len(pieces) // teams, (team + 1) * len(pieces) // teams)
            results = [work(rows, self.rows(rows), *own) for rows in pieces[cut]]
            return sum(each for each in results if each is not None), own

        (total, _), *others = blas.in_parallel(stretch, range(teams))
        for result, own in others:
            total += result
            for array, part in zip(sums, own, strict=True):
                array += part
        return total

    def sample(self) -> NDArray:
        """A few rows, the same ones every time."""
        if self._sample is None:
            self._sample = self.take((_SAMPLE_PLACES * self.total).astype(np.intp))
        return self._sample

    def anchor(self) -> NDArray:
        """A point within about one standard deviation of the mean, found without a pass."""
        if self.is_sparse or not self.total:
            return np.zeros(self.width, self.dtype)  # Any other would make sparse rows dense.
        if self._anchor is None:
            self._anchor = self.finite(np.sort(self.sample(), axis=0)[len(_SAMPLE_PLACES) // 2])
        return self._anchor

    def finite(self, result: Any) -> Any:
        """Pass on something computed from all rows, unless a bad value has spoilt it."""
        if not np.isfinite(result).all():
            self._explain_bad_value()
        return result

    def _explain_bad_value(self) -> NoReturn:
        for rows, chunk in self.chunks():
            if (faults := np.argwhere(~np.isfinite(chunk))).size:
                row, column = faults[0]
                raise InputError(
                    f"Input X contains {'NaN' if np.isnan(chunk[row, column]) else 'infinity'} in "
                    f"row {self.first + rows.start + row}, column {column}, counting from 0. "
                    "Remove that row or impute the value."
                )
        self.group.gather(None)  # A rank that has found the value breaks in here.
        wider = ", or pass float64" if self.dtype == np.float32 else ""
        raise InputError(f"Squared distances in X overflow {self.dtype}. Scale X down{wider}.")

    def weights(self, sample_weight: Any) -> NDArray | None:
        """Checked sample weights on the host, or None where there are none."""
        if sample_weight is None:
            return None
        weights = checked_weights(sample_weight, self.count, self.dtype)
        if not any(self.group.gather(weights.any())):
            raise InputError("sample_weight must hold at least one non-zero weight")
        return weights


def _dense(rows: Any) -> NDArray:
    return rows.toarray() if sparse.issparse(rows) else rows
