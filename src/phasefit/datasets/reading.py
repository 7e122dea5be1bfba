"""The record of how a file was read, which the commands print as one line."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from phasefit.errors import InputError

_MAX_COMMENTS = 5_000_000


@dataclass
class Reading:
    """What a reader decided about a file, and what it left out."""

    format: str = ""
    facts: list[str] = field(default_factory=list)  # Each choice that was made, with its reason.
    left_out: list[str] = field(default_factory=list)  # Lines and columns dropped unasked.
    doubts: list[str] = field(default_factory=list)  # Other readings, less likely but possible.
    may_be_table: bool = False  # Whether a graph's file could just as well be a table.
    comments: int = 0  # The number of comment lines.
    first_rows: list[list[str]] = field(default_factory=list)  # Cells, for `phasefit inspect`.

    def count_comments(self, more: int) -> None:
        self.comments += more
        if self.comments > _MAX_COMMENTS:
            raise InputError(f"it is past the limit of {_MAX_COMMENTS:,} comments. Remove them.")

    @property
    def warning(self) -> str:
        """The doubts and omissions that call for a warning, or "" if there are none."""
        return "; ".join([*self.doubts, *_left_out(self.left_out)])

    def __str__(self) -> str:
        comments = f"{self.comments:,} comment {'lines' if self.comments > 1 else 'line'}"
        omitted = [*self.left_out, comments] if self.comments else self.left_out
        return "; ".join([f"read as {self.format}", *self.facts, *self.doubts, *_left_out(omitted)])


def _left_out(things: list[str]) -> list[str]:
    return [f"left out: {', '.join(things)}"] if things else []


def shown(text: str) -> str:
    """Return a user's text for a message: quoted, escaped and shortened."""
    return repr(text[:60] + "..." * (len(text) > 60))


def listed(texts: Iterable[str]) -> str:
    """Return the first dozen texts for a message, with the number of the others."""
    every = list(texts)
    return ", ".join(map(shown, every[:12])) + f" and {len(every) - 12:,} more" * (len(every) > 12)
