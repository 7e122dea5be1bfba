"""Calls Slurm's commands: to learn why a job ended and what a site allows, and to amend a job."""

import os
import re
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, Literal

from phasefit.snakemake.jobs import Task

# Where Slurm polls memory instead of using cgroups, or keeps no accounts, only the job's log tells
# of a kill. Slurm's lines begin with its own name or a time stamp, which a job's own output does
# not. JOB stands for the job's id.
_LOG_PREFIX = r"(?m)^(?:slurmstepd[\w.-]*: |\[\d{4}-[\d-]+T[\d:.]+\] ?)error: +"
_KILL_MESSAGES = {
    "out_of_memory": (
        _LOG_PREFIX + r"Detected \d+ oom.kill event\S* in (?:StepId=|step )JOB\b",
        _LOG_PREFIX + r"(?:Job |Step |StepId=)JOB\b\S* exceeded (?:virtual )?memory limit",
        _LOG_PREFIX + r"Exceeded (?:job|step) memory limit\s*$",
        r"(?m)^srun: error: \S+: tasks? [\d,-]+: Out Of Memory\s*$",
    ),
    "timeout": (_LOG_PREFIX + r"\*\*\* (?:JOB|STEP) JOB\b.* DUE TO TIME LIMIT \*\*\*",),
}
_LOG_TAIL_BYTES = 1 << 16
_PARTITION_OPTION = re.compile(r"(?<![\w-])(?:--partition[=\s]+|-p\s*)['\"]?([\w,.-]+)")
_CLUSTERS_OPTION = re.compile(r"(?<![\w-])(?:--clusters?[=\s]+|-M\s*)['\"]?([\w,.-]+)")
_TOO_LATE = re.compile(r"no longer pending|already finish|already complet|Invalid job id")


def kill_cause(job_id: str, log: Path | None, resources: Mapping[str, Any]) -> str | None:
    """Return "out_of_memory", "timeout" or "killed", or None for a job that failed by itself."""
    if cause := _cause_in_log(job_id, _tail(log) if log else ""):
        return cause
    listing = _ask("sacct", *_on(resources), "-nP", "--format=State", f"--jobs={job_id}")
    states = {line.split()[0] for line in listing}
    # After a kill for memory the job reads FAILED; only its step says why.
    if "OUT_OF_MEMORY" in states:
        return "out_of_memory"
    if "TIMEOUT" in states:
        return "timeout"
    return "killed" if states & {"CANCELLED", "NODE_FAIL", "PREEMPTED", "BOOT_FAIL"} else None


def _cause_in_log(job_id: str, log: str) -> str | None:
    # An array's task is logged under an id of its own, which the submitter does not know.
    own_id = job_id if job_id.isdecimal() else r"\d+"
    for cause, lines in _KILL_MESSAGES.items():
        if any(re.search(line.replace(r"JOB\b", rf"{own_id}\b"), log) for line in lines):
            return cause
    return None


def update(
    job_id: str, resources: Mapping[str, Any], setting: str
) -> Literal["done", "too late", "refused"]:
    """Change one setting of a pending job."""
    command = ["scontrol", *_on(resources), "update", f"JobId={job_id}", setting]
    try:
        answer = subprocess.run(command, capture_output=True, text=True, timeout=60)
    except (OSError, subprocess.SubprocessError):
        return "refused"
    if _TOO_LATE.search(answer.stderr + answer.stdout):
        return "too late"
    return "refused" if answer.returncode else "done"


def site_limit(task: Task, name: str) -> int | None:
    """Return the most `mem_mb`, `runtime` or `threads` in the task's partitions, if known."""
    resources = task.resources
    named = _PARTITION_OPTION.search(str(resources.get("slurm_extra") or ""))
    partitions = named[1] if named else resources.get("slurm_partition")
    partitions = partitions or os.environ.get("SBATCH_PARTITION")
    return _limits(partitions and str(partitions), _on(resources))[name]


@cache
def _limits(partitions: str | None, clusters: tuple[str, ...]) -> dict[str, int | None]:
    """Return the limits of these partitions. None means the default partition, and "*" any."""
    memories: dict[str, int] = {}
    minutes = []
    for line in _ask("sinfo", *clusters, "--noheader", "--exact", "--format=%P|%m|%l"):
        if match := re.fullmatch(r"([^|*]+)(\*?)\|(\d+)\+?\|(.*)", line.strip()):
            name, is_default, memory, limit = match.groups()
            if (partitions == "*" or name in partitions.split(",")) if partitions else is_default:
                memories[name] = max(int(memory), memories.get(name, 0))
                minutes.append(_minutes(limit))
    # sinfo's figure includes the memory that a node keeps for its system, and ignores
    # MaxMemPerNode.
    nodes = _records("node", clusters) if memories else []
    cpus = []
    for name in memories:
        own = [node for node in nodes if name in node.get("Partitions", "").split(",")]
        usable = [_number(node, "RealMemory") - _number(node, "MemSpecLimit") for node in own]
        cpus += [_number(node, "CPUEfctv") or _number(node, "CPUTot") for node in own]
        memories[name] = max(usable, default=0) or memories[name]
    for partition in _records("partition", clusters) if memories else []:
        if (name := partition.get("PartitionName", "")) in memories:
            memories[name] = min(
                memories[name], _number(partition, "MaxMemPerNode") or memories[name]
            )
    longest = None if None in minutes else max(filter(None, minutes), default=None)
    largest = max(memories.values(), default=None)
    return {"mem_mb": largest, "runtime": longest, "threads": max(cpus, default=None)}


@cache
def _records(kind: str, clusters: tuple[str, ...]) -> list[dict[str, str]]:
    lines = _ask("scontrol", *clusters, "--oneliner", "show", kind)
    return [dict(re.findall(r"(\w+)=(\S*)", line)) for line in lines]


def _number(record: Mapping[str, str], name: str) -> int:
    return int(record[name]) if record.get(name, "").isdecimal() else 0


def _on(resources: Mapping[str, Any]) -> tuple[str, ...]:
    """Return the option that sends a command to the job's cluster, if that is not the local one."""
    named = _CLUSTERS_OPTION.search(str(resources.get("slurm_extra") or ""))
    given = map(resources.get, ("cluster", "clusters", "slurm_cluster"))
    clusters = named[1] if named else next(filter(None, given), None)
    return (f"--clusters={clusters}",) if clusters else ()


def _minutes(limit: str) -> int | None:
    """Parse Slurm's [[days-]hours:]minutes:seconds. Returns None for a word such as "infinite"."""
    if match := re.fullmatch(r"(?:(?:(\d+)-)?(\d+):)?(\d+):\d+", limit):
        days, hours, minutes = (int(part or 0) for part in match.groups())
        return (days * 24 + hours) * 60 + minutes
    return None


def _tail(log: Path) -> str:
    with suppress(OSError), log.open("rb") as file:
        file.seek(max(log.stat().st_size - _LOG_TAIL_BYTES, 0))
        return file.read().decode(errors="replace")
    return ""


def _ask(*command: str) -> list[str]:
    """Return the lines that a Slurm command prints, or none if it fails."""
    try:
        answer = subprocess.run(command, capture_output=True, text=True, timeout=60, check=True)
    except (OSError, subprocess.SubprocessError):
        return []
    return [line for line in answer.stdout.splitlines() if line.strip()]
