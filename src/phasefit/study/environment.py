"""The variables that the pipeline's jobs start with. Every Snakemake process imports this."""

import os
from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Any

from phasefit.study.config import pipeline_folder


def for_rules(hugepages: Sequence[str], rules: Iterable[Any]) -> Callable[[str], dict[str, str]]:
    """What gives a rule's jobs their variables. It builds the hugepage library on their node."""
    names = [rule.name for rule in rules]
    for pattern in hugepages:
        if not any(fnmatchcase(name, pattern) for name in names):
            raise SystemExit(f"config, hugepages: {pattern!r} matches none of {', '.join(names)}")

    def variables(rule: str) -> dict[str, str]:
        if rule not in names:
            return {}
        if not any(fnmatchcase(rule, pattern) for pattern in hugepages):
            return _finding_phasefit()
        from phasefit.placement.hugepages import environment

        return _finding_phasefit() | environment()

    return variables


def _finding_phasefit() -> dict[str, str]:
    """Snakemake shows a conda environment the installed packages, but not a checkout's source."""
    source = pipeline_folder() / "src"
    folders = filter(None, [str(source), os.environ.get("PYTHONPATH")])
    return {"PYTHONPATH": os.pathsep.join(folders)} if source.is_dir() else {}
