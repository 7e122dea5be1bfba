"""Lines of two vertex numbers and perhaps a weight, as Matrix Market and DIMACS have them."""

from collections.abc import Callable, Iterator, Sequence

from phasefit.datasets.delimited import rows
from phasefit.datasets.delimited.dialect import Dialect
from phasefit.datasets.delimited.text import Text
from phasefit.graph.readers.request import Edges


def edges(
    text: Text,
    after: int,
    dialect: Dialect,
    columns: Sequence[int],
    width: int,
    last_id: int | None,
    rewrite: Callable[[bytes], bytes] = bytes,
) -> Iterator[Edges]:
    """Yield the edges after line `after`, block by block. With `last_id`, ids run from 1 to it."""

    def convert(found: rows.Rows) -> Edges:
        weights = found.weights(columns[2]) if columns[2:] else None
        return found.ids(columns[0], last_id), found.ids(columns[1], last_id), weights

    types = dict(zip(columns, ("int64", "int64", "float64"), strict=False))
    return rows.read(text, after, rows.RowFormat(dialect, width, types), convert, rewrite)
