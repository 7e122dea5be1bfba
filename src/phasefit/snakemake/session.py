"""One run of a workflow, seen from its main process: it sizes jobs and learns from their ends."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from phasefit import history, monitor
from phasefit.errors import FormatError
from phasefit.reserve import Fits, Kill
from phasefit.snakemake import explain, slurm
from phasefit.snakemake.jobs import MB, Amounts, JobKey, Rule, Task, size_of
from phasefit.snakemake.machine import own_memory_bytes
from phasefit.snakemake.sizing import Sizer, Sizing
from phasefit.snakemake.tickets import Ticket, Tickets

# Attempts that a job gets after kills, on top of the user's retries.
_RESUBMISSIONS = 5
_RAISED = {"out_of_memory": "mem_mb", "timeout": "runtime"}
# Around its job a node runs two Snakemake processes, srun, shells and the monitor.
_SNAKEMAKE_GROWTH, _HELPERS_MB, _START_UP_MINUTES = 1.2, 50, 1
# Whatever the model says, the request as a whole grows by this after a kill.
_LEAST_RISE = 1.5
# A command that was told its memory and failed this close to it ran out, as a JVM does.
_NEAR_LIMIT = 0.95
_LINGERING_S = 20


class Session:
    def __init__(
        self, rules: Mapping[str, Rule], limits: Amounts, folder: Path, say: Callable[[str], None]
    ) -> None:
        self.rules = rules
        self.history = folder
        self.say = say
        # Taken before the history is read: a node's processes parse the same Snakefile, no more.
        self.snakemake_mb = math.ceil(own_memory_bytes() * _SNAKEMAKE_GROWTH / MB)
        self.sizer = Sizer(self._load, limits)
        self.sizings: dict[JobKey, Sizing] = {}
        self.tickets: Tickets = {}
        self._id = monitor.new_run_id()
        self._input_bytes: dict[JobKey, int | None] = {}
        self._kills: defaultdict[JobKey, list[Kill]] = defaultdict(list)
        self._requests: dict[tuple[JobKey, ...], tuple[Amounts, Amounts]] = {}
        self._floors: dict[tuple[JobKey, ...], dict[str, int]] = defaultdict(dict)
        self._forgiven: Counter[tuple[JobKey, ...]] = Counter()
        self._followers: dict[str, monitor.Follower] = {}
        self._ended_at: dict[str, float] = {}

    def size(self, key: JobKey, inputs: Iterable[str], declared: Amounts) -> Amounts:
        self._input_bytes[key] = input_bytes = size_of(inputs)
        kills = self._kills.get(key, ())
        self.sizings[key] = sizing = self.sizer.size(
            self.rules[key.rule], input_bytes, declared, kills
        )
        return sizing.fitted

    def issue(self, task: Task) -> None:
        """Settle the attempt that is about to start."""
        members = self.members(task)
        # A group's request cannot be told apart by job.
        request = self._requests.get(task.members) if len(task.members) == 1 else None
        for key, sizing in members.items():
            lowered = sizing.fitted.threads < sizing.declared.threads
            self.tickets[key] = Ticket(
                key=key,
                fitted=sizing.fitted,
                declared=sizing.declared,
                reserved=request[0] if request else sizing.fitted,
                overhead_mb=self._memory_around([sizing]) if request else 0,
                hides_threads=lowered and not sizing.rule.may_see_fewer_threads,
                run_id=monitor.new_run_id(),
                attempt=task.attempt,
                code_hash=sizing.rule.code_hash,
                session=self._id,
                history=str(self.history),
            )

    def members(self, task: Task) -> dict[JobKey, Sizing]:
        """The task's jobs, less those of rules that are left out."""
        return {key: self.sizings[key] for key in task.members if key in self.sizings}

    def request(self, task: Task, site: tuple[int | None, int | None] = (None, None)) -> Amounts:
        """What to ask a cluster for: the jobs' needs and Snakemake's own, within all limits."""
        asked, members = Amounts.of(task.resources), list(self.members(task).values())
        values, ceilings = asked._asdict(), asked._asdict()
        extras = {"mem_mb": self._memory_around(members), "runtime": _START_UP_MINUTES}
        for (name, extra), site_limit in zip(extras.items(), site, strict=True):
            limit = getattr(self.sizer.limits, name)
            ceilings[name] = min(filter(None, (limit, site_limit)), default=None)
            if not values[name] or all(name in member.rule.fixed for member in members):
                continue
            known = [member for member in members if getattr(member.fitted, name)]
            if len(known) < len(task.members) and not self._floors[task.members]:
                # A sum over part of a group would starve the rest, so it gets no less than before.
                declared = sum(getattr(member.declared, name) or 0 for member in known)
                if len(members) == len(task.members) and not declared:
                    values[name] = None
                    continue
                values[name] = max(values[name], declared)
            # A declaration is taken to include Snakemake, unless it is too small to.
            too_small = name == "mem_mb" and values[name] <= extra
            if too_small or any(name in member.estimated for member in members):
                wanted = max(values[name] + extra, self._floors[task.members].get(name, 0))
                values[name] = min(wanted, ceilings[name] or wanted)
            values[name] = min(values[name], limit or values[name])
        self._requests[task.members] = Amounts(**values), Amounts(**ceilings)
        return Amounts(**values)

    def has_just_ended(self, task: Task) -> bool:
        """Whether its journals say that the cluster will shortly have news of this task."""
        run_ids = [self.tickets[key].run_id for key in self.members(task)]
        for key, run_id in zip(self.members(task), run_ids, strict=True):
            if run_id not in self._ended_at:
                follower = self._followers.setdefault(run_id, self.tickets[key].follower())
                follower.poll()
                if follower.status == "running":
                    return False
                self._ended_at[run_id] = time.monotonic()
                del self._followers[run_id]
        last = max((self._ended_at[run_id] for run_id in run_ids), default=-math.inf)
        return time.monotonic() - last < _LINGERING_S

    def failed(self, task: Task, slurm_id: str | None = None, log: Path | None = None) -> None:
        """Find out why, record it, and raise what ran out."""
        followers = {key: self.tickets[key].follower() for key in self.members(task)}
        for follower in followers.values():
            follower.poll()
        unfinished = {key: f for key, f in followers.items() if f.status != "ok"}
        # Of a group, those that had started; if none had, Snakemake itself was starved.
        suspects = {key: f for key, f in unfinished.items() if f.header} or unfinished or followers
        cause = slurm.cause_of_death(slurm_id, log) if slurm_id and followers else None
        if any(self._ran_out_of_memory(key, follower) for key, follower in suspects.items()):
            cause = "out_of_memory"
        if cause is None:
            return
        for key in suspects.keys() & unfinished.keys():
            self.record_kill(key, cause)
        if cause in _RAISED and self._raise(task, _RAISED[cause], suspects):
            self._forgiven[task.members] += 1

    def forgiven(self, task: Task) -> int:
        """How many of the task's failures do not count against the user's retries."""
        return self._forgiven[task.members]

    def record_kill(self, key: JobKey, cause: str) -> None:
        ticket = self.tickets[key]
        try:
            job = ticket.job(self._input_bytes[key])
            history.record_kill(self.history, cause, run_id=ticket.run_id, job=job)
        except (OSError, FormatError) as error:
            self.say(f"the kill of {key.rule} will not be remembered: {error}")

    def explain(self, keys: Iterable[JobKey], on_cluster: bool) -> None:
        if sizings := [self.sizings[key] for key in keys if key in self.sizings]:
            self.say(f"declared against fitted, from {self.history}\n{explain.table(sizings)}")
            if on_cluster:
                self.say(
                    f"fitted requests to the cluster add up to {self._memory_around([])} MB and "
                    f"{_START_UP_MINUTES} minute for Snakemake's own processes"
                )

    def close(self) -> None:
        """Turn this run's journals into Parquet."""
        if self.tickets:
            try:
                history.compact(self.history)
            except (OSError, FormatError) as error:
                self.say(f"the journals in {self.history} stay as they are: {error}")

    def _load(self) -> Fits | None:
        try:
            return Fits.from_history(self.history)
        except OSError as error:
            self.say(f"jobs get what they declare, since the history cannot be read: {error}")
            return None

    def _memory_around(self, members: list[Sizing]) -> int:
        """A `run:` rule is measured with its Snakemake process; in a group that is a third one."""
        measured = len(members) == 1 and members[0].rule.in_process
        spawned = 0 if len(members) == 1 else sum(member.rule.shadowed for member in members)
        return (2 - measured + spawned) * self.snakemake_mb + _HELPERS_MB

    def _ran_out_of_memory(self, key: JobKey, follower: monitor.Follower) -> bool:
        if "out_of_memory" in (follower.status, follower.exit_status):
            return True
        fitted_mb, declared_mb = self.tickets[key].fitted.mem_mb, self.tickets[key].declared.mem_mb
        return bool(
            self.rules[key.rule].reads_memory
            and fitted_mb
            and fitted_mb < (declared_mb or 0)
            and max(follower.mem_bytes, default=0) >= _NEAR_LIMIT * fitted_mb * MB
        )

    def _raise(self, task: Task, name: str, suspects: Mapping[JobKey, monitor.Follower]) -> bool:
        """Whether the next attempt gets more, and so deserves to be made."""
        free = [key for key in suspects if name not in self.rules[key.rule].fixed]
        local = Amounts.of(task.resources), self.sizer.limits
        asked, ceiling = (getattr(a, name) for a in self._requests.get(task.members, local))
        what = f"{', '.join(sorted({key.rule for key in suspects}))} ran out of {name}"
        if not free:
            self.say(
                f"{what}, which stays as it is: {self.sizings[next(iter(suspects))].reasons[name]}"
            )
            return False
        if asked and ceiling and asked >= ceiling:
            self.say(f"{what} at {asked}, and the limit allows no more")
            return False
        for key in free:
            had, seen = getattr(self.tickets[key].fitted, name) or 1, suspects[key]
            if name == "mem_mb":
                self._kills[key].append(Kill("memory", max([had * MB, *seen.mem_bytes])))
            else:
                self._kills[key].append(Kill("time", max(had * 60, seen.edges_s[-1])))
        self._floors[task.members][name] = math.ceil((asked or 0) * _LEAST_RISE)
        self.say(f"{what}{f' at {asked}' if asked else ''}; any further attempt gets more")
        # On this machine, with no budget, a larger number reserves nothing more.
        worthwhile = _RESUBMISSIONS if ceiling or task.members in self._requests else 1
        return self.forgiven(task) < worthwhile
