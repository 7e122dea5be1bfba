"""Splits lines into cells, recognises comments, and detects the separator.

Each separator is tried on the first lines, and the one that puts the most digits into cells that
are numbers wins. Split at semicolons, `1;2;0,5` gives three numbers. Split at commas, it gives only
the number 5.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from phasefit.datasets.delimited import numbers
from phasefit.datasets.delimited.text import Line
from phasefit.errors import InputError

# A tie goes to the earlier one: a comma may be part of a number, and a blank part of anything.
SEPARATORS = "\t;,| "
_SCORED_CELLS = 50  # Separators are compared on this many cells of each row.
_SEPARATOR_NAMES = {"\t": "tabs", " ": "blanks", ",": "commas", ";": "semicolons", "|": "bars"}


class Row(NamedTuple):
    line: Line  # The line on which the row starts.
    cells: list[str]


class Dialect(NamedTuple):
    separator: str = " "  # A space stands for any run of spaces and tabs.
    comment_marks: str = "#%"  # The characters that start a comment.
    hashtags: bool = False  # Whether "#3" is a cell, so that only "# 3" is a comment.
    quotes: bool = True
    decimal: str | None = None  # The decimal mark, or None if no number has shown it yet.

    @property
    def separator_name(self) -> str:
        return _SEPARATOR_NAMES.get(self.separator, repr(self.separator))

    @property
    def comment(self) -> str:
        """A pattern for a comment line. A spreadsheet's #N/A or #REF! starts none."""
        rest = r"(?=[ \t#%]|$)" if self.hashtags else r"(?!(?:N/A|[A-Z/0]+[!?])[,;\t|])"
        return rf"(?m)^[ \t]*[{self.comment_marks}]{rest}.*" if self.comment_marks else "(?!)"

    @property
    def trailing_comment(self) -> str:
        """A pattern for a comment at the end of a line of blank-separated cells."""
        if self.separator != " " or "#" not in self.comment_marks:
            return "(?!)"
        start = r"(?m)[ \t]# " if self.hashtags else r"(?m)[ \t]#"
        return start + r'[^"\n]*+(?:"[^"\n]*+"[^"\n]*+)*+$'  # It is outside any quotes.

    def split(self, lines: Sequence[Line]) -> Iterator[Row]:
        """Yield the rows of these lines that are not empty, with their cells stripped."""
        texts = (line.text for line in lines)
        if self.separator == " ":
            comment = re.compile(self.trailing_comment)
            texts = (comment.sub("", text).replace("\t", " ").strip(" ") for text in texts)
        reader = csv.reader(
            (text + "\n" for text in texts),
            delimiter=self.separator,
            skipinitialspace=True,
            quoting=csv.QUOTE_MINIMAL if self.quotes else csv.QUOTE_NONE,
        )
        start = 0
        try:
            for cells in reader:
                if reader.line_num > start + 1 and self._swallows_rows(cells):
                    raise lines[start].error("a quote is opened and not closed. Mend it.")
                if any(cells := [cell.strip() for cell in cells]):
                    yield Row(lines[start], cells)
                start = reader.line_num
        except csv.Error as error:
            raise lines[start].error(f"a cell is too long, or a quote is open ({error})") from None

    def cells(self, text: str) -> list[str]:
        return next((row.cells for row in self.split([Line(1, text[:100_000])])), [])

    def best_separator(self, lines: list[Line]) -> str:
        """Return the separator under which the most digits of these lines end up in numbers."""
        lines = lines[:100] + lines[100:][-100:]
        tables = {mark: self._replace(separator=mark)._table(lines) for mark in SEPARATORS}
        scores = {mark: _score(table, mark) for mark, table in tables.items()}
        best = max(SEPARATORS[:-1], key=scores.__getitem__)
        if scores[" "] <= scores[best]:
            return best
        # Blanks can win by accident, as in "Room 1,Room 2". So they must also put numbers at the
        # start of more rows, or show that the other separator is a decimal mark.
        starts = [sum(all(map(numbers.is_number, x[:2])) for x in tables[m]) for m in (" ", best)]
        with_separator = [cell for cells in tables[" "] for cell in cells if best in cell]
        decimals = sum(numbers.is_number(cell) and cell[-1] != "," for cell in with_separator)
        splits = 2 * scores[best].split_rows > scores[" "].split_rows
        is_decimal_mark = 2 * decimals > len(with_separator)
        return " " if not splits or starts[0] > starts[1] or is_decimal_mark else best

    def _table(self, lines: list[Line]) -> list[list[str]]:
        """Return the first cells of the rows of the most common width, or [] for a lone title."""
        rows: list[Row] = []
        with suppress(InputError):  # With the wrong separator, a wide row is one long cell.
            rows.extend(self.split(lines))
        table = of_usual_width(rows)
        is_title = len(table) == 1 and table[0].line != lines[-1]
        return [] if is_title else [row.cells[:_SCORED_CELLS] for row in table]

    def _swallows_rows(self, cells: Sequence[str]) -> bool:
        """Whether a quoted cell of several lines holds what looks like a whole row."""
        inner = (text.split(self.separator) for cell in cells for text in cell.split("\n")[1:])
        return any(len(x) >= len(cells) > 1 and any(map(numbers.is_number, x)) for x in inner)


def of_usual_width(rows: list[Row]) -> list[Row]:
    """Return the rows of the most common width.

    A row that starts with numbers gets more votes, and a tie goes to the later rows.
    """
    votes: Counter[int] = Counter()
    for _, cells in reversed(rows):
        found = [numbers.is_number(cell) for cell in cells[:3]]
        votes[len(cells)] += 10 if all(found) else 2 if any(found) else 1
    width = max(votes, key=votes.__getitem__, default=0)
    return [row for row in rows if len(row.cells) == width]


class _Score(NamedTuple):
    digits: int  # In cells that are numbers. They count twice if a header is split too.
    split_rows: int


def _score(table: list[list[str]], separator: str) -> _Score:
    found = ["".join(filter(numbers.is_number, cells)) for cells in table]
    digits = len(re.findall("[0-9]", "".join(found)))
    if not table or len(table[0]) < 2:
        return _Score(digits, 0)
    return _Score(digits * (2 if separator != " " and not found[0] else 1), len(table))
