"""Measures every job of a Snakemake workflow, and sizes jobs from those that ran before.

`entry` joins a run, and `plugins` puts hooks around the user's executor and scheduler. One job then
passes through these modules:

    main_process       has the hooks of Snakemake's main process, which call all that follow
    introspection      turns Snakemake's job into plain data (jobs, rules, features, sources)
    sizing             asks `phasefit.reserve` for the job's own needs
    resource_requests  adds Snakemake's overhead and applies the limits
    local_scheduler    on one machine, starts it when its phases fit (packer, packed_job)
    queue_updates      on Slurm, resizes it while it waits; or `batches` shares an allocation
    job_specs          carries its numbers to the node, on the command line
    job_process        runs it there under the monitor
    learning           follows its journal, so that its siblings are sized by it
    retries            decides what follows a failure

`session` holds the state that these share. `internals` has all use of Snakemake's private names.

A job's *declared* amounts are those that the workflow asks for, and its *fitted* amounts those that
the history suggests. The scheduler *reserves* the fitted ones. The job is *told* the declared ones,
so that it behaves as under plain Snakemake. A *task* is what Snakemake starts in one go: a job or a
group of jobs. A job's *siblings* are the other jobs of its rule.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NoReturn

from phasefit.files import StrPath
from phasefit.snakemake import entry
from phasefit.snakemake.options import Options

__all__ = ["fit", "main"]


def fit(
    workflow: Any,
    *,
    skip: Iterable[str] = (),
    keep_threads: Iterable[str] = (),
    fit_threads: bool | Iterable[str] = False,
    tell: Iterable[str] = (),
    max_mem_mb: int | None = None,
    max_runtime: int | None = None,
    min_mem_mb: int | None = None,
    margin: int | None = None,
    pack: bool = True,
    amend: bool = True,
    record_only: bool = False,
    fit_set_resources: bool = False,
    batch: bool | Iterable[str] = False,
    batch_cores: int | None = None,
    batch_mem_mb: int | None = None,
    batch_runtime: int | None = None,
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
        tell: Rules that are told their fitted memory and run time, not the declared ones.
        max_mem_mb, max_runtime: What no request may pass, in MB and minutes.
        min_mem_mb: The least memory that a job is fitted to; 100 by default.
        margin: Percent to add to each fitted memory and run time.
        pack: Whether jobs on this machine share its memory and cores by their phases.
        amend: Whether jobs that wait in Slurm's queue are resized as their siblings end.
        record_only: Measure every job, and change nothing.
        fit_set_resources: Whether amounts under `set-resources` count as declarations.
        batch: Rules whose small jobs share Slurm allocations, or True for all.
        batch_cores, batch_mem_mb, batch_runtime: The most that a shared allocation asks for;
            8 cores, 32,000 MB and 120 minutes by default.
        history: The history's folder; `.phasefit` in the working directory by default.
        environment: Gives further variables for the commands of a rule, from its name. It is
            called on the node, as each recorded job starts.
    """
    options = Options(
        skip=_patterns(skip),
        keep_threads=_patterns(keep_threads),
        fit_threads=_patterns(fit_threads),
        tell=_patterns(tell),
        max_mem_mb=max_mem_mb,
        max_runtime=max_runtime,
        min_mem_mb=min_mem_mb,
        margin=margin,
        pack=pack,
        amend=amend,
        record_only=record_only,
        fit_set_resources=fit_set_resources,
        batch=_patterns(batch),
        batch_cores=batch_cores,
        batch_mem_mb=batch_mem_mb,
        batch_runtime=batch_runtime,
        history=history,
        environment=environment,
    )
    entry.attach(workflow, options)


def main(arguments: Sequence[str]) -> NoReturn:
    """Run Snakemake in this process, on its own `arguments` mixed with `--phasefit-*` options."""
    options, rest = Options.parse(arguments)
    entry.run_snakemake(rest, options)


def _patterns(rules: bool | Iterable[str]) -> tuple[str, ...]:
    if isinstance(rules, bool):
        return ("*",) if rules else ()
    return (rules,) if isinstance(rules, str) else tuple(rules)
