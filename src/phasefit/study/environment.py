"""The environment variables of the pipeline's jobs. Every Snakemake process imports this."""

import os
from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Any

from phasefit.study.config import pipeline_folder


def for_rules(hugepages: Sequence[str], rules: Iterable[Any]) -> Callable[[str], dict[str, str]]:
    """Return a function from a rule's name to the variables that its jobs start with.

    That function runs on the job's node, and builds the hugepage library there if it is needed.
    """
    names = [rule.name for rule in rules]
    for pattern in hugepages:
        if not any(fnmatchcase(name, pattern) for name in names):
            raise SystemExit(f"config, hugepages: {pattern!r} matches none of {', '.join(names)}")

    def variables(rule: str) -> dict[str, str]:
        if rule not in names:
            return {}
        if not any(fnmatchcase(rule, pattern) for pattern in hugepages):
            return _python_path()
        from phasefit.placement.hugepages import environment

        return _python_path() | environment()

    return variables


def _python_path() -> dict[str, str]:
    """Return a PYTHONPATH with a checkout's source, which a conda environment would not find."""
    source = pipeline_folder() / "src"
    folders = filter(None, [str(source), os.environ.get("PYTHONPATH")])
    return {"PYTHONPATH": os.pathsep.join(folders)} if source.is_dir() else {}
