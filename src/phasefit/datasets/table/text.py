"""Reads tables and word vectors from delimited text.

`delimited` finds a header that is made of words. This module also checks two things that would pass
for values: a first row of numbers that name the columns, such as years, and a last row of totals.
"""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import compress, islice, pairwise

import numpy as np

from phasefit import memory
from phasefit.datasets.delimited import layout as layouts
from phasefit.datasets.delimited import numbers, rows
from phasefit.datasets.delimited.dialect import Dialect, Row
from phasefit.datasets.delimited.layout import (
    HEADER_OR_NOT,
    Layout,
    TextOptions,
    is_numbering,
    is_padded,
)
from phasefit.datasets.delimited.text import NOT_TEXT, Line, Text, open_text
from phasefit.datasets.reading import Reading, shown
from phasefit.datasets.source import Source
from phasefit.datasets.table.columns import Table, choose, numbered
from phasefit.errors import InputError

_FEW_ROWS = 10  # So few rows may follow a pattern by chance.
_DIALECT = Dialect(comment_marks="#", hashtags=True)
# Any word may have a vector, so nothing starts a comment or a quotation.
_WORD_VECTORS = Dialect(comment_marks="", quotes=False, decimal=".")
_VECTOR = re.compile(r"(?i)[^ \t]+( -?[0-9]+(\.[0-9]+)?(e[-+]?[0-9]+)?){2,}+ ?")
_SUMMARY = re.compile(r"(?i)((grand|sub) ?)?(totals?|sum|mean|average|all):?")
_TOTAL = re.compile(r"(Total|TOTAL|(?i:grand ?total|sub-?total))s?:?")
_TOTALS_OR_NOT = (
    "it sums up other rows. Remove it, or use the totals option: --totals leaves out the last row, "
    "and --no-totals keeps all."
)


def read_text(
    source: Source,
    wanted: Sequence[str] | None,
    options: TextOptions,
    totals: bool | None,
    reading: Reading,
) -> Table:
    with open_text(source, reading) as text:
        layout, declared = _word_vectors(text, options) or (_layout(text, options, reading), None)
        reading.format = "a table" if declared is None else "word vectors"
        layout.record(reading)
        names = [name or x for name, x in zip(layout.names, numbered(layout.width), strict=True)]
        if "\ufffd" in "".join(names):
            raise InputError(NOT_TEXT)
        usable = list(layout.numeric)
        usable[0] &= not layout.has_row_labels
        chosen, skipped = choose(names, usable, wanted)
        if wanted is None:
            _doubt_row_numbers(layout, chosen[0], names[chosen[0]], reading)
        blocks, last = _values(text, layout, chosen, names)
    count = sum(map(len, blocks))
    if not layout.header and options.header is None and count > _FEW_ROWS:
        _refuse_sizes(layout, count)
    if declared not in (None, count):
        raise InputError(f"line 1 declares {declared:,} words, and the file has {count:,}")
    if totals:
        blocks[-1] = blocks[-1][:-1]
        reading.left_out.append(f"the totals on line {last.number}")
    elif totals is None and declared is None:
        _refuse_totals(layout, last, blocks)
    return Table(_concatenated(blocks), tuple(names[index] for index in chosen), skipped)


def _word_vectors(text: Text, options: TextOptions) -> tuple[Layout, int | None] | None:
    """Return the layout and any declared count of words for GloVe's or word2vec's text, or None."""
    if options.header or options.skip_lines or options.separator not in (None, " "):
        return None
    first = next(text.lines(), Line(0, ""))
    sizes = re.fullmatch(r"([0-9]{1,18}) ([0-9]{1,9}) ?", first.text)
    lines = []
    for line in islice(text.lines(), 1 if sizes else 0, 50):
        if len(line.text) > 1 << 17 or not _VECTOR.fullmatch(line.text):
            return None
        lines.append(line)
    sample = list(_WORD_VECTORS.split(lines))
    if not sample:
        return None
    numeric = [False] + [True] * (len(sample[0].cells) - 1)
    layout = Layout(_WORD_VECTORS, sample, numeric, [], [])
    if sizes:
        return (layout, int(sizes[1])) if layout.width == int(sizes[2]) + 1 else None
    has_words = not numbers.mostly_numbers(layout.column(0))
    return (layout, None) if has_words and "." in first.text and options.decimal != "," else None


def _layout(text: Text, options: TextOptions, reading: Reading) -> Layout:
    """Return a table's layout, and refuse a first row that may be either a header or values."""
    layout = layouts.find(text.lines(), options, _DIALECT)
    if layout is None or not any(layout.numeric):
        raise InputError("it holds no rows of numbers")
    if layout.header or options.header is not None:
        return layout
    if layout.short_title and layout.width > 2 and (layout.counts_rows or not layout.numeric[0]):
        return layout.with_row_names()
    for line, cells in layout.titles[-1:]:
        is_plainly_title = is_padded(cells) or line.text.startswith("%")
        if line.number == layout.lines_above and not is_plainly_title:
            raise line.error(
                f"{len(cells)} fields, where the rows below have {layout.width}. Mend it, name the "
                "--separator, or pass --no-header if it is a title."
            )
    line = layout.sample[0].line
    first, *below = (list(compress(row.cells, layout.numeric)) for row in layout.sample)
    if not all(numbers.is_meant_as_number(x) or x.lower() in numbers.MISSING for x in first):
        raise line.error(
            "it has both words and numbers. Pass --header if it is one, or --skip-lines "
            f"{line.number} if it is a title."
        )
    if not below:
        return layout
    if all(re.fullmatch("[0-9]{1,18}", cell) for cell in first):
        has_whole_row = any(all(cell.isdecimal() for cell in cells) for cells in below)
        if is_numbering(first, 0) and not has_whole_row and len(first) > 1 and layout.width > 2:
            return layout.with_header_row()  # pandas names columns so.
        if _may_be_names(first, below, has_whole_row):
            raise line.error(f"these could be column names or values. {HEADER_OR_NOT}")
    if _is_series(first) and not any(map(_is_series, below[:20])):
        reading.doubts.append(f"line {line.number} is read as values, but may be a --header")
    return layout


def _doubt_row_numbers(layout: Layout, column: int, name: str, reading: Reading) -> None:
    """Warn if a column of values only counts the rows, as an index or an id does."""
    cells = layout.column(column)
    if len(cells) > _FEW_ROWS and (is_numbering(cells, 0) or is_numbering(cells, 1)):
        reading.doubts.append(
            f"column {shown(name)} is read as values, but may be row numbers (--column settles it)"
        )


def _refuse_sizes(layout: Layout, count: int) -> None:
    """Refuse a first row, of `count` in all, that gives the size of the table below it."""
    line, cells = layout.sample[0]
    if cells in ([str(count - 1)], [str(count - 1), str(layout.width)]):
        raise line.error(f"this may be values, or the size of the table below. {HEADER_OR_NOT}")


def _is_series(cells: list[str]) -> bool:
    """Whether the cells count from 0, are years, or rise in equal steps as wavelengths do."""
    if len(cells) < 3 or not all(re.fullmatch(r"[0-9]{1,18}(\.[0-9]+)?", cell) for cell in cells):
        return is_numbering(cells, 0) or all(map(_is_year, cells))
    steps = np.diff(np.array(cells, float))
    return bool(steps[0] > 0 and np.allclose(steps, steps[0]))


def _may_be_names(first: list[str], below: list[list[str]], has_whole_row: bool) -> bool:
    """Whether a first row of whole numbers is a series, such as years, unlike the rows below."""
    steps = _steps(first)
    if len(first) == 1:
        return not has_whole_row and (_is_year(first[0]) or (first == ["0"] and len(below) > 3))
    if all(map(_is_year, first)) and (min(steps) > 0 or max(steps) < 0):
        if all(_is_year(cell) for cells in below for cell in cells):
            return steps == {1} and all(_steps(cells) != steps for cells in below)
        return True
    if is_numbering(first, 0) and has_whole_row:
        has_small = any(cells[0] in ("0", "1") for cells in below)
        return not is_numbering(below[0], len(first)) and (len(first) > 2 or not has_small)
    is_series = len(steps) == 1 or (len(first) > 2 and len(below) > 2)
    is_unlike = not any(all(cell.isdecimal() for cell in cells[1:]) for cells in below)
    return is_series and is_unlike and min(steps) > 0


def _steps(cells: list[str]) -> set[int]:
    return {int(right) - int(left) for left, right in pairwise(cells)}


def _is_year(cell: str) -> bool:
    return re.fullmatch("(1[89]|2[01])[0-9][0-9]", cell) is not None


def _values(
    text: Text, layout: Layout, chosen: Sequence[int], names: Sequence[str]
) -> tuple[list[np.ndarray], Line]:
    """Return the chosen columns as a matrix for each block, and the last row's line."""
    labels = [f"column {shown(names[index])}" for index in chosen]
    hint = "Or choose other columns with --column."

    def convert(found: rows.Rows) -> tuple[np.ndarray, rows.Rows]:
        return found.numbers(chosen, labels, hint), found

    row_format = rows.RowFormat(layout.dialect, layout.width, dict.fromkeys(chosen, "float64"))
    blocks, size = [], 0
    for values, found in rows.read(text, layout.lines_above, row_format, convert):
        if len(values):
            blocks.append(values)
            last, size = found, size + values.nbytes
            memory.require(1.25 * size, "its values so far")
    return blocks, last.line_of(len(blocks[-1]) - 1)


def _refuse_totals(layout: Layout, last: Line, blocks: Sequence[np.ndarray]) -> None:
    """Refuse a row of totals. It is known by its label or, if it is the last, by its values."""
    cells = layout.dialect.cells(last.text)
    seen = [row for row in layout.sample if row.line != last] + [Row(last, cells)]
    texts = [at for at, numeric in enumerate(layout.numeric[:20]) if not numeric]
    labels = [(line, row[at]) for line, row in seen for at in texts if at < len(row)]
    uses = Counter(label for _, label in labels)
    for line, label in labels:
        # A label that many rows have is a category.
        if _TOTAL.fullmatch(label) and (uses[label] == 1 or label.lower().startswith("sub")):
            raise line.error(_TOTALS_OR_NOT)
    count, values = sum(map(len, blocks)) - 1, blocks[-1][-1]
    with np.errstate(all="ignore"):
        sums = sum(block.sum(axis=0) for block in blocks) - values
        if count and any(map(_SUMMARY.fullmatch, cells)):
            is_margin = "All" in cells and uses["All"] == 1  # pandas' margin of any aggregate
            found = is_margin or np.isclose(values, [sums, sums / count], rtol=0.01).any()
        else:  # Without a label, enough sums must match to rule out chance. Rounding is allowed.
            slack = np.where(sums % 1 == 0, 0, 1e-3)
            summed = np.count_nonzero((abs(values - sums) <= slack * abs(sums)) & (values != 0))
            enough = "" in cells or count * summed >= 6
            found = count > 1 and enough and 2 * summed > np.count_nonzero(values)
    if found:
        raise last.error(_TOTALS_OR_NOT)


def _concatenated(blocks: list[np.ndarray]) -> np.ndarray:
    """Join the blocks into one matrix. Each is freed once it is copied, to save memory."""
    end = sum(map(len, blocks))
    values = np.empty((end, blocks[0].shape[1]))
    while blocks:
        block = blocks.pop()
        values[end - len(block) : end] = block
        end -= len(block)
    return values
