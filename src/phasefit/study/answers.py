"""Compares and stores answers of any shape: arrays, numbers, and tuples or mappings of them."""

import inspect
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from phasefit.errors import InputError
from phasefit.files import StrPath
from phasefit.registry import Algorithm

if TYPE_CHECKING:  # `phasefit graph` uses this module, and should start without these two.
    import pandas as pd
    import pyarrow as pa


def of(algorithm: Algorithm, call: partial) -> Any:
    """Make a call of the algorithm, and return its answer.

    If the call returns nothing, the answer is the arrays that it was given by name.
    """
    # A reduction shows the signature of its plain function, which has neither of these.
    hidden = ("device", "options") if algorithm.is_reduction else ()
    named = {name: value for name, value in call.keywords.items() if name not in hidden}
    try:
        inspect.signature(call.func).bind(*call.args, **named)
    except TypeError as error:
        raise InputError(
            f"{algorithm.name}: {error}. Give it under the data set's `options` (--option on the "
            "command line), or make it in the `arguments` of phasefit.describe."
        ) from None
    if (answer := call()) is not None:
        return answer
    arrays = {name: value for name, value in named.items() if isinstance(value, np.ndarray)}
    if not arrays:
        raise InputError(f"{algorithm.name} returns nothing. Return its answer.")
    return arrays if len(arrays) > 1 else arrays.popitem()[1]


def parts(answer: Any, name: str) -> dict[str, np.ndarray]:
    """Return the answer's arrays and numbers, under names that start with `name`."""
    if isinstance(answer, tuple):
        answer = dict(enumerate(answer))
    if not isinstance(answer, Mapping):
        return {name: np.asarray(answer)}
    return {
        inner: array
        for key, part in answer.items()
        for inner, array in parts(part, f"{name}_{key}").items()
    }


def by_vertex(answer: Any, ids: np.ndarray) -> Any:
    """Turn a mapping from vertex ids into an array aligned with `ids`, with NaN for those missing.

    Any other answer is returned as it is.
    """
    if isinstance(answer, Mapping):
        import pandas as pd

        if pd.Index(list(answer)).isin(ids).all():
            return pd.Series(list(answer.values()), list(answer)).reindex(ids).to_numpy()
    return answer


def agree(found: Any, expected: Any, labels: bool = False, rtol: float = 0) -> bool | None:
    """Whether two answers are the same, or None if they are of a type that cannot be compared.

    Floats may differ in the last half of their digits, or by `rtol`. Of `labels`, only the
    grouping counts.
    """
    ours, theirs = parts(expected, ""), parts(found, "")
    if any(part.dtype.kind == "O" and not part.ndim for part in ours.values()):
        return None
    return ours.keys() == theirs.keys() and all(
        _same(theirs[name], ours[name], labels, rtol) for name in ours
    )


def _same(found: np.ndarray, expected: np.ndarray, labels: bool, rtol: float) -> bool:
    if found.shape != expected.shape:
        return False
    if labels and found.ndim == 1:
        import pandas as pd

        return np.array_equal(pd.factorize(found)[0], pd.factorize(expected)[0])
    kinds = {found.dtype.kind, expected.dtype.kind}
    if not (kinds & set("fc") and kinds <= set("fciub")):
        return np.array_equal(found, expected)
    noise = max(np.finfo(each.dtype).eps for each in (found, expected) if each.dtype.kind in "fc")
    largest = np.abs(expected[np.isfinite(expected)], dtype=np.float64).max(initial=0)
    return np.allclose(found, expected, max(noise**0.5, rtol), 100 * noise * largest, True)


def with_gaps_filled(found: Any, expected: Any) -> Any:
    """Return `found` with our value for an unreached vertex at each vertex that it leaves out.

    NetworkX, for example, omits the vertices to which we give the distance -1 or infinity.
    """
    import pandas as pd

    if not all(isinstance(each, np.ndarray) and each.ndim == 1 for each in (found, expected)):
        return found
    if found.shape != expected.shape or (gaps := pd.isna(found)).all():
        return found
    marks = pd.unique(expected[gaps])
    is_unreached = len(marks) == 1 and marks[0] in (0, -1, np.inf, -np.inf)
    return np.where(gaps, expected, found) if is_unreached else found


def write(
    path: StrPath, arrays: Mapping[str, np.ndarray], rows: int, kind: str, **provenance: Any
) -> None:
    """Write a Parquet table with a column for each array of so many `rows`.

    Any other array or number has a column too, and stands whole in its first row.
    """
    import pyarrow as pa

    from phasefit.tables import Schema

    height = rows if any(_has_rows(array, rows) for array in arrays.values()) else 1
    table = pa.table({name: _column(array, rows, height) for name, array in arrays.items()})
    types = {field.name: field.type for field in table.schema}
    Schema(kind, 1, types).write(path, table, **provenance)


def columns(arrays: Mapping[str, np.ndarray], rows: int) -> dict[str, np.ndarray]:
    """Return the arrays that have a value for each data row. A matrix gives several columns."""
    found = {}
    for name, array in arrays.items():
        if _has_rows(array, rows):
            for at, column in enumerate(array.reshape(rows, -1).T):
                found[f"{name}_{at}" if array.ndim > 1 else name] = column
    return found


def summary(arrays: Mapping[str, np.ndarray], rows: int) -> "pd.DataFrame":
    """Return the arrays that `columns` leaves out, as a frame with a row for each element."""
    import pandas as pd

    elements = [
        (name, " ".join(map(str, index)), value)
        for name, array in arrays.items()
        if not _has_rows(array, rows)
        for index, value in np.ndenumerate(array)
    ]
    return pd.DataFrame(elements, columns=["name", "index", "value"])


def _has_rows(array: np.ndarray, rows: int) -> bool:
    return array.shape[:1] == (rows,)


def _column(array: np.ndarray, rows: int, height: int) -> "pa.Array":
    import pyarrow as pa

    if array.dtype.kind == "c":
        array = np.stack([array.real, array.imag], axis=-1)
    try:
        if _has_rows(array, rows):
            return pa.array(array if array.ndim == 1 else array.tolist())
        first = pa.array([array.tolist()])
    except (pa.ArrowException, TypeError):  # An object of the user's own, such as a model.
        first = pa.array([repr(array.tolist())])
    return pa.concat_arrays([first, pa.nulls(height - 1, first.type)])
