"""Snakemake's rules and jobs as plain data, so that most of this package needs no Snakemake."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

MB = 10**6

# Where a job runs. Only Slurm says why it ended a job.
Place = Literal["local", "slurm", "cluster"]


class JobKey(NamedTuple):
    """Identifies a job across attempts and processes."""

    rule: str
    wildcards: tuple[tuple[str, str], ...]

    @classmethod
    def of(cls, rule: str, wildcards: Mapping[str, Any]) -> "JobKey":
        return cls(rule, tuple(sorted((name, str(value)) for name, value in wildcards.items())))

    def __str__(self) -> str:
        return " ".join([self.rule, *(f"{name}={value}" for name, value in self.wildcards)])


class Amounts(NamedTuple):
    """The amounts that are fitted, in MB, minutes and threads. None means not given."""

    mem_mb: int | None
    runtime: int | None
    threads: int

    @classmethod
    def of(cls, resources: Mapping[str, Any], place: Place) -> "Amounts":
        """Read the amounts from a job's resources.

        Where both are given, a cluster goes by `mem_mb_per_cpu`, and a local run by `mem_mb`.
        """
        mem_mb = whole(resources.get("mem_mb"))
        per_cpu = whole(resources.get("mem_mb_per_cpu"))
        if per_cpu and not (place == "local" and mem_mb):
            mem_mb = per_cpu * cpus_of(resources)
        return cls(mem_mb, whole(resources.get("runtime")), resources["_cores"])


@dataclass(frozen=True, eq=False)
class Rule:
    """What may be fitted in a rule. `fixed` gives the reason for each amount that may not be."""

    name: str
    fixed: Mapping[str, str] = field(default_factory=dict)
    # It measures its own speed, so it keeps its threads and shares no core.
    timed: bool = False
    # The amounts that its code may look up, and those that the user wants it told as fitted.
    reads: frozenset[str] = frozenset()
    told: frozenset[str] = frozenset()
    # A `run:` block is measured together with the Snakemake process that executes it.
    in_process: bool = False
    # A command in a shadow folder gets a Snakemake process too, which is not measured.
    shadowed: bool = False


@dataclass(frozen=True, eq=False)
class Job:
    """One attempt of a job, as plain Snakemake would run it.

    A `fixed` amount never changes. One that is `kept` is not fitted, but may rise after a kill.
    """

    key: JobKey
    rule: Rule
    declared: Amounts
    input_bytes: int | None = 0
    features: Mapping[str, float | str] = field(default_factory=dict)
    code_hash: str = ""
    fixed: Mapping[str, str] = field(default_factory=dict)
    kept: Mapping[str, str] = field(default_factory=dict)
    parents: tuple[JobKey, ...] = ()
    # It stands for the later jobs of its rule, whose input is not known yet.
    is_preview: bool = False


@dataclass(frozen=True, eq=False)
class Task:
    """What Snakemake starts in one go: a job, or a group of them.

    `jobs` lacks the `members` whose rules are left out. At most `width` of them run at once.
    """

    handle: Hashable
    members: tuple[JobKey, ...]
    jobs: tuple[Job, ...]
    resources: Mapping[str, Any]
    place: Place = "local"
    attempt: int = 1
    retries: int = 0
    width: int = 1
    priority: float = 0
    temporary_input_bytes: int = 0

    @property
    def declared(self) -> Amounts:
        return Amounts.of(self.resources, self.place)

    def __str__(self) -> str:
        return f"{self.members[0]}{' and its group' if len(self.members) > 1 else ''}"


def whole(value: object) -> int | None:
    """Return a resource's value, or None for the placeholder of one not yet evaluated."""
    return value if isinstance(value, int) else None


def cpus_of(resources: Mapping[str, Any]) -> int:
    """Return the CPUs of one Slurm task, by which a cluster multiplies `mem_mb_per_cpu`."""
    return max(whole(resources.get("cpus_per_task")) or resources["_cores"], 1)
