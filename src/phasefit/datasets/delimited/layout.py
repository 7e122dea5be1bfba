"""Works out from a file's first lines where its values start and how they are laid out.

    Soil readings           a title: any other line above the values
    # taken in spring       a comment
    plot;depth;ph           the header: the line just above the values, if it fits them
    A;1,5;6,8               the values: the rows of the most common width, from the first one
    B;2,0;7,1               that holds numbers where the later rows do

`find` returns a `Layout`, and refuses a line that could be two of these.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import compress

from phasefit.datasets.delimited import numbers
from phasefit.datasets.delimited.dialect import SEPARATORS, Dialect, Row, of_usual_width
from phasefit.datasets.delimited.text import Line
from phasefit.datasets.reading import Reading, listed
from phasefit.errors import InputError

_MAX_COLUMNS, _MAX_LINE_CHARACTERS = 1 << 18, 1 << 24
_DECORATION = re.compile(r'[\s,;|"]*|[\s|]*[-=_]{3}[-=_\s|+,;]*|```\w*')
HEADER_OR_NOT = "Say which with the header option (--header or --no-header)."

HeaderTest = Callable[[Sequence[str]], bool]


@dataclass(frozen=True)
class TextOptions:
    """The user's options for a text file. `find` detects those that are None."""

    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None
    skip_lines: int = 0

    def __post_init__(self) -> None:
        mark = {"tab": "\t", "\\t": "\t", "space": " "}.get(self.separator or "", self.separator)
        object.__setattr__(self, "separator", mark)
        if mark is not None and not (len(mark) == 1 and mark.isascii() and mark not in '"\r\n\0'):
            raise InputError(f"the separator must be one character, tab or space, not {mark!r}")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"the decimal mark must be '.' or ',', not {self.decimal!r}")
        if self.skip_lines < 0:
            raise InputError(f"cannot skip {self.skip_lines} lines")


@dataclass(frozen=True)
class Layout:
    """Where a file's values start and how they are laid out, with a sample of them."""

    dialect: Dialect
    sample: list[Row]  # The first rows of values, all of one width.
    numeric: list[bool]  # Which columns hold numbers.
    titles: list[Row]  # The rows above the values, except the header.
    comments: list[Line]  # The comments above the values.
    header: list[str] | None = None
    reason: str = "no header"  # Says where the header is, for the user.

    @property
    def lines_above(self) -> int:
        """The number of lines above the first row of values."""
        return self.sample[0].line.number - 1

    @property
    def width(self) -> int:
        return len(self.numeric)

    @property
    def names(self) -> list[str]:
        return self.header or [""] * self.width

    @property
    def counts_rows(self) -> bool:
        """Whether the first column numbers the rows, from 0 or from 1."""
        return is_numbering(self.column(0), 0) or is_numbering(self.column(0), 1)

    @property
    def has_row_labels(self) -> bool:
        """Whether the first column has row labels: it lacks a name, or is quoted as R does it."""
        if self.header:
            return self.width > 1 and not self.header[0]
        # R keeps the numbers of the rows that it has filtered or sorted, so they may be any.
        are_quoted = all(re.fullmatch(r'"[0-9]+"[^"]+', row.line.text) for row in self.sample)
        return are_quoted and len(set(self.column(0))) == len(self.sample)

    @property
    def short_title(self) -> Row | None:
        """The title just above the values, if it has one cell fewer, as R's header has too."""
        for line, cells in self.titles[-1:]:
            is_short = len(cells) == self.width - 1 and not is_padded(cells)
            if is_short and line.number == self.lines_above:
                return Row(line, cells)
        return None

    def column(self, index: int) -> list[str]:
        return [row.cells[index] for row in self.sample]

    def with_header_row(self) -> "Layout":
        """Return the layout in which the first row of the sample is the header."""
        (line, names), *rest = self.sample
        if not rest:
            raise InputError("it has no rows of numbers and no edges below its header")
        reason = f"header on line {line.number}"
        return replace(
            self, sample=rest, numeric=_numeric_columns(rest), header=names, reason=reason
        )

    def with_row_names(self) -> "Layout":
        """Return the layout in which the last title is a header without a first name."""
        *titles, (line, names) = self.titles
        reason = f"header on line {line.number}, one name short as R writes it above row names"
        return replace(self, header=["", *names], reason=reason, titles=titles)

    def record(self, reading: Reading) -> None:
        """Add this layout, and what it leaves out, to the record of the file."""
        if self.width > 1:
            reading.facts.append(f"separated by {self.dialect.separator_name}")
        reading.facts.append(self.reason)
        if self.dialect.decimal == ",":
            reading.facts.append("decimal commas")
        if lines := [line for line, _ in self.titles]:
            last = f" to {lines[-1].number}" if len(lines) > 1 else ""
            texts = listed(line.text for line in lines[:2])
            reading.left_out.append(f"the title on line {lines[0].number}{last} ({texts})")
        reading.comments += len(self.comments)
        reading.first_rows = [self.header or [], *(row.cells for row in self.sample[:5])]


def find(
    lines: Iterable[Line],
    options: TextOptions,
    dialect: Dialect,
    is_header: HeaderTest | None = None,
) -> Layout | None:
    """Return the layout of a file's lines, or None if none holds values.

    `dialect` says what a comment is. `is_header` recognises a header by its names. Without it, a
    comment of the right width just above the values is taken for the header, as NumPy writes it.
    """
    content, comments, declared = _first_lines(lines, options.skip_lines, dialect)
    separator = options.separator or declared or dialect.best_separator(content)
    dialect = dialect._replace(separator=separator)
    rows = list(dialect.split(content))
    table = _value_rows(rows, separator, is_header if options.header is not False else None)
    if not table:
        return None
    above = [row for row in rows if row.line < table[0].line]
    comments = [line for line in comments if line < table[0].line]
    numeric = _numeric_columns(table)
    mark = numbers.decimal_mark(cell for row in table for cell in compress(row.cells, numeric))
    layout = Layout(
        dialect._replace(decimal=options.decimal or mark), table, numeric, above, comments
    )
    if options.header is False:
        return layout
    layout = _with_header(layout, is_header)
    if layout.header is None and (options.header or _starts_with_labelled_header(layout)):
        return layout.with_header_row()
    if options.header is None:
        _refuse_doubtful_titles(layout, above, is_header)
    return layout


def is_numbering(cells: Sequence[str], start: int) -> bool:
    """Whether the cells are `start`, `start` + 1 and so on."""
    return all(cell == str(number) for number, cell in enumerate(cells, start))


def is_padded(cells: Sequence[str]) -> bool:
    """Whether a row is one cell and then empty ones, as a spreadsheet saves a title."""
    return len(cells) > 1 and not any(cells[1:])


def named_by_r(names: Sequence[str]) -> bool:
    """Whether these are V1, V2 or X1, X2, as R names columns that have no names."""
    return is_numbering([name.lstrip("VX") for name in names], 1)


def _first_lines(
    lines: Iterable[Line], skip_lines: int, dialect: Dialect
) -> tuple[list[Line], list[Line], str | None]:
    """Return the first lines with content, the comments among them, and any declared separator."""
    content: list[Line] = []
    comments, separator, size, comment = [], None, 0, re.compile(dialect.comment)
    for line in (line for line in lines if line.number > skip_lines):
        if len(line.text) > _MAX_LINE_CHARACTERS:
            raise line.error(f"it is past the limit of {_MAX_LINE_CHARACTERS:,} characters")
        if comment.match(line.text):
            comments.append(line)
        elif not content and (hint := re.match(r'(?i)"?sep=([\t -~])"?\W*$', line.text)):
            separator = hint[1]  # Exports for Excel begin so.
        elif not _DECORATION.fullmatch(line.text):
            words = len(line.text.split(maxsplit=_MAX_COLUMNS))
            if max(words - 1, *map(line.text.count, SEPARATORS[:-1])) >= _MAX_COLUMNS:
                raise line.error(f"it is past the limit of {_MAX_COLUMNS:,} columns")
            content.append(line)
            size += len(line.text)
            # The longer the lines, the fewer are sampled.
            if len(content) >= (1000 if size < 1 << 17 else 20 if size < 1 << 21 else 4):
                break
    return content, comments, separator


def _numeric_columns(table: Sequence[Row]) -> list[bool]:
    return [numbers.mostly_numbers(x) for x in zip(*(row.cells for row in table), strict=True)]


def _value_rows(rows: list[Row], separator: str, is_header: HeaderTest | None) -> list[Row]:
    """Return the rows below a recognised header, or else from the first that is mostly numbers."""
    for at, (_, names) in enumerate(rows[:20] if is_header else ()):
        if is_header and is_header(names):
            below = rows[at + 1 :]
            if separator != " ":  # A row may lack the last columns.
                below = [Row(line, x + [""] * (len(names) - len(x))) for line, x in below]
            return of_usual_width(below)
        if len(names) > 1 and all(map(numbers.is_number, names[:2])):
            break
    table = of_usual_width(rows)
    # Titles may have the table's width too, so its later rows show where the numbers are.
    numeric = _numeric_columns(table[len(table) // 2 :][:200])
    if is_header and len(table) > 1:
        numeric = _numeric_columns(table[1:])
    elif not any(numeric):
        numeric = _numeric_columns(table[-1:])
    for at, row in enumerate(table):
        cells = list(compress(row.cells, numeric))
        missing = any(cells) and all(cell.lower() in numbers.MISSING for cell in cells)
        if missing or numbers.mostly_numbers(cells):
            return table[at:]
    return table


def _with_header(layout: Layout, is_header: HeaderTest | None) -> Layout:
    """Return the layout with the comment or row just above the values as header, if it fits."""
    width, titles, comments = layout.width, layout.titles, layout.comments
    if len(titles) > 1 and len(titles[-2].cells) == width and is_padded(titles[-1].cells):
        titles = [*titles[:-2], titles[-1], titles[-2]]  # pandas names an index below the header.
    line, names = titles[-1] if titles else (Line(0, ""), [])
    if comments and comments[-1] > line:
        number, comment_text = comments[-1]
        for text in comment_text.lstrip(layout.dialect.comment_marks + " \t"), comment_text:
            words = layout.dialect._replace(comment_marks="").cells(text)
            if len(words) == width and (is_header(words) if is_header else len(names) != width):
                reason = f"header in the comment on line {number}"
                return replace(layout, header=words, reason=reason, comments=comments[:-1])
    if not names or is_padded(names):
        return layout
    if len(names) == width + 1 and names[0].endswith(":"):  # NIST's "Data: y x"
        names = names[1:]
    # Either the header or the rows may end in a separator.
    if len(names) == width - 1 and not any(layout.column(-1)):
        names = [*names, ""]
    if len(names) >= width and not any(names[width:]):
        reason = f"header on line {line.number}"
        return replace(layout, header=names[:width], reason=reason, titles=titles[:-1])
    # R quotes the names and the row names. A number with decimals is no row name.
    quoted = line.text.startswith('"') and layout.sample[0].line.text.startswith('"')
    quoted &= not (layout.numeric[0] and "." in layout.sample[0].cells[0])
    if len(names) == width - 1 and (quoted or (names[0] != "1" and named_by_r(names))):
        return layout.with_row_names()
    return layout


def _starts_with_labelled_header(layout: Layout) -> bool:
    """Whether the first row is numbers that name columns, beside a column of row labels.

    Both `,2020,2021` above labels and pandas' `id,0,1` above an index are such rows.
    """
    (corner, *names), labels = layout.sample[0].cells, layout.column(0)[1:]
    if not labels or not any(names) or not all(names[:-1]) or numbers.is_number(corner):
        return False
    if corner:
        return is_numbering(names, 0) and len(names) > 1 and numbers.is_number(labels[0])
    is_index = len(labels) > 1 and (is_numbering(labels, 0) or is_numbering(labels, 1))
    are_words = all(labels) and not numbers.mostly_numbers(labels)
    return is_numbering(names, 0) or is_index or are_words


def _refuse_doubtful_titles(layout: Layout, above: list[Row], is_header: HeaderTest | None) -> None:
    """Refuse to pass over a row that may hold values, or may be the real header."""
    for line, cells in reversed(above) if layout.header is None else ():
        first_word = re.split(f"[{SEPARATORS}]", line.text.strip())[0]
        fits = len(cells) == layout.width and any(cells[1:])
        if fits or numbers.is_number(first_word) or numbers.mostly_numbers(cells[2:]):
            raise line.error(
                f"{len(cells)} fields, where the rows below have {layout.width}. Mend it or, "
                f"if it is a title, use the skip_lines option (--skip-lines {layout.lines_above})."
            )
    if len(above) < 2 or layout.width < 2 or not layout.header:
        return
    if is_header and is_header(layout.header):
        return
    (first, cells), (second, _) = above[-2:]
    adjacent = first.number + 1 == second.number == layout.lines_above
    if adjacent and len(cells) == layout.width and all(cells):
        raise InputError(
            f"lines {first.number} and {second.number} could both be the header. Remove one, "
            f"or use the second with the skip_lines option (--skip-lines {first.number})."
        )
