"""The hooks in Snakemake's main process, which size each job as it starts and handle its end.

They translate between Snakemake's objects and the `Session`. Depending on where jobs run, they also
hand them to a `LocalScheduler`, a `QueueUpdater` or a `Batcher`.
"""

import asyncio
import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

from snakemake.logging import logger
from snakemake_interface_executor_plugins.executors.remote import RemoteExecutor
from snakemake_interface_executor_plugins.settings import SharedFSUsage

from phasefit.reserve.packing import THREADS_PER_CORE
from phasefit.snakemake import dry_run, internals, plugins, slurm
from phasefit.snakemake.batches.batcher import Batcher
from phasefit.snakemake.batches.executor_adapter import ExecutorAdapter
from phasefit.snakemake.features import size_of
from phasefit.snakemake.introspection import WorkflowInspector
from phasefit.snakemake.jobs import Amounts, JobKey, Place, Task, whole
from phasefit.snakemake.local_scheduler import LocalScheduler
from phasefit.snakemake.machine import allocated_memory_bytes
from phasefit.snakemake.options import Options, matches
from phasefit.snakemake.queue_updates import QueueUpdater
from phasefit.snakemake.resource_requests import START_UP_MINUTES, Request
from phasefit.snakemake.session import Session
from phasefit.snakemake.sizing import Sizing

# A dry run sizes this many jobs of a rule, evenly from the smallest to the largest.
_EXPLAINED = 100
# With more batched jobs ready than this, Snakemake's scheduler is bypassed. It takes quadratic time
# or worse, and batches set their own order anyway.
_MOST_FOR_THE_SCHEDULER = 100


def set_up(stack: ExitStack, workflow: Any, settings: dict[str, Any], options: Options) -> None:
    """Install the hooks for one call of `Workflow.execute`, whose arguments are `settings`.

    Closing `stack` removes them.
    """
    options.check_rules([rule.name for rule in workflow.rules])
    plugin = settings["executor_plugin"]
    place: Place = "local"
    if plugin.common_settings.non_local_exec:
        place = "slurm" if plugin.executor.__module__ == internals.SLURM_PLUGIN else "cluster"
        if SharedFSUsage.SOFTWARE_DEPLOYMENT not in workflow.storage_settings.shared_fs_usage:
            _notify("jobs are left as they are, since their nodes do not share this installation")
            return
    if "*" in options.batch and place == "cluster":
        _notify("batches need the Slurm executor, so each job is submitted by itself")
    hooks = MainProcessHooks(stack, workflow, options, place)
    if plugin.common_settings.dryrun_exec:
        stack.push(hooks.explain)
        return
    stack.callback(hooks.session.close)
    plugins.install(stack, hooks, settings)
    internals.record_jobs(stack, hooks.specs, options.environment)
    internals.escape_job_arguments(stack)
    for rule in hooks.inspector.rules:
        if rule.told:
            internals.tell(stack, workflow.get_rule(rule.name), lambda key: hooks.told.get(key, {}))
    if place == "slurm":
        internals.read_bare_states(stack)


class MainProcessHooks(plugins.Hooks):
    """See `plugins.Hooks` for when each method is called."""

    def __init__(self, stack: ExitStack, workflow: Any, options: Options, place: Place) -> None:
        self._stack, self._workflow, self._place = stack, workflow, place
        self._budget_mb, minutes = (
            whole(workflow.global_resources.get(name).value) for name in ("mem_mb", "runtime")
        )
        limits = Amounts(
            min(filter(None, (self._budget_mb, options.max_mem_mb)), default=None),
            min(filter(None, (minutes, options.max_runtime)), default=None),
            0,
        )
        self._fits = not options.record_only
        self.inspector = WorkflowInspector(workflow, options)
        self.session = Session(options, limits if self._fits else Amounts(None, None, 0), _notify)
        super().__init__(self.session.specs)
        self.told: dict[JobKey, Mapping[str, int]] = {}
        self._tasks: dict[Any, Task] = {}
        self._sizes: Mapping[str, int | None] = {}
        self._due_a_free_attempt: set[Any] = set()
        self._attempts: dict[Any, int] = {}
        self._local_scheduler: LocalScheduler | None = None
        self._updater: QueueUpdater | None = None
        self._batcher: Batcher | None = None
        self._previews: dict[str, Task | None] = {}
        self._undescribed: set[str] = set()

    def created(self, executor: Any) -> None:
        session, workflow = self.session, self._workflow
        wake = partial(internals.wake, workflow)
        # Without a history or a memory budget there is nothing to add to Snakemake's choice.
        can_pack = session.history.is_dir() or self._budget_mb or allocated_memory_bytes()
        stays = not workflow.remote_execution_settings.immediate_submit
        if self._fits and self._place == "slurm" and stays and isinstance(executor, RemoteExecutor):
            self._updater = QueueUpdater(session, wake)
            self._stack.callback(self._updater.close)
            if session.options.batch and session.options.may_batch:
                self._batcher = Batcher(
                    session, ExecutorAdapter(executor, self._issue, self._cut_short)
                )
                self._stack.callback(self._batcher.close)
        elif self._fits and self._place == "local" and session.options.pack and can_pack:
            session.learner.fits  # noqa: B018 (loaded first, since an allocation must hold it too)
            cores = workflow.resource_settings.cores
            self._local_scheduler = LocalScheduler(session, cores, self._budget_mb, wake)
            self._stack.callback(self._local_scheduler.close)
            internals.widen(executor, THREADS_PER_CORE)

    def select(
        self, plain: Callable, ready: Sequence, remaining: Sequence, spare: Mapping, sizes: Mapping
    ) -> Any:
        self._sizes = sizes
        while self._attempts:
            job, attempt = self._attempts.popitem()
            job.attempt = attempt
        if not self._fits:
            return plain(ready)
        self.session.catch_up()
        if self._local_scheduler:
            others = {
                name: left for name, left in spare.items() if name not in ("_cores", "mem_mb")
            }
            selected = self._local_scheduler.select([self._task(job) for job in ready], others)
            for job in selected:  # The local scheduler accounts for these two itself.
                job.scheduler_resources.update({"_cores": 0, "mem_mb": 0})
            return selected
        for job in ready:
            counted = job.scheduler_resources
            if self._place == "local" or ("mem_mb" in spare and "mem_mb" in counted):
                amounts = self.session.request_for(self._task(job), exact=False).amounts
                counted["_cores"] = amounts.threads
                if "mem_mb" in counted and amounts.mem_mb:
                    counted["mem_mb"] = amounts.mem_mb
        if self._batcher:
            self._batcher.upcoming = self._upcoming(ready, remaining)
            self._batcher.withheld = self._count_batched(ready)
            if self._batcher.withheld > _MOST_FOR_THE_SCHEDULER:
                return _first_fit(ready, spare)
        # Batches size their jobs late by themselves.
        wants_trial_jobs = self._updater and self._updater.needs_trial_jobs
        if (
            self._updater
            and wants_trial_jobs
            and "*" not in self.session.options.batch
            and not self._array_rules()
        ):
            remote = [self._task(job) for job in ready if not job.is_local]
            admitted = {task.handle for task in self._updater.admit(remote)}
            ready = [job for job in ready if job.is_local or job in admitted]
        return plain(ready) if ready else []

    def starting(self, executor: Any, jobs: list) -> list:
        tasks, is_remote = [self._task(job) for job in jobs], isinstance(executor, RemoteExecutor)
        if self._batcher and is_remote:
            self._batcher.withheld -= self._count_batched(jobs)
            in_arrays = {t for t in tasks if self._array_rules() & {"all", t.members[0].rule}}
            tasks = [*in_arrays, *self._batcher.take([t for t in tasks if t not in in_arrays])]
        requests = [self.session.request_for(task) for task in tasks]
        if is_remote and self._fits:
            requests = _alike_in_arrays(requests, self._array_rules())
        for request in requests:
            self._issue(request)
            if self._local_scheduler:
                self._local_scheduler.started(request.task)
            if self._updater and is_remote:
                self._updater.submitting(request.task)
        return [_requested(request) for request in requests] if is_remote else jobs

    def submitted(self, executor: Any, info: Any) -> None:
        if self._updater and info.external_jobid and (task := self._tasks.get(info.job)):
            self._updater.submitted(task, info.external_jobid)

    def succeeded(self, job: Any) -> None:
        if task := self._ended(job):
            self.session.succeeded(task)

    def failed(self, executor: Any, info: Any) -> None:
        if not (task := self._ended(info.job)):
            return
        cause, facts = None, info.aux or {}
        if self._batcher and "shared_mb" in facts:
            # The job that the kernel killed need not be the one that took too much, so it runs
            # again alone.
            if "out_of_memory" in self.session.endings(task):
                self._batcher.send_alone(task)
                self._cut_short(task, "killed")
                return
        elif task.place == "slurm" and task.jobs:
            cause = "refused"
            if info.external_jobid is not None:
                log = facts.get("slurm_logfile")
                cause = slurm.kill_cause(info.external_jobid, log, task.resources)
        if self.session.failed(task, cause, facts.get("shared_mb")):
            self._due_a_free_attempt.add(info.job)

    def ended_here(self, job: Any, failed: bool) -> bool:
        was_requeued = bool(self._local_scheduler and self._local_scheduler.ended(job, failed))
        if was_requeued:
            self._cut_short(self._tasks[job], "preempted")
        return was_requeued

    def about_to_retry(self, job: Any) -> None:
        keys = map(plugins.key_of, plugins.members_of(job))
        if [self.told.pop(key) for key in keys if key in self.told]:
            internals.reevaluate(job)
        if job in self._due_a_free_attempt:
            self._due_a_free_attempt.remove(job)
            # Snakemake retries only a job with retries left, and then raises its attempt. So the
            # attempt is lowered here, and `select` restores it.
            self._attempts[job] = job.attempt
            job.attempt = min(job.attempt - 1, job.restart_times)

    def cancelling(self) -> None:
        if self._local_scheduler:
            self._local_scheduler.close()
        if self._updater:
            self._updater.close()
        if self._batcher:
            self._batcher.close(at_once=True)

    async def sleep(self, executor: Any, plain: Callable) -> None:
        """Wait before the next poll of Slurm, but not for long once a job's journal has ended.

        The plugin waits ten seconds longer after each poll that finds nothing, up to three minutes.
        """
        if not self._updater:
            return await plain()
        interval_s = max(
            self._workflow.remote_execution_settings.seconds_between_status_checks,
            getattr(self._workflow.executor_settings, "init_seconds_before_status_checks", 0) or 0,
        )
        began, longest_s = time.monotonic(), executor.next_seconds_between_status_checks
        while executor.wait and (waited_s := time.monotonic() - began) < longest_s:
            if waited_s >= interval_s and self._expects_news(executor):
                break
            await asyncio.sleep(min(0.25 + len(executor.active_jobs) / 500, longest_s - waited_s))
        return None

    def explain(self, error: object, *_: object) -> None:
        """Print the table that ends a dry run. It is an exit callback of the stack."""
        if error is not None or self._workflow.dag is None:
            return
        # Snakemake forces threads for any executor but the local one, even in a dry run.
        on_cluster = self._workflow.execution_settings.use_threads
        by_rule = defaultdict(list)
        for job in self._workflow.dag.needrun_jobs(exclude_finished=False):
            by_rule[job.rule.name].append(job)
        sizings: list[Sizing] = []
        for rule in self.inspector.rules:
            for job in _sample(by_rule[rule.name]):
                place: Place = "slurm" if on_cluster and not job.is_local else "local"
                sizings += self.session.request_for(self._describe(job, place)).sizings
        if sizings:
            table = dry_run.table(sizings, self.session.request_builder.limits)
            _notify(f"declared against fitted, from {self.session.history}\n{table}")
        if sizings and on_cluster:
            overhead_mb = self.session.request_builder.memory_around([])
            _notify(
                f"fitted requests to the cluster add up to {overhead_mb} "
                f"MB and {START_UP_MINUTES} minute for Snakemake's own processes"
            )

    def _expects_news(self, executor: Any) -> bool:
        tasks = filter(None, (self._tasks.get(info.job) for info in list(executor.active_jobs)))
        is_silent = self._batcher is not None and self._batcher.has_a_silent_worker
        return is_silent or any(map(self.session.has_just_ended, tasks))

    def _issue(self, request: Request) -> None:
        """Fix the numbers of the attempt that is about to start."""
        self.session.issue(request)
        if told := {t.key: t.told for t in self.session.specs_of(request.task) if t.told}:
            self.told |= told
            internals.reevaluate(request.task.handle)

    def _cut_short(self, task: Task, status: str | None) -> None:
        """Record an attempt that ended through no fault of its own, and grant it another."""
        self._ended(task.handle)
        self.session.cut_short(task, status)
        self._due_a_free_attempt.add(task.handle)

    def _count_batched(self, jobs: Sequence) -> int:
        """Return how many of the jobs belong to rules that may share an allocation."""
        counts = Counter(job.rule for job in jobs if not job.is_group())
        chosen = (rule for rule in counts if matches(rule.name, self.session.options.batch))
        return sum(counts[rule] for rule in chosen if not self._workflow.is_local(rule))

    def _upcoming(self, ready: Sequence, remaining: Sequence) -> list[Task]:
        """Return a preview of one job of each rule that has jobs still to become ready."""
        now = set(ready)
        later = {job.rule.name: job for job in remaining if job not in now}
        for rule, job in later.items():
            if rule not in self._previews:
                self._previews[rule] = None if job.is_local else self.inspector.preview(job)
        return [task for rule in later if (task := self._previews[rule])]

    def _task(self, job: Any) -> Task:
        """Return the task of the job's next attempt, which is described only once."""
        if job not in self._tasks:
            self._tasks[job] = self._describe(job, "local" if job.is_local else self._place)
        return self._tasks[job]

    def _describe(self, job: Any, place: Place) -> Task:
        try:
            return self.inspector.task(job, place, self._sizes)
        except Exception as error:  # If it is the workflow's own, it is raised again below.
            task = self.inspector.task(job, place, self._sizes, left_out=True)
            if job.name not in self._undescribed:
                self._undescribed.add(job.name)
                logger.warning(f"phasefit: {job.name} runs unfitted, after {error!r}")
            return task

    def _ended(self, job: Any) -> Task | None:
        task = self._tasks.pop(job, None)
        if task and self._updater:
            self._updater.ended(task)
        return task

    def _array_rules(self) -> set[str]:
        named = getattr(self._workflow.executor_settings, "array_jobs", None) or ""
        return set(named.replace(";", " ").replace(",", " ").split())


def _requested(request: Request) -> Any:
    """Return Snakemake's job as the executor is to see it, with the amounts to reserve."""
    task = request.task
    pairs = zip(Amounts._fields, request.amounts, task.declared, strict=True)
    changed = {name: amount for name, amount, declared in pairs if amount and amount != declared}
    if not changed:
        return task.handle
    _notify(f"{task} reserves {', '.join(f'{name}={amount}' for name, amount in changed.items())}")
    return plugins.JobWithRequest(task.handle, changed)


def _alike_in_arrays(requests: list[Request], rules: set[str]) -> list[Request]:
    """Return the requests with those of each job array raised to its largest.

    Slurm gives all tasks of an array what the first asks for.
    """
    arrays = defaultdict(list)
    for index, request in enumerate(requests):
        rule, *others = (key.rule for key in request.task.members)
        if request.sizings and not others and rules & {rule, "all"}:
            arrays[rule].append(index)
    for indices in arrays.values():
        columns = zip(*(requests[index].amounts for index in indices), strict=True)
        most: Any = (max(column, key=lambda amount: amount or math.inf) for column in columns)
        amounts = Amounts(*most)
        for index in indices:
            requests[index] = replace(requests[index], amounts=amounts)
    return requests


def _first_fit(ready: Sequence, spare: Mapping[str, int]) -> list:
    """Return, by priority, every job for which enough of each resource is left."""
    left, chosen = dict(spare), []
    for job in sorted(ready, key=lambda job: -job.priority):
        needs = {name: job.scheduler_resources.get(name, 0) for name in left}
        if all(needs[name] <= amount for name, amount in left.items()):
            left = {name: amount - needs[name] for name, amount in left.items()}
            chosen.append(job)
    return chosen


def _sample(jobs: list) -> list:
    """Return up to `_EXPLAINED` of a rule's jobs, evenly from the smallest to the largest."""

    def extent(job: Any) -> tuple:
        # Comparing lengths first puts numeric wildcards in numeric order.
        return size_of(job.input) or 0, [(len(v), v) for v in map(str, job.wildcards_dict.values())]

    if len(jobs) <= _EXPLAINED:
        return jobs
    ordered = sorted(jobs, key=extent)
    return [ordered[i * (len(jobs) - 1) // (_EXPLAINED - 1)] for i in range(_EXPLAINED)]


def _notify(message: str) -> None:
    logger.info(f"phasefit: {message}")
