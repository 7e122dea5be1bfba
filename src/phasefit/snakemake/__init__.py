"""Measures every job of a Snakemake workflow, and sizes the next run's jobs from that history."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NoReturn

from phasefit.files import StrPath
from phasefit.snakemake import internals
from phasefit.snakemake.options import Options

__all__ = ["fit", "main"]


def fit(
    workflow: Any,
    *,
    skip: Iterable[str] = (),
    keep_threads: Iterable[str] = (),
    fit_threads: bool | Iterable[str] = False,
    max_mem_mb: int | None = None,
    max_runtime: int | None = None,
    pack: bool = True,
    history: StrPath | None = None,
    environment: Callable[[str], Mapping[str, str]] | None = None,
) -> None:
    """Record and fit the jobs of the Snakefile that calls this, with its own `workflow`.

    Rules are given by name or by a pattern such as "align_*". The `--phasefit-*` options of the
    command line, which have the same names, add to these lists and override the rest.

    Args:
        skip: Rules that are neither recorded nor fitted.
        keep_threads: Rules whose threads are never lowered and whose cores are never lent.
        fit_threads: Rules whose output does not depend on their threads, or True for all.
        max_mem_mb, max_runtime: What no request may pass, in MB and minutes.
        pack: Whether jobs on this machine share its memory and cores by their phases.
        history: The history's folder; `.phasefit` in the working directory by default.
        environment: Gives further variables for the commands of a rule, from its name. It is
            called on the node, as each recorded job starts.
    """
    if isinstance(fit_threads, bool):
        fit_threads = ["*"] if fit_threads else []
    lists = [
        (rules,) if isinstance(rules, str) else rules for rules in (skip, keep_threads, fit_threads)
    ]
    skip, keep_threads, fit_threads = (tuple(rules) for rules in lists)
    internals.attach(
        workflow,
        Options(
            skip, keep_threads, fit_threads, max_mem_mb, max_runtime, pack, history, environment
        ),
    )


def main(arguments: Sequence[str]) -> NoReturn:
    """Run Snakemake in this process, on its own `arguments` mixed with `--phasefit-*` options."""
    options, rest = Options.parse(arguments)
    internals.run_snakemake(rest, options)
