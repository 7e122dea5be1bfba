"""The usage report as it is printed."""

import sys

from rich import box
from rich.console import Console
from rich.table import Table

from phasefit.report.usage import Rule, headline


def show(rules: list[Rule]) -> None:
    # Users' names are no markup, and a pipe has no width to fold them to.
    width = None if sys.stdout.isatty() else 400
    console = Console(markup=False, emoji=False, highlight=False, width=width)
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    table.add_column("rule", overflow="fold")
    for heading in rules[0].summary:
        table.add_column(heading, justify="right")
    for rule in rules:
        table.add_row(_plain(rule.name), *rule.summary.values())
    console.print(table, "", headline(rules), sep="\n")
    for rule in rules:
        if len(rule.phases) > 1:
            console.print(f"\n{_plain(rule.name)}, at its largest input:")
            console.print(_phase_table(rule))
        for split in rule.splits:
            console.print(_plain(f"  {split}"))


def _phase_table(rule: Rule) -> Table:
    table = Table(box=None, padding=(0, 0, 0, 2), header_style="dim")
    for index, heading in enumerate(rule.phases[0]):
        table.add_column(heading, justify="left" if index < 2 else "right", overflow="fold")
    for phase in rule.phases:
        table.add_row(*map(_plain, phase.values()))
    return table


def _plain(text: str) -> str:
    """Control characters in a name must not reach the terminal."""
    return "".join(letter if letter.isprintable() else "?" for letter in text)
