"""Tables for the terminal, in which users' names stay text."""

import sys

from rich import box
from rich.console import Console
from rich.table import Table


def plain_console() -> Console:
    """Return a console that reads no markup in names, and does not fold lines for a pipe."""
    width = None if sys.stdout.isatty() else 400
    return Console(markup=False, emoji=False, highlight=False, width=width)


def table(rows: list[dict[str, str]], left: int = 1) -> Table:
    """Return a table of the rows, whose first `left` columns hold text and the rest amounts."""
    drawn = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for index, heading in enumerate(rows[0]):
        drawn.add_column(heading, justify="left" if index < left else "right", overflow="fold")
    for row in rows:
        drawn.add_row(*map(plain, row.values()))
    return drawn


def plain(text: str) -> str:
    """Return a text with its control characters replaced, so that none reaches the terminal."""
    return "".join(letter if letter.isprintable() else "?" for letter in text)
