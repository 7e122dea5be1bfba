"""Reads other tools' tables of jobs. Columns are found by name, and errors name the line."""

import bz2
import csv
import gzip
import io
import lzma
import re
import sys
import zlib
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

from phasefit.errors import InputError

_OPENERS: dict[bytes, Callable] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_MOST_BYTES = 1 << 30
_MOST_TITLE_LINES = 50
_SEPARATORS = "\x1f\t|;,"
_ABSENT = ("", "-", "na", "n/a", "nan", "null", "none", "unknown")
_NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)
# Three digits after a comma could be thousands.
_DECIMAL_COMMA = re.compile(r"(\d+),(\d{1,2}|\d{4,})(?=e|$)", re.IGNORECASE)

Value = TypeVar("Value")


@dataclass(frozen=True)
class Entry:
    """One row. `cells` are keyed by `key` of the column, and lack those without a value."""

    source: str
    line: int
    cells: dict[str, str]

    def text(self, *names: str) -> str:
        """Return the cell of the first of these columns that has one, or ""."""
        for name in names:
            if text := self.cells.get(key(name)):
                return text
        return ""

    def value(self, parse: Callable[[str], Value], *names: str) -> Value | None:
        """Return that cell parsed, or None. A ValueError of `parse` says what was expected."""
        for name in names:
            if (text := self.cells.get(key(name), "")).lower() not in _ABSENT:
                try:
                    return parse(text)
                except (ValueError, OverflowError) as error:
                    raise self.error(f"{name} is {text!r}: {error}") from None
        return None

    def error(self, reason: str) -> InputError:
        return InputError(f"{self.source}, line {self.line}: {reason}. Nothing was imported.")


@lru_cache(maxsize=1024)
def key(column: str) -> str:
    """Return a column's name in a form that is the same for "peak_rss" and "Peak RSS"."""
    return re.sub(r'[\s_"\ufeff]', "", column.lower())


def number(text: str) -> float:
    plain = _DECIMAL_COMMA.sub(r"\1.\2", text.strip()) if "," in text else text.strip()
    if not _NUMBER.fullmatch(plain) or float(plain) >= 2**62:
        raise ValueError("expected a number such as 1234.5, with no sign or thousands separator")
    return float(plain)


def read_text(path: Path) -> str:
    """Return the text of a file that may be compressed, or of standard input for "-"."""
    try:
        with sys.stdin.buffer if str(path) == "-" else path.open("rb") as file:
            data = file.read(_MOST_BYTES)
        if opener := next((o for magic, o in _OPENERS.items() if data.startswith(magic)), None):
            data = opener(io.BytesIO(data)).read(_MOST_BYTES)
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read {path}: {reason}") from None
    if len(data) == _MOST_BYTES:
        raise InputError(f"{path} holds over 1 GiB of text. Split it, and import the parts.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text, plain or in gzip, bzip2 or xz.") from None


def entries(
    text: str, source: str, needed: Collection[Collection[str]], remedy: str
) -> list[Entry]:
    """The rows below the first line that names a column of each group in `needed`.

    The columns may be separated, or aligned above a line of dashes. `remedy` ends the message
    where there is no such line.
    """
    lines = list(io.StringIO(text, newline=None))
    nearest = [min(group) for group in needed]
    for start, line in enumerate(lines[:_MOST_TITLE_LINES]):
        ruler = lines[start + 1] if start + 1 < len(lines) else ""
        is_aligned = re.fullmatch(r"\s*(-{2,} +)+-*\s*", ruler)
        for separator in " " if is_aligned else _SEPARATORS:
            names = set(map(key, line.split(separator)))
            missing = [min(group) for group in needed if names.isdisjoint(map(key, group))]
            if not missing:
                rows = _aligned(lines, start) if is_aligned else _split(lines, start, separator)
                return list(_named(rows, source))
            nearest = min(nearest, missing, key=len)
    raise InputError(f"{source} has no header line with {' and '.join(nearest)}. {remedy}")


def _split(lines: list[str], start: int, separator: str) -> Iterator[tuple[int, list[str]]]:
    # Only a spreadsheet quotes cells, and it quotes them whole.
    whole_cell = re.compile(f'(^|[{separator}]) ?"([^"]|"")*" ?([{separator}]|$)')
    for index, line in enumerate(lines[start:], start + 1):
        if '"' in line and whole_cell.search(line) and len(line) < csv.field_size_limit():
            yield index, next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        else:
            yield index, line.rstrip("\n").split(separator)


def _aligned(lines: list[str], start: int) -> Iterator[tuple[int, list[str]]]:
    spans = [dashes.span() for dashes in re.finditer("-+", lines[start + 1])]
    for index, line in enumerate(lines[start:], start + 1):
        if line != lines[start + 1]:
            yield index, [line[left:right] for left, right in spans]


def _named(rows: Iterator[tuple[int, list[str]]], source: str) -> Iterator[Entry]:
    header = [name.strip() for name in next(rows)[1]]
    names = list(map(key, header))
    width = max(index for index, name in enumerate(names, 1) if name)
    for line, cells in rows:
        cells = [cell.replace("\xa0", " ").strip() for cell in cells]
        # Files that were joined repeat their header.
        if not any(cells) or cells[1:] == header[1:] != []:
            continue
        pairs = zip(names, cells, strict=False)
        entry = Entry(source, line, {name: cell for name, cell in pairs if cell not in ("", "-")})
        if len(cells) < width or any(cells[len(names) :]):
            raise entry.error(f"it has {len(cells)} cells, and the header has {width}")
        yield entry
