"""Finds the table in a text file from its first rows: separator, header, columns of numbers."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from phasefit.datasets.table import numbers
from phasefit.datasets.table.columns import numbered
from phasefit.errors import InputError

# In order of trust: a comma may be part of a number, and a space part of anything.
SEPARATORS = ("\t", ";", ",", "|", " ")
_SAMPLE_ROWS = 1000
_SAMPLE_CELLS = 50_000


class Row(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Layout:
    separator: str
    names: list[str]
    numeric: list[bool]
    sample: list[Row]
    """The table's first rows, without the header."""


def rows(path: Path, separator: str, skip_lines: int) -> Iterator[Row]:
    """The rows that hold anything, each with the line on which it starts."""
    with io.TextIOWrapper(pa.input_stream(str(path)), encoding="utf-8-sig") as file:
        lines: Iterator[str] = itertools.islice(file, skip_lines, None)
        if separator == " ":
            lines = (line.strip().replace("\t", " ") + "\n" for line in lines)
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        line = skip_lines + 1
        for cells in reader:
            if reader.line_num + skip_lines > line:
                _check_quotes(path, line, cells, separator)
            if any(cells := [cell.strip() for cell in cells]):
                yield Row(line, cells)
            line = skip_lines + reader.line_num + 1


def _check_quotes(path: Path, line: int, cells: Sequence[str], separator: str) -> None:
    """Refuse a cell of several lines if one of them has the fields and numbers of a row."""
    for text in (text for cell in cells for text in cell.splitlines()[1:]):
        fields = text.split(separator)
        if len(fields) >= len(cells) > 1 and any(map(numbers.is_number, fields)):
            raise InputError(f"{path}, line {line}: a quote is opened and not closed. Mend it.")


def is_remark(cells: Sequence[str]) -> bool:
    """Whether a row is a comment. One that starts with a label such as #3 is not."""
    return cells[0] == "#" or cells[0].startswith(("# ", "##"))


def find(path: Path, separator: str | None, header: bool | None, skip_lines: int) -> Layout:
    samples = {each: _sample(path, each, skip_lines) for each in separator or SEPARATORS}
    separator = max(samples, key=lambda each: _fitness(samples[each], each))
    above, table, numeric = _split(samples[separator])
    if not table:
        raise InputError(f"{path} holds no rows of numbers")
    names = None if header is False else _names(above, len(numeric))
    if header is None and names is None:
        header = _has_numbered_header(path, table)
    if header and names is None:
        names, table = table[0].cells, table[1:]
        numeric = _numeric_columns(table)
    elif header is None:
        _check_header(path, above, len(numeric))
    if not table:
        raise InputError(f"{path} holds no rows of numbers below its header")
    defaults = numbered(len(numeric))
    if names is None:
        return Layout(separator, defaults, numeric, table)
    # pandas and R save row labels as a first column without a name.
    numeric[0] &= names[0] not in ("", "Unnamed: 0")
    names = [name or default for name, default in zip(names, defaults, strict=True)]
    return Layout(separator, names, numeric, table)


def _sample(path: Path, separator: str, skip_lines: int) -> list[Row]:
    sample: list[Row] = []
    cells = 0
    try:
        for row in itertools.islice(rows(path, separator, skip_lines), _SAMPLE_ROWS):
            sample.append(row)
            cells += len(row.cells)
            if cells > _SAMPLE_CELLS and len(sample) >= 20:
                break
    except csv.Error:
        pass  # A cell of over 128 kB: with the wrong separator, a wide row is one.
    return sample


def _split(sample: Sequence[Row]) -> tuple[list[Row], list[Row], list[bool]]:
    """The rows above the values, the values, and which of their columns hold numbers."""
    sample = [row for row in sample if not re.fullmatch("[-=_]{3,}", "".join(row.cells))]
    widths = Counter(
        len(row.cells)
        for row in reversed(sample)
        if not is_remark(row.cells) and any(map(numbers.is_meant_as_number, row.cells))
    )
    if not widths:
        return [], [], []
    width = widths.most_common(1)[0][0]
    table = [row for row in sample if len(row.cells) == width and not is_remark(row.cells)]
    with_numbers = [row for row in table if any(map(numbers.is_meant_as_number, row.cells))]
    numeric = _numeric_columns(with_numbers)
    table = list(itertools.dropwhile(lambda row: not _is_data(row, numeric), table))
    if not table:
        return [], [], []
    return [row for row in sample if row.line < table[0].line], table, numeric


def _fitness(sample: Sequence[Row], separator: str) -> tuple[int, bool]:
    """How many digits a separator turns into numbers; twice that if it also splits a header."""
    above, table, numeric = _split(sample)
    cells = [cell for row in table for cell in itertools.compress(row.cells, numeric)]
    digits = sum(map(str.isdigit, "".join(filter(numbers.is_meant_as_number, cells))))
    splits = len(numeric) > 1
    headed = splits and separator != " " and _names(above, len(numeric)) is not None
    return digits * (2 if headed else 1), splits


def _numeric_columns(table: Sequence[Row]) -> list[bool]:
    return [_mostly_numbers(column) for column in zip(*(row.cells for row in table), strict=True)]


def _mostly_numbers(cells: Sequence[str]) -> bool:
    present = [cell for cell in cells if cell.lower() not in numbers.MISSING]
    count = sum(map(numbers.is_meant_as_number, present))
    return count > 0 and 2 * count >= len(present)


def _is_data(row: Row, numeric: Sequence[bool]) -> bool:
    """Whether a row holds values, however damaged, and not a title or names."""
    cells = list(itertools.compress(row.cells, numeric))
    if any(cells) and all(cell.lower() in numbers.MISSING for cell in cells):
        return True
    return _mostly_numbers(cells)


def _names(above: Sequence[Row], width: int) -> list[str] | None:
    """The header, which is the row just above the values, if it fits them."""
    if not above:
        return None
    cells = above[-1].cells
    if len(cells) == width + 1 and (cells[0] == "#" or cells[0].endswith(":")):
        cells = cells[1:]
    elif cells[0].startswith("# "):
        cells = [cells[0].removeprefix("# "), *cells[1:]]
    elif len(cells) == width - 1 > 1 and not any(map(numbers.is_number, cells)):
        cells = ["", *cells]
    while len(cells) > width and not cells[-1]:
        cells = cells[:-1]
    return cells if len(cells) == width else None


def _check_header(path: Path, above: Sequence[Row], width: int) -> None:
    """Refuse to pass over a row just above the values that may be one of them."""
    if not above or is_remark(above[-1].cells):
        return
    last = above[-1]
    if _names(above, width) is None:
        raise InputError(
            f"{path}, line {last.line}: {len(last.cells)} fields, where the rows below have "
            f"{width}. Mend it, name the --separator, or pass --no-header if it is a title."
        )
    if len(above) > 1 and width > 1:
        line, cells = above[-2]
        if line == last.line - 1 and len(cells) == width and all(cells) and cells[0][0] != "#":
            raise InputError(
                f"{path}, lines {line} and {last.line} could both be the header. "
                f"Remove one, or pass --skip-lines {line} to use the second."
            )


def _has_numbered_header(path: Path, body: Sequence[Row]) -> bool | None:
    """Whether columns are named 0, 1, 2, as pandas names them. Other numbers raise a doubt."""
    first = body[0].cells
    named = first if first[0].isdigit() else first[1:]
    if len(named) < 2 or len(body) < 2 or not all(re.fullmatch("[0-9]+", cell) for cell in named):
        return None
    steps = {int(right) - int(left) for left, right in itertools.pairwise(named)}
    whole = any(all(cell.isdigit() for cell in row.cells[1:]) for row in body[1:])
    if whole or len(steps) > 1 or min(steps) < 1:
        return None
    if named[:2] == ["0", "1"] and (len(named) > 2 or named != first):
        return True
    raise InputError(
        f"{path}, line {body[0].line}: {', '.join(named[:3])} could be column names or values. "
        "Say which with --header or --no-header."
    )
