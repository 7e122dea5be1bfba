"""Blocks of lines as columns. Every cell that is used must fit its column, or its line is named.

A block goes to the first reader that takes it whole: `integers`, then Arrow converting as it
reads, then Arrow reading strings, and last Python's `csv`, which passes over empty rows and finds
the line of a fault.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeVar

import numpy as np

from phasefit.datasets.delimited import integers, numbers
from phasefit.datasets.delimited.dialect import Dialect
from phasefit.datasets.delimited.text import NOT_TEXT, Block, Line, Text
from phasefit.device.lazy import jit

_NEWLINE, _TAB, _SPACE = b"\n\t "
_WHOLE = "a vertex id must be a whole number below 2^63"

Converted = TypeVar("Converted")


@dataclass(frozen=True)
class Shape:
    """What to take from each row."""

    dialect: Dialect
    width: int
    types: Mapping[int, str]  # Arrow's name for the likely type of each column that is used.
    # Whether a row may end after the last column that is used. Between blanks it never may, since
    # an empty cell would leave no trace there, and shift the cells after it.
    may_end_early: bool = False
    hint: str = "Mend or remove it."  # For a row of another width.

    @property
    def least_width(self) -> int:
        early = self.may_end_early and self.dialect.separator != " "
        return max(self.types) + 1 if early else self.width


class Rows:
    """A block's columns: NumPy arrays where they are converted already, else Arrow strings."""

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
        """These columns as a float64 matrix. Messages call them by their `names`."""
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
        """A column of numbers, as float32 if they are small and whole."""
        cells = self.columns[column]
        if getattr(cells, "dtype", None) == np.int32 and abs(cells).max(initial=0) <= 1 << 24:
            return cells.astype(np.float32)
        return self.numbers([column], ["the weight"])[:, 0]

    def ids(self, column: int, last: int | None = None, hint: str = "") -> np.ndarray:
        """A column of whole numbers, from 1 to `last` where that is given."""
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
        """A column of text, as Arrow strings."""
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
        """Columns of strings as a matrix, with NaN for what is no number."""
        import pyarrow as pa
        import pyarrow.compute as pc

        cells, mark = pa.concat_arrays(parts), self.dialect.decimal
        if mark is None and pc.any(pc.match_substring_regex(cells, "[.,]")).as_py():
            # The first lines did not show it, so this block must, or not need it.
            point, comma = (numbers.parse(cells, each) for each in ".,")
            failures = np.isnan(point).sum() - np.isnan(comma).sum()
            mark = "," if failures > 0 else "."
            if not failures and (differ := abs(point - comma) > 0).any():
                # 1.250 is in doubt between semicolons, and 1,250 between other separators.
                doubtful = abs(point if self.dialect.separator == ";" else comma)
                in_doubt = differ & (doubtful == np.minimum(abs(point), abs(comma)))
                mark = "," if self.dialect.separator == ";" else "."
                if in_doubt.any():
                    at = int(in_doubt.argmax())
                    raise self.line_of(at % len(parts[0])).error(
                        f"{str(cells[at])!r} has either decimals or thousands. "
                        "Name the decimal mark with the decimal option (--decimal)."
                    )
        return numbers.parse(cells, mark or ".").reshape(len(parts), len(parts[0])).T


def read(
    text: Text,
    after: int,
    shape: Shape,
    convert: Callable[[Rows], Converted],
    rewrite: Callable[[bytes], bytes] = bytes,
) -> Iterator[Converted]:
    """`convert` of the rows of each block that follows line `after`. `rewrite` sees it first."""

    def work(block: Block) -> tuple[Converted, int]:
        found, comments = parse(block, shape, rewrite)
        return convert(found), comments

    for converted, comments in text.map(after, work):
        text.reading.count_comments(comments)
        yield converted


def parse(
    written: Block, shape: Shape, rewrite: Callable[[bytes], bytes] = bytes
) -> tuple[Rows, int]:
    """One block's rows, and its number of comments."""
    data, comments = _without_comments(written.data, shape.dialect)
    block = written._replace(data=rewrite(data))

    def line_of(row: int) -> Line:
        number = next(islice(shape.dialect.split(list(block.lines())), row, None)).line.number
        return next(written.after(number - 1).lines())

    columns = _by_integers(block, shape) or _by_arrow(block, shape) or _by_csv(block, shape)
    return Rows(columns, shape.dialect, line_of), comments


def ragged(block: Block, dialect: Dialect, named: bool = False) -> tuple[Rows, np.ndarray]:
    """All cells of lines of any width as column 0, and each line's width, or -1 for a comment."""
    data, comments = _without_comments(block.data, dialect)
    plain = block._replace(data=data)
    found = None if named else integers.scan(plain, dialect.separator)
    cells, widths = found or _words(plain, dialect)
    ends = np.cumsum(widths)
    if comments:
        remarks = [x.number for x in block.lines() if re.match(dialect.comment, x.text)]
        widths[np.array(remarks) - block.first_line] = -1

    def line_of(cell: int) -> Line:
        before = block.first_line + int(ends.searchsorted(cell, "right")) - 1
        return next(block.after(before).lines())

    return Rows({0: cells}, dialect, line_of), widths


def _words(block: Block, dialect: Dialect) -> tuple[Any, np.ndarray]:
    """All the cells that hold anything, as Arrow strings, and how many each line has."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if b'"' in block.data:
        by_line = {line.number: cells for line, cells in dialect.split(list(block.lines()))}
        lines = [by_line.get(block.first_line + at, []) for at in range(block.num_lines)]
        parts = pa.array(lines, pa.list_(pa.string()))
    else:
        text = block.data.decode(errors="replace")
        text = text.replace("\t", " ") if dialect.separator == " " else text
        parts = pc.split_pattern(pa.array(text.split("\n")), dialect.separator)
    cells = pc.utf8_trim_whitespace(parts.flatten())
    filled = np.flatnonzero(pc.binary_length(cells))
    owners = pc.list_parent_indices(parts).to_numpy()[filled]
    return cells.take(filled), np.bincount(owners, minlength=block.num_lines)


def _without_comments(data: bytes, dialect: Dialect) -> tuple[bytes, int]:
    """The data with blank lines in place of its comments, and their number."""
    if not any(mark in data for mark in dialect.marks.encode()):
        return data, 0
    data, count = re.subn(dialect.comment.encode(), b"", data)
    return re.sub(dialect.remark.encode(), b"", data) if b"#" in data else data, count


def _by_integers(block: Block, shape: Shape) -> dict[int, Any] | None:
    if "string" in shape.types.values() or not (
        found := integers.scan(block, shape.dialect.separator)
    ):
        return None
    values, widths = found
    width = int(widths.max()) or shape.width
    if not shape.least_width <= width <= shape.width:
        return None
    if len(values) != width * np.count_nonzero(widths):
        return None
    return {column: values[column::width] for column in shape.types}


def _by_arrow(block: Block, shape: Shape) -> dict[int, Any] | None:
    import pyarrow as pa
    import pyarrow.compute as pc
    from pyarrow import csv

    data, dialect = block.data, shape.dialect
    quoted = dialect.quotes and b'"' in data
    if dialect.separator == " ":
        data = data.replace(b"\t", b" ") if quoted else _squeezed(np.frombuffer(data, np.uint8))
    names = list(map(str, range(shape.width)))
    reading = csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1)
    parsing = csv.ParseOptions(delimiter=dialect.separator, quote_char=quoted and '"')
    as_strings = dict.fromkeys(shape.types, "string")
    # Between semicolons, Arrow would take 1.250 for a decimal. It would take 0x1f for 31.
    in_doubt = dialect.separator == ";" and not dialect.decimal
    has_hex = any(x in block.data and b"0" + x in block.data for x in (b"x", b"X"))
    typed = not in_doubt and not has_hex and shape.types != as_strings
    for types in [shape.types, as_strings] if typed else [as_strings]:
        converting = csv.ConvertOptions(
            column_types={names[column]: pa.type_for_alias(kind) for column, kind in types.items()},
            include_columns=[names[column] for column in types],
            null_values=[],
            decimal_point=dialect.decimal or ".",
        )
        with suppress(pa.ArrowInvalid):
            table = csv.read_csv(pa.py_buffer(data), reading, parsing, converting)
            if quoted and len(table) != block.num_lines:
                return None  # A stray quote may have swallowed rows.
            columns = {}
            for column, chunks in zip(types, table.columns, strict=True):
                cells = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
                if types[column] != "string":
                    columns[column] = np.from_dlpack(cells)
                    continue
                columns[column] = cells = pc.utf8_trim_whitespace(cells)
                stray = quoted and pc.any(pc.starts_with(cells, '"')).as_py()
                if stray or not np.from_dlpack(pc.binary_length(cells)).all():
                    return None  # An empty row, or a blank before a quote.
            return columns
    return None


@jit(nogil=True)
def _squeezed(text: np.ndarray) -> np.ndarray:
    """The text with one space between cells, and none at either end of a line."""
    out, size, in_gap = np.empty(len(text), np.uint8), 0, True
    for byte in text:
        is_blank, ends_line = (byte == _SPACE) | (byte == _TAB), byte == _NEWLINE
        if ends_line and size and out[size - 1] == _SPACE:
            size -= 1
        out[np.uint64(size)] = _SPACE if is_blank else byte
        size += not (is_blank & in_gap)
        in_gap = is_blank | ends_line
    return out[:size]


def _by_csv(block: Block, shape: Shape) -> dict[int, Any]:
    import pyarrow as pa

    table = []
    for line, cells in shape.dialect.split(list(block.lines())):
        if len(cells) < shape.least_width or any(cells[shape.width :]):
            raise line.error(
                f"{len(cells)} fields between {shape.dialect.separators}, where the other rows "
                f"have {shape.width}. {shape.hint}"
            )
        table.append(cells)
    return {column: pa.array([row[column] for row in table], "string") for column in shape.types}
