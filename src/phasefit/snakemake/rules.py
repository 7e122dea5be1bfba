"""Decides which amounts of a rule and of a job may be fitted.

An amount must stay if the job's result could depend on it, or if the monitor cannot see its use.
This is judged by searching the code for patterns. For example, a command with `{threads}` in it
keeps its threads, and one that reads `$SLURM_MEM_PER_NODE` keeps its memory.
"""

import os
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from phasefit.errors import InputError
from phasefit.snakemake.jobs import Amounts, Place, Rule
from phasefit.snakemake.options import Options, matches

# The values of a rule's resource `phasefit`.
_MARKS = ("off", "keep-threads", "fit-threads", "tell")
# How code reads each amount from Snakemake.
_READS = {
    "mem_mb": re.compile(r"resources\W+(get\W+)?mem|\{resources[}:!]"),
    "runtime": re.compile(r"resources\W+(get\W+)?runtime|\{resources[}:!]"),
    "threads": re.compile(r"\{threads|[.@$]threads\b|_cores|\{resources[}:!]"),
}
# How code asks the system what was reserved. It would see the fitted amount there.
_ASKS_THE_SYSTEM = {
    "mem_mb": re.compile(r"SLURM_MEM_PER|RAMPercentage|memory\.(max|limit_in_bytes)"),
    "runtime": re.compile(r"SLURM_JOB_END_TIME"),
    "threads": re.compile(r"SLURM_\w*CPU|nproc|getaffinity|\b(srun|mpirun|mpiexec)\b"),
}
# Options in `slurm_extra` that replace a request, or make one apply to something else.
_SBATCH_OPTIONS = {
    "mem_mb": re.compile(r"(?<![\w-])(--mem(?!-bind)|--nodes|--ntasks|-[Nn][\s=]*\d)"),
    "runtime": re.compile(r"(?<![\w-])(--time|--signal|-t[\s=]*\d)"),
    "threads": re.compile(r"(?<![\w-])(--mem-per-cpu|--cpus-per|--nodes|--ntasks|-[Nnc][\s=]*\d)"),
}


@dataclass(frozen=True)
class Definition:
    """A rule as written. `constants` has its resources, with True for those that are functions."""

    name: str
    code: str
    is_shell: bool
    is_wrapper: bool
    in_process: bool
    shadowed: bool
    constants: Mapping[str, Any]
    parameter_arguments: Collection[str]
    set_by_user: Collection[str]


def analyse(definition: Definition, options: Options) -> Rule | None:
    """Return what may be fitted in a rule, or None if the rule is left out altogether."""
    name, mark = definition.name, definition.constants.get("phasefit")
    if mark is not None and mark not in _MARKS:
        raise InputError(f"rule {name}: the resource phasefit is one of {_MARKS}, not {mark!r}")
    if mark == "off" or matches(name, options.skip):
        return None
    timed = mark == "keep-threads" or matches(name, options.keep_threads)
    told = {"mem_mb", "runtime"} if mark == "tell" or matches(name, options.tell) else set()
    if mark == "fit-threads" or matches(name, options.fit_threads):
        told.add("threads")
    fixed, reads = _fixed_by_layout(definition.constants), _reads(definition)
    if timed:
        fixed["threads"] = "kept by request"
    # Only a shell command shows all that it is told. Python code can look anything up.
    elif "threads" not in told and ("threads" in reads or not definition.is_shell):
        fixed.setdefault("threads", "its output may depend on them; see --phasefit-fit-threads")
    for amount in definition.set_by_user:
        if amount == "threads":
            fixed[amount] = "set by --set-threads"
        elif not options.fit_set_resources:
            fixed[amount] = "set by --set-resources; see --phasefit-fit-set-resources"
    if options.record_only:
        fixed = dict.fromkeys(Amounts._fields, "only recorded, by request")
    return Rule(
        name=name,
        fixed=fixed,
        timed=timed,
        reads=reads,
        told=frozenset(told),
        in_process=definition.in_process,
        shadowed=definition.shadowed and not definition.in_process,
    )


def fixed_for_job(rule: Rule, resources: Mapping[str, Any], place: Place) -> dict[str, str]:
    """Return the amounts that must be requested exactly as declared, with the reasons."""
    fixed = {}
    if place != "local":
        extra = str(resources.get("slurm_extra") or "")
        for amount, options in _SBATCH_OPTIONS.items():
            if options.search(extra):
                fixed[amount] = "its slurm_extra has a say in it"
        by_gpu = resources.get("mem_mb_per_gpu") or "SBATCH_MEM_PER_GPU" in os.environ
        if by_gpu or not Amounts.of(resources, place).mem_mb:
            fixed.setdefault("mem_mb", "it asks for no amount of memory")
            fixed["threads"] = "the memory that it gets may go by its CPUs"
    return fixed | dict(rule.fixed)


def kept_for_job(
    rule: Rule, texts: Iterable[str], place: Place, uses_storage: bool
) -> dict[str, str]:
    """Return the amounts that must not be lowered, with the reasons. `texts` are the job's code."""
    asked = {amount for text in texts for amount in _asked_of_the_system(text)} - rule.told
    kept = dict.fromkeys(asked, "its code asks the system what it was given")
    if place == "cluster":
        kept["runtime"] = "this executor does not say when a job ran out of time"
    elif place == "slurm" and uses_storage:
        kept["runtime"] = "its transfers to and from storage are not timed"
    return kept


@lru_cache(maxsize=256)
def _asked_of_the_system(text: str) -> list[str]:
    return [amount for amount, words in _ASKS_THE_SYSTEM.items() if words.search(text)]


def _reads(definition: Definition) -> frozenset[str]:
    """Return the amounts that a rule's code or `params` functions may read."""
    arguments = set(definition.parameter_arguments)
    if {"resources", "kwargs"} & arguments or definition.is_wrapper:
        return frozenset(Amounts._fields)
    named = {amount for amount, words in _READS.items() if words.search(definition.code)}
    if definition.in_process and re.search(r"\bthreads\b", definition.code):
        named.add("threads")
    return frozenset(named | {"threads"} & arguments)


def _fixed_by_layout(resources: Mapping[str, Any]) -> dict[str, str]:
    """Return the amounts that must stay because of how a rule lays out its tasks and CPUs."""

    def several(name: str) -> bool:
        return resources.get(name) is True or resources.get(name) not in (None, 0, 1)

    if resources.get("mpi") or any(map(several, ("nodes", "tasks", "tasks_per_node"))):
        return dict.fromkeys(("mem_mb", "threads"), "its tasks run beyond the monitor's sight")
    if resources.get("mem_mb_per_cpu") and resources.get("cpus_per_gpu"):
        return dict.fromkeys(("mem_mb", "threads"), "its memory goes by its GPUs")
    if resources.get("mem_mb_per_cpu"):
        return {"threads": "its memory goes by its CPUs"}
    if resources.get("cpus_per_task") or resources.get("cpus_per_gpu"):
        return {"threads": "it declares its CPUs apart from its threads"}
    return {}
