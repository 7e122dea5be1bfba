"""Numbers as people write them: with a decimal point or comma, and digits in groups."""

import re
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

MISSING = frozenset({"", "-", "?", ".", "na", "n/a", "#n/a", "nan", "null", "none"})

_SPACERS = " '\u2019\u00a0\u202f"
_GROUP_MARKS = {".": "," + _SPACERS, ",": "." + _SPACERS}
_PATTERNS = {
    mark: (
        f"^[-+−]?(([0-9]+|[1-9][0-9]{{0,2}}([{groups}][0-9]{{3}})+)([{mark}][0-9]*)?"
        f"|[{mark}][0-9]+)([eE][-+]?[0-9]+)?$"
    )
    for mark, groups in _GROUP_MARKS.items()
}
_NUMBERS = {mark: re.compile(pattern) for mark, pattern in _PATTERNS.items()}
_SYMBOLS = "$€£¥%°() \u00a0\u202f"


def is_number(cell: str) -> bool:
    return any(pattern.match(cell) for pattern in _NUMBERS.values())


def is_meant_as_number(cell: str) -> bool:
    """Amounts such as $5 or 12% count, so that their column is refused and not passed over."""
    return is_number(cell.strip(_SYMBOLS)) or cell.lower().lstrip("+-") in ("inf", "infinity")


def likely_marks(cells: Iterable[str]) -> list[str]:
    """The decimal marks under which most of `cells` are numbers: both, where they cannot tell."""
    marked = [cell for cell in cells if "." in cell or "," in cell]
    fits = {
        mark: sum(bool(pattern.match(cell)) for cell in marked)
        for mark, pattern in _NUMBERS.items()
    }
    return [mark for mark, count in fits.items() if count == max(fits.values())]


def parse(cells: pa.Array, mark: str) -> NDArray[np.float64]:
    """The cells' values, with NaN for whatever is no number."""
    if mark == ".":
        try:
            return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
        except pa.ArrowInvalid:
            pass  # Some cell needs the slower reading below.
    cells = pc.if_else(pc.match_substring_regex(cells, _PATTERNS[mark]), cells, None)
    cells = pc.replace_substring_regex(cells, f"[{_GROUP_MARKS[mark]}]", "")
    cells = pc.replace_substring(pc.replace_substring(cells, mark, "."), "−", "-")
    return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
