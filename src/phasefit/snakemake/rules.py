"""What may be fitted in a rule, judged from its text and the user's choices."""

import hashlib
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from phasefit.errors import InputError
from phasefit.snakemake.jobs import Rule
from phasefit.snakemake.options import Options, matches

_MARKS = ("off", "keep-threads", "fit-threads")
# `{threads}`, `{resources._cores}`, all of `{resources}`, and ways to ask the system instead.
_THREAD_COUNT = re.compile(r"\{threads|_cores|\{resources[}:!]|SLURM_\w*CPU|nproc|getaffinity")
_MEMORY = re.compile(r"resources\W+(get\W+)?mem")


@dataclass(frozen=True)
class Definition:
    """A rule as written. `constants` has its resources, with True for those that are functions."""

    name: str
    code: str
    is_shell: bool
    in_process: bool
    shadowed: bool
    constants: Mapping[str, Any]
    parameter_arguments: Collection[str]
    set_by_user: Collection[str]


def judge(definition: Definition, options: Options) -> Rule | None:
    """None for a rule that is left out."""
    name, mark = definition.name, definition.constants.get("phasefit")
    if mark is not None and mark not in _MARKS:
        raise InputError(f"rule {name}: the resource phasefit is one of {_MARKS}, not {mark!r}")
    if mark == "off" or matches(name, options.skip):
        return None
    timed = mark == "keep-threads" or matches(name, options.keep_threads)
    allowed = mark == "fit-threads" or matches(name, options.fit_threads)
    fixed = _fixed_by_layout(definition.constants)
    if timed:
        fixed["threads"] = "kept by request"
    elif not allowed and _may_depend_on_threads(definition):
        fixed.setdefault("threads", "its output may depend on them; see --phasefit-fit-threads")
    for amount in definition.set_by_user:
        fixed[amount] = f"set by --set-{'threads' if amount == 'threads' else 'resources'}"
    return Rule(
        name=name,
        code_hash=hashlib.sha256(definition.code.encode()).hexdigest()[:16],
        fixed=fixed,
        timed=timed,
        reads_memory=bool(_MEMORY.search(definition.code))
        or "resources" in definition.parameter_arguments,
        may_see_fewer_threads=allowed,
        in_process=definition.in_process,
        shadowed=definition.shadowed and not definition.in_process,
    )


def _fixed_by_layout(resources: Mapping[str, Any]) -> dict[str, str]:
    def several(name: str) -> bool:
        return resources.get(name) is True or resources.get(name) not in (None, 0, 1)

    if resources.get("mpi") or any(map(several, ("nodes", "tasks", "tasks_per_node"))):
        return dict.fromkeys(("mem_mb", "threads"), "its tasks run beyond the monitor's sight")
    if resources.get("mem_mb_per_cpu"):
        return dict.fromkeys(("mem_mb", "threads"), "it declares mem_mb_per_cpu")
    if resources.get("cpus_per_task") or resources.get("cpus_per_gpu"):
        return {"threads": "it declares its CPUs apart from its threads"}
    return {}


def _may_depend_on_threads(definition: Definition) -> bool:
    """Only a shell command shows all that it is told. Python code can look anything up."""
    return (
        not definition.is_shell
        or bool(_THREAD_COUNT.search(definition.code))
        or not {"threads", "resources", "kwargs"}.isdisjoint(definition.parameter_arguments)
    )
