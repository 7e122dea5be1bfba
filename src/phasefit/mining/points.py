"""The rows being mined: checked once, never copied, and kept on the card if they fit."""

from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np
from numpy.random import RandomState
from numpy.typing import ArrayLike, DTypeLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import validate_data

from phasefit import device as devices
from phasefit.errors import InputError
from phasefit.placement import ranks
from phasefit.reductions.cuda import residence

# Host-side work takes this many values at a time, so that its temporaries stay small.
_CHUNK_VALUES = 1 << 16
# Below this size a copy of whole numbers as float64 costs less than compiling for their type.
_SMALL_VALUES = 1 << 17
_WHOLE_TYPES = [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32]
_ANCHOR_ROWS = 31


class Points:
    """A matrix, and the device on which loops over it run.

    With `comm`, the matrix is this rank's `count` rows out of `total`, and its first has the
    number `first`. All ranks must then make the same calls.
    """

    def __init__(self, matrix: Any, device: str, comm: Any = None) -> None:
        self.device = devices.resolve(device)
        self.count, self.width = matrix.shape
        # The type of the arithmetic, and of parameters and results.
        self.dtype: np.dtype[Any] = np.dtype(
            np.float32 if matrix.dtype == np.float32 else np.float64
        )
        self.comm, self.group = comm, ranks.group_of(comm)
        self.group.require_same(**{"X's width": self.width, "X's type": self.dtype})
        counts = self.group.gather(self.count)
        self.first, self.total = sum(counts[: self.group.rank]), sum(counts)
        if self.device == "cpu":
            matrix = residence.on_host(matrix)
        self.given = matrix
        self._streamed = self.device == "cpu" or not residence.fits(matrix)
        self.matrix = self.place(matrix)

    @classmethod
    def checked(
        cls, estimator: BaseEstimator, X: Any, *, reset: bool, min_rows: int = 1, comm: Any = None
    ) -> "Points":
        """Validate `X` as scikit-learn does, except for NaN: the loops meet that for free."""
        on_card = residence.is_on_card(X)
        # A stand-in of the same shape lets scikit-learn check an array that it cannot read.
        matrix = validate_data(
            estimator,
            np.broadcast_to(np.zeros((), X.dtype), X.shape) if on_card else X,
            reset=reset,
            dtype=[np.float64, np.float32, *_WHOLE_TYPES],
            ensure_all_finite=False,
            ensure_min_samples=min_rows if estimator.comm is None else 0,
        )
        if on_card:
            matrix = X
        elif matrix.dtype.kind != "f" and matrix.size < _SMALL_VALUES:
            matrix = matrix.astype(np.float64)
        points = cls(matrix, estimator.device, comm)
        if comm is not None and points.total < min_rows:
            raise InputError(
                f"the ranks hold {points.total} rows in all, and {min_rows} are needed"
            )
        return points

    def run(self, loop: Callable[..., Any], *arguments: Any, options: Any = None) -> Any:
        return loop(self.matrix, *arguments, device=self.device, options=options, comm=self.comm)

    def place(self, array: Any) -> Any:
        """Put an array with an entry for each row where the rows are."""
        return array if array is None or self._streamed else residence.on_card(array)

    def output(self, dtype: DTypeLike, *shape: int, fill: float | None = None) -> Any:
        """An array with an entry for each row, where the rows are."""
        home = np if self._streamed else devices.gpu()
        if fill is None:
            return home.empty((self.count, *shape), dtype)
        return home.full((self.count, *shape), fill, dtype)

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
        if not residence.is_on_card(self.given):
            return self.parameter(self.given[rows])
        return self.parameter([residence.on_host(self.given[i : i + 1])[0] for i in rows])

    def slices(self, width: int = 1, min_rows: int = 1) -> Iterator[slice]:
        step = max(min_rows, _CHUNK_VALUES // width)
        return (slice(start, start + step) for start in range(0, self.count, step))

    def chunks(self, width: int = 1, min_rows: int = 1) -> Iterator[tuple[slice, NDArray]]:
        """The rows on the host, a few at a time, for the rare steps that no loop does."""
        for rows in self.slices(max(width, self.width), min_rows):
            yield rows, residence.on_host(self.given[rows])

    def anchor(self) -> NDArray:
        """A point within about one standard deviation of the mean, found without a pass."""
        sample = self.take(np.random.default_rng(0).integers(self.total, size=_ANCHOR_ROWS))
        return self.finite(np.median(sample, axis=0))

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
        if np.isscalar(sample_weight):
            sample_weight = np.full(self.count, sample_weight, self.dtype)
        weights = check_array(
            residence.on_host(sample_weight),
            ensure_2d=False,
            dtype=self.dtype,
            order="C",
            input_name="sample_weight",
            ensure_min_samples=0,
        )
        if weights.shape != (self.count,):
            raise InputError(f"sample_weight has shape {weights.shape}, not ({self.count},)")
        if weights.min(initial=0) < 0:
            raise InputError("Negative values in sample_weight: weights must be zero or more")
        if not any(self.group.gather(weights.any())):
            raise InputError("sample_weight must hold at least one non-zero weight")
        return weights
