"""Recognises and parses numbers with a decimal point or comma, and with digits in groups."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import pyarrow as pa

MISSING = frozenset({"", "-", "?", ".", "na", "n/a", "#n/a", "nan", "null", "none"})

_SPACERS = " '\u2019\u00a0\u202f"
_GROUP_MARKS = {".": "," + _SPACERS, ",": "." + _SPACERS}
_PATTERNS = {
    mark: (
        f"^[-+−]?(([0-9]+|[1-9][0-9]{{0,2}}([{groups}][0-9]{{3}})+)([{mark}][0-9]*)?"
        f"|[{mark}][0-9]+)([eE][-+]?[0-9]+|[dD][-+][0-9]+|[dD]0[0-9]?)?$"
    )
    for mark, groups in _GROUP_MARKS.items()
}
_NUMBERS = {mark: re.compile(pattern) for mark, pattern in _PATTERNS.items()}
_SYMBOLS = "$€£¥%°() \u00a0\u202f"


def is_number(cell: str) -> bool:
    return len(cell) < 400 and bool(_NUMBERS["."].match(cell) or _NUMBERS[","].match(cell))


def is_meant_as_number(cell: str) -> bool:
    """Whether a cell is a number, or an amount such as $5 or 12%.

    A column of amounts is then refused, where a column of text would be left out.
    """
    return is_number(cell.strip(_SYMBOLS)) or cell.lower().lstrip("+-") in ("inf", "infinity")


def mostly_numbers(cells: Iterable[str]) -> bool:
    """Whether at least half of the cells that hold anything are numbers."""
    present = [cell for cell in cells if cell.lower() not in MISSING]
    return 2 * sum(map(is_meant_as_number, present)) >= len(present) > 0


def decimal_mark(cells: Iterable[str]) -> str | None:
    """Return the mark under which more of the cells are numbers, or None if that is a tie."""
    marked = [cell for cell in cells if "." in cell or "," in cell]
    points, commas = (sum(bool(_NUMBERS[mark].match(cell)) for cell in marked) for mark in ".,")
    return None if points == commas else "." if points > commas else ","


def parse(cells: "pa.Array", mark: str) -> np.ndarray:
    """Return the strings as float64, with NaN for any that is not a number."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if mark == ".":
        with suppress(pa.ArrowInvalid):  # Some cell needs the slower reading below.
            return cells.cast("float64").to_numpy(zero_copy_only=False)
    cells = pc.if_else(pc.match_substring_regex(cells, _PATTERNS[mark]), cells, None)
    cells = pc.replace_substring_regex(cells, f"[{_GROUP_MARKS[mark]}]", "")
    for written, plain in (mark, "."), ("−", "-"), ("d", "e"), ("D", "e"):
        cells = pc.replace_substring(cells, written, plain)
    return cells.cast("float64").to_numpy(zero_copy_only=False)
