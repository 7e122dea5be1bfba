"""What every format's reader returns, and how it picks columns by name."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from numpy.typing import NDArray

from phasefit.errors import InputError


@dataclass(frozen=True)
class Table:
    values: NDArray
    columns: tuple[str, ...]
    skipped: tuple[str, ...] = ()
    """Columns left out unasked, because they hold text or row labels."""


def numbered(width: int) -> list[str]:
    """Names for a table that has none, as scikit-learn gives them."""
    return [f"x{index}" for index in range(width)]


def choose(
    path: Path, names: Sequence[str], usable: Sequence[bool], wanted: Sequence[str] | None
) -> tuple[list[int], tuple[str, ...]]:
    """The positions of the wanted columns, by default the usable ones, and the names skipped."""
    if wanted is not None:
        return [_position(path, names, name) for name in wanted], ()
    if not any(usable):
        raise InputError(f"{path} has no column of numbers among {_listed(names)}")
    skipped = tuple(name for name, keep in zip(names, usable, strict=True) if not keep)
    return [index for index, keep in enumerate(usable) if keep], skipped


def _position(path: Path, names: Sequence[str], wanted: str) -> int:
    matches = [index for index, name in enumerate(names) if name == wanted] or [
        index for index, name in enumerate(names) if _folded(name) == _folded(wanted)
    ]
    if not matches:
        raise InputError(f"{path} has no column {wanted!r}. It has {_listed(names)}.")
    if len(matches) > 1:
        raise InputError(f"{path} has {len(matches)} columns named {wanted!r}. Rename them.")
    return matches[0]


def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:20])) + (", ..." if len(names) > 20 else "")
