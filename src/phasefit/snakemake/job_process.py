"""The hooks in a Snakemake process that was started to run one job or group.

It reads no history. All its numbers come from the job specs on its command line.
"""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from phasefit.snakemake import internals, plugins
from phasefit.snakemake.job_specs import JobSpecs, unescape
from phasefit.snakemake.options import Options


class _Hooks(plugins.Hooks):
    def starting(self, executor: Any, jobs: list) -> list:
        """Make `srun` ask for the CPUs that were reserved, which may be fewer than declared."""
        if not executor.workflow.executor_plugin.common_settings.non_local_exec:
            return jobs
        return [self._within_its_allocation(job) for job in jobs]

    def _within_its_allocation(self, job: Any) -> Any:
        spec = None if job.is_group() else self.specs.get(plugins.key_of(job))
        if spec is None or spec.reserved.threads >= job.threads:
            return job
        return plugins.JobWithRequest(job, {"threads": spec.reserved.threads})


def set_up(
    stack: ExitStack, workflow: Any, settings: dict[str, Any], issued: JobSpecs, options: Options
) -> None:
    """Install the hooks for one call of `Workflow.execute`. Closing `stack` removes them."""
    for spec in issued.values():
        if not spec.record_only:
            # A retry in here would stay within the allocation that has just proved too small.
            workflow.get_rule(spec.key.rule).restart_times = 0
    for name in {key.rule for key, spec in issued.items() if spec.told}:
        rule = workflow.get_rule(name)
        internals.tell(stack, rule, lambda key: issued[key].told if key in issued else {})
    plugins.install(stack, _Hooks(issued), settings)
    internals.record_jobs(stack, issued, options.environment)
    internals.escape_job_arguments(stack)


def arguments_for(words: Sequence[str], issued: JobSpecs, shared: bool = False) -> list[str]:
    """Return the arguments for a job's Snakemake, from the `words` on its command line.

    Snakemake caps a job's threads at the cores that it finds. Where fitting has lowered those, or
    the allocation is `shared`, it is given the cores that an allocation as declared would have had.
    """
    arguments = [*map(unescape, words)]
    is_confined = len(os.sched_getaffinity(0)) < (os.cpu_count() or 1)
    if is_confined and len(issued) == 1 and "--cores" in arguments[:-1]:
        (spec,), value = issued.values(), arguments.index("--cores") + 1
        declared = spec.declared.threads
        if arguments[value] == "all" and (shared or spec.reserved.threads < declared):
            arguments[value] = str(max(declared, 1))
    return arguments
