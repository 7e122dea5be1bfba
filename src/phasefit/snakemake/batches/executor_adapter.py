"""Connects the batcher to Snakemake, through its Slurm executor's public methods."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from snakemake_interface_common.exceptions import WorkflowError
from snakemake_interface_executor_plugins.executors.base import SubmittedJobInfo

from phasefit.snakemake.batches.allocation import Allocation, Assigned
from phasefit.snakemake.batches.eligibility import BatchedJob
from phasefit.snakemake.jobs import Task
from phasefit.snakemake.resource_requests import Request

_OURS = " -m phasefit.snakemake "


class ExecutorAdapter:
    """The batcher's calls into Snakemake.

    `issue` fixes the numbers of a job's attempt. `cut_short` ends one, and grants a free attempt.
    """

    def __init__(
        self,
        executor: Any,
        issue: Callable[[Request], None],
        cut_short: Callable[[Task, str | None], None],
    ) -> None:
        self._executor, self._issue, self._cut_short = executor, issue, cut_short
        self._workflow = executor.workflow

    def submit(self, allocation: Allocation) -> None:
        """Submit an allocation. That sets its `info`, or its `is_over` if Slurm refuses it."""
        self._executor.run_job(allocation)

    def cancel(self, allocations: Sequence[Allocation]) -> None:
        with suppress(WorkflowError):  # A worker also ends by itself, once it hears no more.
            self._executor.cancel_jobs([allocation.info for allocation in allocations])
        for allocation in allocations:
            allocation.is_over = True

    def hand_over(self, batched: BatchedJob, allocation: Allocation) -> None:
        """Start a job's attempt in an allocation, with the command line it would have had alone."""
        self._issue(batched.request)
        job: Any = batched.request.task.handle
        _, _, command = self._executor.format_job_exec(job).partition(_OURS)
        logs = getattr(self._executor, "slurm_logdir", ".snakemake/slurm_logs")
        folder = Path(logs, f"rule_{job.name}", "_".join(job.wildcards).replace("/", "_"))
        log = allocation.assign(batched, command, folder.absolute()).log
        self._executor.run_job_pre(job)
        self._executor.logger.info(
            f"Job {job.jobid} goes to SLURM job {allocation.info.external_jobid} (log: {log})."
        )

    def report(self, job: Assigned, allocation: Allocation, code: int) -> None:
        """Tell Snakemake that a job has ended by itself, with this exit code."""
        slurm_id = allocation.info.external_jobid
        info = SubmittedJobInfo(job.task.handle, slurm_id, {"shared_mb": allocation.mem_mb})
        if code:
            message = f"It ended with {code}, in the shared SLURM job {slurm_id}. "
            self._executor.report_job_error(info, msg=message, aux_logs=[str(job.log)])
            return
        if not getattr(self._workflow.executor_settings, "keep_successful_logs", False):
            with suppress(OSError):
                job.log.unlink()
        self._executor.report_job_success(info)

    def resubmit(self, task: Task, status: str | None) -> None:
        """Return a task to Snakemake for a free attempt. `status` is None if it had not started."""
        self._cut_short(task, status)
        self._workflow.scheduler.error_callback(task.handle)

    def is_acknowledged(self, task: Task) -> bool:
        """Return whether Snakemake has processed the end of a job."""
        job: Any = task.handle
        return job not in self._workflow.scheduler.running or job.attempt != task.attempt
