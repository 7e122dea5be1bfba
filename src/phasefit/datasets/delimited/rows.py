"""Parses blocks of lines into columns, and names the line of any cell that does not fit.

Three parsers are tried on each block, fastest first:

1. `integers.scan` takes a block of nothing but whole numbers.
2. Arrow's CSV reader takes any other well-formed block.
3. Python's `csv` module takes what Arrow rejects. It skips empty rows, and finds the faulty line.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeVar

import numpy as np

from phasefit.datasets.delimited import integers, numbers
from phasefit.datasets.delimited.dialect import Dialect
from phasefit.datasets.delimited.text import NOT_TEXT, Block, Line, Text

_WHOLE = "a vertex id must be a whole number below 2^63"

Converted = TypeVar("Converted")


@dataclass(frozen=True)
class RowFormat:
    """How the rows are written, and which columns to take from them."""

    dialect: Dialect
    width: int
    types: Mapping[int, str]  # Arrow's name for the likely type of each column that is used.
    # Whether a row may end after the last column that is used. This is ignored if blanks separate
    # the cells, since a short row may then lack a cell in the middle.
    may_end_early: bool = False
    hint: str = "Mend or remove it."  # The advice in the error for a row of another width.

    @property
    def least_width(self) -> int:
        early = self.may_end_early and self.dialect.separator != " "
        return max(self.types) + 1 if early else self.width


class Rows:
    """A block's columns, as NumPy arrays if they are parsed already, or else as Arrow strings.

    `line_of(row)` finds a row's line for an error message.
    """

    def __init__(
        self, columns: Mapping[int, Any], dialect: Dialect, line_of: Callable[[int], Line]
    ) -> None:
        self.columns, self.dialect, self.line_of = columns, dialect, line_of

    def take(self, rows: np.ndarray) -> "Rows":
        columns = {column: cells.take(rows) for column, cells in self.columns.items()}
        return Rows(columns, self.dialect, lambda row: self.line_of(rows[row]))

    def refuse(self, wrong: np.ndarray, problem: str) -> None:
        """Raise an error on the line of the first row that is `wrong`, if any is."""
        if wrong.any():
            raise self.line_of(int(wrong.argmax())).error(problem)

    def numbers(self, columns: Sequence[int], names: Sequence[str], hint: str = "") -> np.ndarray:
        """Return these columns as a float64 matrix. An error calls them by their `names`."""
        parts = [self.columns[column] for column in columns]
        if isinstance(parts[0], np.ndarray):
            values = np.array(parts, np.float64).T
        else:
            values = self._convert(parts)
        if not np.isfinite(values).all():
            row, at = np.argwhere(~np.isfinite(values))[0].tolist()
            cell, mark = str(parts[at][row]), self.dialect.decimal
            if cell.lower() in numbers.MISSING:
                fault = "has no value. Fill it in, or remove the row."
            elif mark and numbers.decimal_mark([cell]) not in (None, mark):
                fault = f"holds {cell!r}, but the decimal mark elsewhere is {mark!r}. Mend it."
            else:
                fault = f"holds {cell[:40]!r}, which is not a plain, finite number. Mend it."
            raise self.line_of(row).error(f"{names[at]} {fault} {hint}".rstrip())
        return values

    def weights(self, column: int) -> np.ndarray:
        """Return a column of numbers, as float32 if they are small and whole."""
        cells = self.columns[column]
        if getattr(cells, "dtype", None) == np.int32 and abs(cells).max(initial=0) <= 1 << 24:
            return cells.astype(np.float32)
        return self.numbers([column], ["the weight"])[:, 0]

    def ids(self, column: int, last: int | None = None, hint: str = "") -> np.ndarray:
        """Return a column of whole numbers. With `last`, they must be from 1 to `last`."""
        cells = values = self.columns[column]
        if not isinstance(cells, np.ndarray):
            values = self._convert([cells])[:, 0]
        if values.dtype.kind == "f":
            exact = abs(values) < 2**53
            with np.errstate(invalid="ignore"):
                reals, values = values, values.astype(np.int64)
            exact &= reals == values
            for row in np.flatnonzero(~exact).tolist():  # A float64 would round a long id.
                cell = str(cells[row])
                if not (re.fullmatch("[-+]?[0-9]{1,19}", cell) and abs(int(cell)) < 2**63):
                    raise self.line_of(row).error(f"{_WHOLE}. {hint}".rstrip())
                values[row] = int(cell)
        if last is not None and len(values) and not 1 <= values.min() <= values.max() <= last:
            outside = (values < 1) | (values > last)
            problem = f"vertex {values[outside][0]} is outside the header's range of 1 to {last}"
            self.refuse(outside, f"{problem}. This format counts vertices from 1.")
        return values

    def names(self, column: int) -> Any:
        """Return a column of vertex names, as Arrow strings."""
        import pyarrow.compute as pc

        cells = self.columns[column]
        empty = np.from_dlpack(pc.binary_length(cells)) == 0
        self.refuse(empty, "a vertex has no name. Fill it in, or remove the row.")
        text = bytes(cells.buffers()[2] or b"")
        for mark, problem in ("\n", "a quote is not closed. Mend it."), ("\ufffd", NOT_TEXT):
            if mark.encode() in text:
                self.refuse(np.asarray(pc.match_substring(cells, mark)), problem)
        return cells

    def _convert(self, parts: Sequence[Any]) -> np.ndarray:
        """Return columns of strings as a matrix, with NaN for any that is not a number."""
        import pyarrow as pa
        import pyarrow.compute as pc

        cells, known = pa.concat_arrays(parts), self.dialect.decimal
        usual, other = (",", ".") if self.dialect.separator == ";" else (".", ",")
        values = numbers.parse(cells, known or usual)
        if not known and pc.any(pc.match_substring(cells, other)).as_py():
            # The first lines did not show the decimal mark, so this block must.
            otherwise = numbers.parse(cells, other)
            failures = np.isnan(values).sum() - np.isnan(otherwise).sum()
            if failures > 0:
                values = otherwise
            elif not failures and (grouped := abs(values) > abs(otherwise)).any():
                at = int(grouped.argmax())
                raise self.line_of(at % len(parts[0])).error(
                    f"{str(cells[at])!r} has either decimals or thousands. "
                    "Name the decimal mark with the decimal option (--decimal)."
                )
        return values.reshape(len(parts), len(parts[0])).T


def read(
    text: Text,
    after: int,
    row_format: RowFormat,
    convert: Callable[[Rows], Converted],
    rewrite: Callable[[bytes], bytes] = bytes,
) -> Iterator[Converted]:
    """Yield `convert(rows)` for each block that follows line `after`.

    `rewrite` may change a block's bytes before they are parsed.
    """

    def work(block: Block) -> tuple[Converted, int]:
        found, comments = parse(block, row_format, rewrite)
        return convert(found), comments

    for converted, comments in text.map(after, work):
        text.reading.count_comments(comments)
        yield converted


def parse(
    original: Block, row_format: RowFormat, rewrite: Callable[[bytes], bytes] = bytes
) -> tuple[Rows, int]:
    """Return one block's rows, and its number of comments."""
    data, comments = _without_comments(original.data, row_format.dialect)
    block = original._replace(data=rewrite(data))

    def line_of(row: int) -> Line:
        number = next(islice(row_format.dialect.split(list(block.lines())), row, None)).line.number
        return next(original.after(number - 1).lines())

    columns = (
        _by_integers(block, row_format)
        or _by_arrow(block, row_format)
        or _by_csv(block, row_format)
    )
    return Rows(columns, row_format.dialect, line_of), comments


def ragged(block: Block, dialect: Dialect, named: bool = False) -> tuple[Rows, np.ndarray]:
    """Parse lines of any width. Return all cells as column 0, and each line's number of cells.

    That number is -1 for a comment.
    """
    data, comments = _without_comments(block.data, dialect)
    plain = block._replace(data=data)
    found = None if named else integers.scan(plain, dialect.separator)
    cells, widths = found or _words(plain, dialect)
    ends = np.cumsum(widths)
    if comments:
        comment_lines = [x.number for x in block.lines() if re.match(dialect.comment, x.text)]
        widths[np.array(comment_lines) - block.first_line] = -1

    def line_of(cell: int) -> Line:
        before = block.first_line + int(ends.searchsorted(cell, "right")) - 1
        return next(block.after(before).lines())

    return Rows({0: cells}, dialect, line_of), widths


def _words(block: Block, dialect: Dialect) -> tuple[Any, np.ndarray]:
    """Return the cells that are not empty as Arrow strings, and how many each line has."""
    import pyarrow as pa

    words: list[str] = []
    widths = np.zeros(block.num_lines, np.int64)
    for line, cells in dialect.split(list(block.lines())):
        words += filter(None, cells)
        widths[line.number - block.first_line] = len(cells) - cells.count("")
    return pa.array(words, "string"), widths


def _without_comments(data: bytes, dialect: Dialect) -> tuple[bytes, int]:
    """Return the data with blank lines in place of its comments, and their number."""
    if not any(mark in data for mark in dialect.comment_marks.encode()):
        return data, 0
    data, count = re.subn(dialect.comment.encode(), b"", data)
    if b"#" in data:
        data = re.sub(dialect.trailing_comment.encode(), b"", data)
    return data, count


def _by_integers(block: Block, row_format: RowFormat) -> dict[int, Any] | None:
    if "string" in row_format.types.values() or not (
        found := integers.scan(block, row_format.dialect.separator)
    ):
        return None
    values, widths = found
    width = int(widths.max()) or row_format.width
    if not row_format.least_width <= width <= row_format.width:
        return None
    if len(values) != width * np.count_nonzero(widths):
        return None
    return {column: values[column::width] for column in row_format.types}


def _by_arrow(block: Block, row_format: RowFormat) -> dict[int, Any] | None:
    """Return the columns as numbers if Arrow can convert them, else as strings, else None."""
    data, dialect = block.data, row_format.dialect
    # Between semicolons, Arrow would take 1.250 for a decimal. It would also take 0x1f for 31.
    in_doubt = dialect.separator == ";" and not dialect.decimal
    has_hex = any(x in data and b"0" + x in data for x in (b"x", b"X"))
    converted = None if in_doubt or has_hex else _read_csv(block, row_format, row_format.types)
    return converted or _read_csv(block, row_format, dict.fromkeys(row_format.types, "string"))


def _read_csv(
    block: Block, row_format: RowFormat, types: Mapping[int, str]
) -> dict[int, Any] | None:
    import pyarrow as pa
    from pyarrow import csv

    data: Any = block.data
    dialect, names = row_format.dialect, list(map(str, range(row_format.width)))
    quoted = dialect.quotes and b'"' in data
    if dialect.separator == " ":
        data = data.replace(b"\t", b" ") if quoted else _single_spaced(data)
    try:
        table = csv.read_csv(
            pa.py_buffer(data),
            csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            csv.ParseOptions(delimiter=dialect.separator, quote_char=quoted and '"'),
            csv.ConvertOptions(
                column_types={names[at]: pa.type_for_alias(kind) for at, kind in types.items()},
                include_columns=[names[at] for at in types],
                null_values=[],
                decimal_point=dialect.decimal or ".",
            ),
        )
    except pa.ArrowInvalid:
        return None
    if quoted and len(table) != block.num_lines:
        return None  # A stray quote may have swallowed rows.
    columns = {}
    for at, chunks in zip(types, table.columns, strict=True):
        cells = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
        columns[at] = _trimmed(cells, quoted) if types[at] == "string" else np.from_dlpack(cells)
    return None if any(cells is None for cells in columns.values()) else columns


def _trimmed(cells: Any, quoted: bool) -> Any:
    """Return the strings stripped, or None if one is empty or had a blank before its quote."""
    import pyarrow.compute as pc

    cells = pc.utf8_trim_whitespace(cells)
    stray_quote = quoted and pc.any(pc.starts_with(cells, '"')).as_py()
    return None if stray_quote or not np.from_dlpack(pc.binary_length(cells)).all() else cells


def _single_spaced(data: bytes) -> np.ndarray:
    """Return the text with one space between cells, and none at either end of a line."""
    text = np.frombuffer(data.replace(b"\t", b" "), np.uint8)
    for side in 1, -1:  # Drop spaces that follow a space or a line end, then those before one.
        extra = (text == ord(" ")) & (np.roll(text, side) <= ord(" "))
        text = text[~extra] if extra.any() else text
    return text


def _by_csv(block: Block, row_format: RowFormat) -> dict[int, Any]:
    import pyarrow as pa

    table = []
    for line, cells in row_format.dialect.split(list(block.lines())):
        if len(cells) < row_format.least_width or any(cells[row_format.width :]):
            raise line.error(
                f"{len(cells)} fields between {row_format.dialect.separator_name}, where the other "
                f"rows have {row_format.width}. {row_format.hint}"
            )
        table.append(cells)
    return {
        column: pa.array([row[column] for row in table], "string") for column in row_format.types
    }
