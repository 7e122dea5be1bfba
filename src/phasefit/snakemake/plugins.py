"""Joins a run through Snakemake's executor and scheduler plugin interfaces.

The user's own plugins stay in charge. For one run they are subclassed, so that `Hooks` see each
job on its way to them and back. No rule's code, parameters or files are touched, so nothing reruns.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from snakemake_interface_executor_plugins.registry import ExecutorPluginRegistry

from phasefit.snakemake import internals, job_specs
from phasefit.snakemake.job_specs import JobSpecs
from phasefit.snakemake.jobs import JobKey


class JobWithRequest:
    """A proxy of a Snakemake job that shows the executor the amounts to reserve.

    The job itself keeps its declared resources, and is told those.
    """

    def __init__(self, job: Any, amounts: Mapping[str, int]) -> None:
        self.original = job
        self.resources = internals.resources_with(job.resources, amounts)
        self.threads = self.resources["_cores"]

    def format_wildcards(self, text: str, **variables: Any) -> str:
        own = {"resources": self.resources, "threads": self.threads}
        return self.original.format_wildcards(text, **own | variables)

    def properties(self, omit_resources: Sequence[str] = ("_cores", "_nodes"), **more: Any) -> str:
        resources = {n: value for n, value in self.resources.items() if n not in omit_resources}
        own = {"resources": resources, "threads": self.threads}
        return self.original.properties(omit_resources, **own | more)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.original, name)

    def __eq__(self, other: object) -> bool:
        return bool(self.original == original(other))

    def __hash__(self) -> int:
        return hash(self.original)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.original)

    def __len__(self) -> int:
        return len(self.original)

    def __repr__(self) -> str:
        return repr(self.original)


class PseudoJob:
    """Something that the executor submits and polls like a job, but that is not in the DAG.

    It has `info` once it has been submitted, and `is_over` once it has ended or been refused.
    """

    info: Any = None
    is_over = False

    @property
    def command(self) -> str:
        raise NotImplementedError


def original(job: Any) -> Any:
    return job.original if isinstance(job, JobWithRequest) else job


def key_of(job: Any) -> JobKey:
    return JobKey.of(job.rule.name, job.wildcards_dict)


def members_of(job: Any) -> list[Any]:
    """Return the jobs of a group, or a single job by itself."""
    return sorted(job, key=key_of) if job.is_group() else [job]


class Hooks:
    """Callbacks along a job's way. These defaults only put `specs` on its command line."""

    def __init__(self, issued: JobSpecs) -> None:
        self.specs = issued

    def created(self, executor: Any) -> None:
        """An executor is ready for jobs."""

    def select(
        self, plain: Callable, ready: Sequence, remaining: Sequence, spare: Mapping, sizes: Mapping
    ) -> Any:
        """Return the jobs to start. `plain` applies the user's scheduler to a list of jobs.

        `spare` is what is left of each resource, and `sizes` has the sizes of input files.
        """
        return plain(ready)

    def starting(self, executor: Any, jobs: list) -> list:
        """Return the jobs that are about to start, as the executor is to see them."""
        return jobs

    def submitted(self, executor: Any, info: Any) -> None:
        """The executor has taken a job."""

    def succeeded(self, job: Any) -> None:
        """A job has succeeded, and Snakemake is about to hear of it."""

    def failed(self, executor: Any, info: Any) -> None:
        """A job has failed, and Snakemake is about to hear of it."""

    def about_to_retry(self, job: Any) -> None:
        """Snakemake is about to decide, by the job's `attempt`, whether a failed job runs again."""

    def ended_here(self, job: Any, failed: bool) -> bool:
        """A local job is over. Returns whether it was stopped on purpose, which is no error."""
        return False

    def cancelling(self) -> None:
        """The user has interrupted the run."""

    async def sleep(self, executor: Any, plain: Callable) -> None:
        """Wait between two polls of a cluster's jobs. `plain` is the executor's own wait."""
        await plain()


def install(stack: ExitStack, hooks: Hooks, settings: dict[str, Any]) -> None:
    """Put `hooks` into the plugins among the `settings` of `Workflow.execute`."""
    # Local rules go to the registry's local executor, whichever the run has.
    plugins = settings["executor_plugin"], ExecutorPluginRegistry().get_plugin("local")
    for plugin in {id(plugin): plugin for plugin in plugins}.values():
        stack.enter_context(
            internals.replaced(plugin, "executor", _executor(plugin.executor, hooks))
        )
    plugin = settings["scheduler_plugin"]
    settings["scheduler_plugin"] = replace(plugin, scheduler=_scheduler(plugin.scheduler, hooks))


def _scheduler(base: Any, hooks: Hooks) -> Any:
    class Scheduler(base):
        def select_jobs(self, ready: Any, remaining: Any, spare: Any, sizes: Any) -> Any:
            choose = super().select_jobs

            def plain(jobs: Any) -> Any:
                return choose(jobs, remaining, spare, sizes)

            return hooks.select(plain, ready, remaining, spare, sizes)

    return Scheduler


def _executor(base: Any, hooks: Hooks) -> Any:
    class Executor(base):
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__(*args, **kwargs)
            hooks.created(self)

        def run_jobs(self, jobs: list) -> None:
            super().run_jobs(hooks.starting(self, jobs))

        def format_job_exec(self, job: Any) -> str:
            if isinstance(job, PseudoJob):
                before = self.workflow.remote_execution_settings.precommand
                return f"{before} && {job.command}" if before else job.command
            job = original(job)
            keys = (key for key in map(key_of, members_of(job)) if key in hooks.specs)
            word = job_specs.encode(hooks.specs[key] for key in keys)
            return internals.with_specs(super().format_job_exec(job), word)

        def report_job_submission(self, info: Any, *args: Any, **kwargs: Any) -> None:
            info.job = original(info.job)
            if isinstance(info.job, PseudoJob):
                info.job.info = info
                return super().report_job_submission(info, register_job=False)
            hooks.submitted(self, info)
            return super().report_job_submission(info, *args, **kwargs)

        def check_active_jobs(self, active: list) -> Any:
            live = [i for i in active if not (isinstance(i.job, PseudoJob) and i.job.is_over)]
            return super().check_active_jobs(live)

        def report_job_success(self, info: Any) -> None:
            if isinstance(info.job, PseudoJob):
                info.job.is_over = True
                return
            info.job = original(info.job)
            try:
                hooks.succeeded(info.job)
            finally:  # Snakemake would wait for ever for a job that is not reported.
                super().report_job_success(info)

        def report_job_error(self, info: Any, *args: Any, **kwargs: Any) -> None:
            if isinstance(info.job, PseudoJob):
                if info.job.info is None:
                    self.logger.warning(kwargs.get("msg") or "".join(args))
                info.job.is_over = True
                return
            info.job = original(info.job)
            try:
                hooks.failed(self, info)
            finally:
                super().report_job_error(info, *args, **kwargs)

        def handle_job_error(self, job: Any) -> None:
            super().handle_job_error(job)
            hooks.about_to_retry(job)

        def _callback(self, info: Any, future: Any) -> None:
            if hooks.ended_here(info.job, failed=future.exception() is not None):
                self.workflow.scheduler.error_callback(info.job)
            else:
                super()._callback(info, future)

        def cancel(self) -> None:
            hooks.cancelling()
            super().cancel()

        async def sleep(self) -> None:
            await hooks.sleep(self, super().sleep)

    # Only the local executor has a callback of this name, and only a remote one sleeps.
    if base.__module__ != "snakemake.executors.local":
        del Executor._callback
    return Executor
