"""The `Table` that every format's reader returns, and the choice of its columns by name."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field

from numpy.typing import NDArray

from phasefit.datasets.reading import Reading, listed
from phasefit.errors import InputError

# Each time that pandas loads a table and saves it again, the old index gets such a name.
_OLD_INDEX = re.compile(r"Unnamed: 0(\.[0-9]+)?")


@dataclass(frozen=True)
class Table:
    values: NDArray
    columns: tuple[str, ...]
    skipped: tuple[str, ...] = ()
    """Columns left out unasked, because they hold text or row labels."""
    reading: Reading = field(default_factory=Reading)


def numbered(width: int) -> list[str]:
    """Return names for the columns of a table that has none, as scikit-learn gives them."""
    return [f"x{index}" for index in range(width)]


def choose(
    names: Sequence[str], usable: Sequence[bool], wanted: Sequence[str] | None
) -> tuple[list[int], tuple[str, ...]]:
    """Return the positions of the chosen columns, and the names of those left out unasked.

    Without `wanted`, all the `usable` columns are chosen.
    """
    if wanted is not None:
        return [_position(names, name) for name in wanted], ()
    usable = [keep and not _OLD_INDEX.fullmatch(x) for x, keep in zip(names, usable, strict=True)]
    if not any(usable):
        raise InputError(f"it has no column of numbers among {listed(names)}")
    skipped = tuple(name for name, keep in zip(names, usable, strict=True) if not keep)
    return [index for index, keep in enumerate(usable) if keep], skipped


def _position(names: Sequence[str], wanted: str) -> int:
    matches = [index for index, name in enumerate(names) if name == wanted] or [
        index for index, name in enumerate(names) if _folded(name) == _folded(wanted)
    ]
    if not matches:
        raise InputError(f"it has no column {wanted!r}. It has {listed(names)}.")
    if len(matches) > 1:
        raise InputError(f"it has {len(matches)} columns named {wanted!r}. Rename them.")
    return matches[0]


def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())
