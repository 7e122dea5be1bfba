"""Builds the request that goes to the scheduler for a task.

It is the jobs' fitted needs plus Snakemake's overhead on the node, within the user's and the site's
limits, and after any earlier failures. A job that declares 8,000 MB and needs 1,200 might ask Slurm
for 1,660 MB. A request passes the declaration only once a run has needed more.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from phasefit.snakemake.jobs import Amounts, Task
from phasefit.snakemake.sizing import Sizing

# Beside its two Snakemake processes, a job on a node needs this much for srun, shells and monitor.
_HELPERS_MB = 50
# Added to a fitted time limit on a cluster, for starting those processes.
START_UP_MINUTES = 1
# A job that declares no time limit gets one only up to this. A longer one might pass the limit of a
# QOS, and the job would never start.
_LONGEST_UNASKED_MINUTES = 30
_RESOURCES: dict[str, Literal["memory", "time"]] = {"mem_mb": "memory", "runtime": "time"}


@dataclass
class RetryState:
    """What a task's failed attempts mean for its next one."""

    restored: set[str] = field(default_factory=set)  # The amounts that are no longer fitted.
    least: dict[str, int] = field(default_factory=dict)  # Minimums, after kills.
    raises: int = 0  # How many free attempts have had more than the task declares.
    # The scheduler refused a request of ours, so it gets Snakemake's own.
    refused: bool = False
    # An attempt has had all that the task declares.
    had_declared: bool = False


@dataclass(frozen=True, eq=False)
class Request:
    """`amounts` go to the scheduler, which without phasefit would be asked for `unfitted`."""

    task: Task
    sizings: tuple[Sizing, ...]
    amounts: Amounts
    unfitted: Amounts
    overhead_mb: int = 0
    restored: frozenset[str] = frozenset()

    @property
    def lowered(self) -> set[str]:
        """The amounts of which the task gets, or is told, less than it would without fitting."""
        pairs = zip(Amounts._fields, self.amounts, self.unfitted, strict=True)
        less = {name for name, own, plain in pairs if own and (not plain or own < plain)}
        return less.union(*map(self.told, self.sizings))

    def own(self, sizing: Sizing) -> Amounts:
        """Return one job's part of the request, without Snakemake's overhead."""
        declared = sizing.job.declared._asdict()
        return sizing.fitted._replace(**{name: declared[name] for name in self.restored})

    def told(self, sizing: Sizing) -> dict[str, int]:
        """Return the lower amounts that a job which opted in is told in place of its own."""
        told = {}
        for name in sizing.job.rule.told - sizing.job.fixed.keys():
            own, declared = getattr(self.own(sizing), name), getattr(sizing.job.declared, name)
            if own and own < (declared or 0):
                told[name] = min(own, getattr(self.amounts, name) or own)
        return told

    def asking(self, **amounts: int | None) -> "Request":
        """Return this request with other amounts."""
        return replace(self, amounts=self.amounts._replace(**amounts))  # type: ignore[arg-type]


@dataclass(frozen=True)
class RequestBuilder:
    """Builds the requests of one run.

    `limits` are the user's, and `site_limit` gives a cluster's for a task and an amount's name.
    `snakemake_mb` is the size of one Snakemake process.
    """

    limits: Amounts
    snakemake_mb: int
    site_limit: Callable[[Task, str], int | None]

    def request_for(
        self, task: Task, sizings: Sequence[Sizing], retry_state: RetryState
    ) -> Request:
        """Return the request for a task whose jobs have these `sizings`."""
        declared, on_cluster = task.declared, task.place != "local"
        overhead_mb = self.memory_around(sizings) if on_cluster and sizings else 0
        restored = set(retry_state.restored)
        if len(sizings) < len(task.members):
            restored |= {*Amounts._fields}  # A sum over part of a group would starve the rest.
        elif on_cluster and len(sizings) > 1:
            restored.add("threads")
        amounts, unfitted = declared._asdict(), declared._asdict()
        if "threads" not in restored and any("threads" in s.estimated for s in sizings):
            amounts["threads"] = min(sum(s.fitted.threads for s in sizings), declared.threads)
        for name, extra in (("mem_mb", overhead_mb), ("runtime", START_UP_MINUTES * on_cluster)):
            if not retry_state.refused and not all(name in s.job.fixed for s in sizings):
                # A declaration is taken to include Snakemake, unless it is too small to.
                if name == "mem_mb" and 0 < (unfitted[name] or 0) <= extra:
                    unfitted[name] += extra
                fitted = self._fitted(task, sizings, name, extra, unfitted[name])
                if name in restored and not (retry_state.raises and unfitted[name]):
                    fitted = unfitted[name]
                least = max(
                    retry_state.least.get(name, 0), (name in restored and unfitted[name]) or 0
                )
                amounts[name] = max(fitted or 0, least) or fitted
                if (amounts[name] or 0) > (getattr(declared, name) or 0):
                    amounts[name] = min(amounts[name], self.ceiling(task, name) or amounts[name])
            if sizings and (limit := getattr(self.limits, name)):
                for values in (amounts, unfitted):
                    values[name] = values[name] and min(values[name], limit)
        asked, plain = Amounts(**amounts), Amounts(**unfitted)
        return Request(task, tuple(sizings), asked, plain, overhead_mb, frozenset(restored))

    def ceiling(self, task: Task, name: str) -> int | None:
        """Return the most that may be requested of an amount, or None if there is no limit.

        A QOS may allow more than the site lists, so the site's limit never cuts a declaration.
        """
        site = self.site_limit(task, name) if task.place == "slurm" else None
        site = site and max(site, getattr(task.declared, name) or 0)
        return min(filter(None, (getattr(self.limits, name), site)), default=None)

    def memory_around(self, sizings: Sequence[Sizing]) -> int:
        """Return the MB that Snakemake's own processes need beside these jobs on a node.

        There are two such processes. A single `run:` job is measured together with one of them. In
        a group, each shadowed job adds another.
        """
        rules = [sizing.job.rule for sizing in sizings]
        measured = len(rules) == 1 and rules[0].in_process
        spawned = 0 if len(rules) == 1 else sum(rule.shadowed for rule in rules)
        return (2 - measured + spawned) * self.snakemake_mb + _HELPERS_MB

    def _fitted(
        self, task: Task, sizings: Sequence[Sizing], name: str, extra: int, unfitted: int | None
    ) -> int | None:
        """Return the task's fitted memory or run time plus `extra`, or else `unfitted`."""
        own = [getattr(sizing.fitted, name) for sizing in sizings]
        estimates = [s.reservation for s in sizings if s.reservation and name in s.estimated]
        if not estimates or not all(own):
            return unfitted
        # A group's jobs may all run in turn, so times add up. Its largest may run side by side.
        need = extra + sum(own if name == "runtime" else sorted(own)[-task.width :])
        if task.place == "local":
            return need
        if not unfitted:
            return need if name == "runtime" and need <= _LONGEST_UNASKED_MINUTES else unfitted
        # The site may refuse more than is declared, so that is risked only after a run has needed
        # it.
        outgrown = any(fit.has_outgrown(_RESOURCES[name]) for fit in estimates)
        return need if outgrown else min(need, unfitted)
