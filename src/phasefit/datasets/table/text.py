"""Delimited text. Every cell that is used must be a number, or its line is reported."""

import csv
import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from phasefit import progress
from phasefit.datasets.table import layout, numbers
from phasefit.datasets.table.columns import Table, choose, numbered
from phasefit.datasets.table.layout import Layout, Row
from phasefit.errors import InputError

_BLOCK_BYTES = 4 << 20
_BATCH_CELLS = 1 << 18
_SUMMARY = re.compile(r"((grand|sub) ?)?(totals?|sum|mean|average):?", re.IGNORECASE)


def read_text(
    path: Path,
    wanted: Sequence[str] | None,
    separator: str | None,
    decimal: str | None,
    header: bool | None,
    skip_lines: int,
) -> Table:
    separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(separator or "", separator)
    if separator is not None and not (len(separator) == 1 and separator.isascii()):
        raise InputError(f"the separator must be one character, tab or space, not {separator!r}")
    if decimal not in (None, ".", ","):
        raise InputError(f"the decimal mark must be '.' or ',', not {decimal!r}")
    if skip_lines < 0:
        raise InputError(f"cannot skip {skip_lines} lines")
    try:
        found = layout.find(path, separator, header, skip_lines)
        chosen, skipped = choose(path, found.names, found.numeric, wanted)
        mark = decimal or _decimal_mark(path, found, chosen)
        blocks = _read_regular(path, found, chosen, mark) or _read_rows(path, found, chosen, mark)
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as CSV in UTF-8.") from error
    except (OSError, csv.Error) as error:
        raise InputError(f"{path} cannot be read ({error})") from error
    return Table(_joined(blocks), tuple(found.names[index] for index in chosen), skipped)


def _decimal_mark(path: Path, found: Layout, chosen: Sequence[int]) -> str:
    cells = [cell for row in found.sample for cell in itertools.compress(row.cells, found.numeric)]
    marks = numbers.likely_marks(cells)
    if len(marks) == 1:
        return marks[0]
    # A point is likely to group thousands only where semicolons part the fields.
    doubtful = re.compile("[.,]" if found.separator == ";" else ",")
    doubt = None
    for line, cells in found.sample if found.separator == "," else _rows(path, found):
        for cell in filter(doubtful.search, (cells[index] for index in chosen)):
            if len(marks := numbers.likely_marks([cell])) == 1:
                return marks[0]
            if doubt is None and numbers.is_number(cell):
                doubt = f"line {line}: {cell!r}"
    if doubt:
        raise InputError(
            f"{path}, {doubt} has either decimals or thousands. "
            "Name the decimal mark with --decimal."
        )
    return "."


def _read_regular(path: Path, found: Layout, chosen: Sequence[int], mark: str) -> list[NDArray]:
    """The quick reading, by Arrow. It returns nothing unless every row is plain and whole."""
    names = numbered(len(found.names))
    blocks, last = [], []
    try:
        with pyarrow.csv.open_csv(
            str(path),
            pyarrow.csv.ReadOptions(
                column_names=names, skip_rows=found.sample[0].line - 1, block_size=_BLOCK_BYTES
            ),
            pyarrow.csv.ParseOptions(delimiter=found.separator, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        ) as reader:
            for batch in filter(len, reader):
                columns = [pc.utf8_trim_whitespace(batch[index]) for index in chosen]
                blocks.append(np.column_stack([numbers.parse(cells, mark) for cells in columns]))
                # A line break within a cell may be a stray quote that has swallowed rows.
                broken = (pc.any(pc.match_substring(cells, "\n")).as_py() for cells in batch)
                if not np.isfinite(blocks[-1]).all() or any(broken):
                    return []
                progress.report(sum(map(len, blocks)), "rows")
                last = [cells[-1].as_py().strip() for cells in batch]
    except pa.ArrowInvalid:
        return []
    return [] if _is_summary(last, blocks) else blocks


def _read_rows(path: Path, found: Layout, chosen: Sequence[int], mark: str) -> list[NDArray]:
    """The patient reading, which passes over comments and empty rows, and names a fault's line."""
    blocks = []
    rows = _rows(path, found)
    while batch := list(itertools.islice(rows, 1 + _BATCH_CELLS // len(found.names))):
        columns = [pa.array([row.cells[index] for row in batch]) for index in chosen]
        blocks.append(np.column_stack([numbers.parse(cells, mark) for cells in columns]))
        last = batch[-1]
        progress.report(last.line, "lines")
        if (faults := np.argwhere(~np.isfinite(blocks[-1]))).size:
            row, index = batch[faults[0, 0]], chosen[faults[0, 1]]
            raise _bad_cell(path, row.line, found.names[index], row.cells[index], mark)
    if _is_summary(last.cells, blocks):
        raise InputError(f"{path}, line {last.line} sums up the rows above it. Remove it.")
    return blocks


def _rows(path: Path, found: Layout) -> Iterator[Row]:
    width = len(found.names)
    for line, cells in layout.rows(path, found.separator, found.sample[0].line - 1):
        if len(cells) == width and not layout.is_remark(cells):
            yield Row(line, cells)
        elif len(cells) > width and not any(cells[width:]):
            yield Row(line, cells[:width])
        elif not layout.is_remark(cells):
            raise InputError(
                f"{path}, line {line}: {len(cells)} fields, where the table has {width}. "
                "Mend or remove it."
            )


def _is_summary(last: Sequence[str], blocks: Sequence[NDArray]) -> bool:
    """Whether the last row is labelled as a total or a mean, and in some column is one."""
    count = sum(map(len, blocks)) - 1
    if count < 1 or not any(map(_SUMMARY.fullmatch, last)):
        return False
    values = blocks[-1][-1]
    totals = sum(block.sum(axis=0) for block in blocks) - values
    return bool(np.isclose(values, [totals, totals / count], rtol=0.01).any())


def _bad_cell(path: Path, line: int, name: str, cell: str, mark: str) -> InputError:
    if cell.lower() in numbers.MISSING:
        fault = "has no value. Fill it in"
    elif len(marks := numbers.likely_marks([cell])) == 1 and marks != [mark]:
        fault = f"holds {cell!r}, but the decimal mark elsewhere is {mark!r}. Mend it"
    else:
        fault = f"holds {cell[:40]!r}, which is not a plain, finite number. Mend it"
    return InputError(
        f"{path}, line {line}: column {name!r} {fault}, drop the row or pick others with --column."
    )


def _joined(blocks: list[NDArray]) -> NDArray:
    """One matrix, freeing each block once it is copied, so that the table is never held twice."""
    end = sum(map(len, blocks))
    values = np.empty((end, blocks[0].shape[1]))
    while blocks:
        block = blocks.pop()
        values[end - len(block) : end] = block
        end -= len(block)
    return values
