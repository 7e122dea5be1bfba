"""The config's `hugepages` switch. Every Snakemake process imports this."""

from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Any


def for_rules(patterns: Sequence[str], rules: Iterable[Any]) -> Callable[[str], dict[str, str]]:
    """What gives a rule's jobs their variables. It builds the library on their node."""
    names = [rule.name for rule in rules]
    for pattern in patterns:
        if not any(fnmatchcase(name, pattern) for name in names):
            raise SystemExit(f"config, hugepages: {pattern!r} matches none of {', '.join(names)}")

    def variables(rule: str) -> dict[str, str]:
        if not any(fnmatchcase(rule, pattern) for pattern in patterns):
            return {}
        from phasefit.placement.hugepages import environment

        return environment()

    return variables
