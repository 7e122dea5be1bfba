"""Converts users' ids and weights from lists, NumPy, pandas or Arrow, and checks them.

Integer ids become a NumPy array and string ids an Arrow one.
"""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from phasefit.errors import InputError


def select(frame: Any, name: Hashable) -> Any:
    """One column of a pandas or Polars frame, an Arrow table or a dictionary of columns."""
    if isinstance(frame, Mapping):
        names = list(frame)
    elif hasattr(frame, "column_names"):
        names = list(frame.column_names)
    elif hasattr(frame, "columns"):
        names = list(frame.columns)
    else:
        raise InputError(
            f"expected a pandas DataFrame or an Arrow table, not {type(frame).__name__}. "
            "Give arrays to Graph.from_edges, and a file to graph.read."
        )
    if name not in names:
        raise InputError(f"the frame has no column {name!r}. Its columns are {names}.")
    if names.count(name) > 1:
        raise InputError(f"the frame has several columns named {name!r}. Rename all but one.")
    return frame[name]


def ids(values: Any, what: str) -> Any:
    """`values` as vertex ids. `what` names them in a message."""
    column = _column(values, what)
    if not isinstance(column, np.ndarray) or column.dtype.kind == "i":
        return column
    if column.dtype.kind in "uf":
        with np.errstate(invalid="ignore"):
            converted = column.astype(np.int64)
        if np.array_equal(converted, column):
            return converted
        if np.isnan(column).any():
            raise _missing(what, int(np.isnan(column).argmax()))
    raise InputError(
        f"{what} must be integers below 2^63 or strings, and these {column.dtype} values are not"
    )


def weights(values: Any, what: str) -> np.ndarray:
    """`values` as edge weights. `what` names them in a message."""
    column = _column(values, what)
    if not isinstance(column, np.ndarray):
        raise InputError(f"{what} must be real numbers, not strings")
    if column.dtype.kind == "O" and hasattr(column[0], "as_integer_ratio"):  # Decimals.
        return column.astype(np.float64)
    if column.dtype.kind not in "biuf":
        raise InputError(f"{what} must be real numbers, not {column.dtype}")
    return column


def _column(values: Any, what: str) -> Any:
    """An Arrow array if `values` are strings, and a NumPy array if not. Refuses missing values."""
    if hasattr(values, "__arrow_c_stream__") or hasattr(values, "__arrow_c_array__"):
        return _through_arrow(values, what)
    array = np.asarray(values)
    if array.ndim != 1:
        raise InputError(f"{what} must have one dimension, not the shape {array.shape}")
    if array.dtype.kind not in "OUT":
        return array
    # NumPy turns a list of numbers and strings into strings, so Arrow looks at the original.
    return _through_arrow(np.asarray(values, object), what)


def _through_arrow(values: Any, what: str) -> Any:
    import pyarrow as pa

    try:
        is_arrow = isinstance(values, pa.Array | pa.ChunkedArray)
        column = values if is_arrow else pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, UnicodeError) as error:
        raise InputError(f"{what} must be all numbers or all strings ({error})") from None
    if not len(column):
        return np.empty(0, np.int64)
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if column.null_count:
        raise _missing(what, column.is_null().index(True).as_py())
    if column.type in (pa.string(), pa.large_string(), pa.string_view()):
        return column
    return column.to_numpy(zero_copy_only=False)


def _missing(what: str, position: int) -> InputError:
    return InputError(
        f"a value is missing from {what}, at position {position}. Fill it in, or drop that row."
    )
