"""Every use of Snakemake's private interface. The rest of the package sees only plain data.

Five places are wrapped, for the length of one `Workflow.execute`:

    Rule.expand_resources    a job's declared resources become the fitted ones
    local.run_wrapper        a job is recorded, and the `shell` module starts it under the monitor
    executors                issue tickets, pass them to spawned Snakemakes, and report failures
    JobScheduler             retries after a kill, and leaves the choice of local jobs to us
    RemoteExecutor.sleep     ends early when a journal shows that a job is over

No rule's code, parameters or files are touched, so nothing reruns.
"""

import asyncio
import inspect
import json
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import lru_cache, partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NoReturn

import snakemake

from phasefit.errors import InputError, PhasefitError
from phasefit.snakemake import rules, slurm, tickets
from phasefit.snakemake.jobs import Amounts, JobKey, Task, size_of, whole
from phasefit.snakemake.machine import allocated_memory_bytes
from phasefit.snakemake.options import Options
from phasefit.snakemake.session import Session
from phasefit.snakemake.tickets import Tickets

_MISMATCH = (
    f"phasefit works with Snakemake 9.27 to 9.x, and Snakemake {snakemake.__version__} lacks {{}}. "
    "Install another version of one of them."
)
try:
    from snakemake import cli
    from snakemake.exceptions import WorkflowError
    from snakemake.executors import local
    from snakemake.iocontainers import ResourceList
    from snakemake.logging import logger
    from snakemake.resources import Resource
    from snakemake.scheduling.job_scheduler import JobScheduler
    from snakemake.settings.types import SharedFSUsage
    from snakemake.workflow import Workflow
    from snakemake_interface_executor_plugins.executors import real, remote
    from snakemake_interface_executor_plugins.utils import TargetSpec
except ImportError as error:
    raise InputError(_MISMATCH.format(error.name)) from error

_SPAWN = " -m snakemake --snakefile "
_SLURM_PLUGIN = "snakemake_executor_plugin_slurm"
_EXPLAINED_WHEN_QUIET = 20
_plain_execute = Workflow.execute
# What the command line gave: options in the main process, tickets in one started for a job.
_given: Options | Tickets = Options()
_current = threading.local()


def run_snakemake(arguments: Sequence[str], given: Options | Tickets) -> NoReturn:
    global _given
    _given = given
    Workflow.execute = _execute
    if not isinstance(given, Options):
        cli.parse_target_jobs_cli_args = _parse_targets
    sys.argv = ["snakemake", *arguments]
    cli.main()
    raise AssertionError("Snakemake exits by itself")


def attach(workflow: Any, options: Options) -> None:
    if not isinstance(workflow, Workflow):
        raise InputError("fit() takes the Snakefile's own variable: write fit(workflow)")
    vars(workflow)["phasefit"] = _written(workflow) | options
    vars(workflow)["execute"] = partial(_execute, workflow)


def _written(workflow: Any) -> Options:
    return vars(workflow).get("phasefit", Options())


def _execute(workflow: Any, **settings: Any) -> Any:
    plugin = settings["executor_plugin"]
    with ExitStack() as stack:
        try:
            if not isinstance(_given, Options):
                _serve(stack, workflow, _given)
            elif workflow.is_main_process and not plugin.common_settings.touch_exec:
                options = _written(workflow) | Options.from_environment() | _given
                _MainProcess(stack, workflow, plugin, options)
        except PhasefitError as error:
            raise WorkflowError(f"phasefit: {error}") from None
        return _plain_execute(workflow, **settings)


def _serve(stack: ExitStack, workflow: Any, issued: Tickets) -> None:
    """In a process started for a job: do as its tickets say."""

    def fitted(key: JobKey, inputs: object, declared: Amounts) -> Amounts:
        if key not in issued:
            return declared
        amounts = issued[key].fitted
        return amounts._replace(threads=min(amounts.threads, declared.threads))

    def schedule(plain: Callable, scheduler: Any) -> bool:
        _wrap(stack, scheduler._executor, "format_job_exec", partial(_pass_on, issued))
        return plain(scheduler)

    for rule in map(workflow.get_rule, {key.rule for key in issued}):
        _wrap(stack, rule, "expand_resources", partial(_resources, rule.name, fitted))
        # A retry in here would stay within the allocation that has just proved too small.
        rule.restart_times = 0
    _wrap(stack, JobScheduler, "schedule", schedule)
    _record_jobs(stack, issued)
    _shield_odd_characters(stack)


class _MainProcess:
    def __init__(self, stack: ExitStack, workflow: Any, plugin: Any, options: Options) -> None:
        self.stack, self.workflow, self.options = stack, workflow, options
        self.dispatcher: Any = None
        self.requeued: set[Any] = set()
        options.check_rules([rule.name for rule in workflow.rules])
        shared = workflow.storage_settings.shared_fs_usage
        if (
            plugin.common_settings.non_local_exec
            and SharedFSUsage.SOFTWARE_DEPLOYMENT not in shared
        ):
            _say("jobs are left as they are, since their nodes do not share this installation")
            return
        runnable = [
            r for r in workflow.rules if not (r.norun or r.is_handover or r.is_template_engine)
        ]
        judged = [rules.judge(_definition(rule), options) for rule in runnable]
        self.mem_mb = whole(workflow.global_resources.get("mem_mb").value)
        runtime = whole(workflow.global_resources.get("runtime").value)
        limits = Amounts(
            min(filter(None, (self.mem_mb, options.max_mem_mb)), default=None),
            min(filter(None, (runtime, options.max_runtime)), default=None),
            0,
        )
        history = Path(options.history or ".phasefit").absolute()
        self.session = Session({rule.name: rule for rule in judged if rule}, limits, history, _say)
        for name in self.session.rules:
            fit = partial(_resources, name, self.session.size)
            _wrap(stack, workflow.get_rule(name), "expand_resources", fit)
        if plugin.common_settings.dryrun_exec:
            stack.push(self.explain)
        else:
            stack.callback(self.session.close)
            _wrap(stack, JobScheduler, "schedule", self.schedule)
            _record_jobs(stack, self.session.tickets)
            _shield_odd_characters(stack)

    def explain(self, error: object, *_: object) -> None:
        if error is not None or self.workflow.dag is None:
            return
        jobs = {_key(job): job for job in self.workflow.dag.needrun_jobs(exclude_finished=False)}
        # A quiet dry run evaluates no resources, and a few jobs of each rule will do.
        unseen = dict.fromkeys(self.session.rules, _EXPLAINED_WHEN_QUIET)
        for key in jobs.keys() - self.session.sizings.keys():
            if unseen.get(key.rule):
                unseen[key.rule] -= 1
                jobs[key].resources  # noqa: B018
        # Snakemake forces threads for any executor but the local one, even in a dry run.
        self.session.explain(jobs, on_cluster=self.workflow.execution_settings.use_threads)

    def schedule(self, plain: Callable, scheduler: Any) -> bool:
        wrap = partial(_wrap, self.stack)
        wrap(scheduler, "_handle_error", partial(self.handle_error, scheduler))
        for executor in filter(None, (scheduler._executor, scheduler._local_executor)):
            wrap(executor, "run_jobs", partial(self.run_jobs, executor))
            wrap(executor, "report_job_error", partial(self.report_error, executor))
            wrap(executor, "format_job_exec", partial(_pass_on, self.session.tickets))
        if _is_slurm(scheduler._executor):
            wrap(scheduler._executor, "sleep", partial(self.sleep, scheduler._executor))
            wrap(sys.modules[_SLURM_PLUGIN], "query_job_status", _bare_states)
        elif isinstance(scheduler._executor, local.Executor) and self.options.pack:
            self.pack(scheduler, scheduler._executor)
        return plain(scheduler)

    def run_jobs(self, executor: Any, plain: Callable, jobs: list) -> None:
        if not isinstance(executor, local.Executor):
            for job in jobs:
                self.set_request(executor, job)
            # The tasks of a job array all get what the first one asks for.
            jobs = sorted(jobs, key=lambda job: -(whole(job.resources.get("mem_mb")) or 0))
        for task in map(_task, jobs):
            self.session.issue(task)
            if self.dispatcher:
                self.dispatcher.started(task)
        plain(jobs)

    def set_request(self, executor: Any, job: Any) -> None:
        job._resources = None
        task = _task(job)
        if not self.session.members(task):
            return
        site: tuple[int | None, int | None] = (None, None)
        if _is_slurm(executor):
            # Given a list of partitions, the plugin picks one that suits the request.
            unnamed = "" if executor._partitions else None
            site = slurm.partition_limits(
                str(job.resources.get("slurm_partition") or "") or unnamed
            )
        request = self.session.request(task, site)
        resources = dict(job.resources.items()) | _as_resources(request)
        for name in ("mem_mb", "runtime"):
            if getattr(request, name) is None and whole(resources.get(name)):
                del resources[name]
        job._resources = resources if job.is_group() else ResourceList(fromdict=resources)

    def report_error(
        self, executor: Any, plain: Callable, info: Any, *args: Any, **kw: Any
    ) -> None:
        plain_slurm = _is_slurm(executor) and info.external_jobid is not None
        known = (info.external_jobid, info.aux.get("slurm_logfile")) if plain_slurm else ()
        try:
            self.session.failed(_task(info.job), *known)
        finally:  # Snakemake would wait for ever for a job that is not reported.
            plain(info, *args, **kw)

    def handle_error(self, scheduler: Any, plain: Callable, job: Any, **kwargs: Any) -> None:
        had_errors, attempt = scheduler._errors, job.attempt
        requeued = job in self.requeued
        self.requeued.discard(job)
        retries = job.restart_times + self.session.forgiven(_task(job))
        plain(job, **kwargs)
        if requeued or (job in scheduler.failed and attempt <= retries):
            scheduler.failed.discard(job)
            scheduler._errors = had_errors
            job.attempt = attempt if requeued else attempt + 1
            self.workflow.dag._ready_jobs.add(job)
        # Snakemake would go on booking what the first attempt asked for.
        job._scheduler_resources = None

    async def sleep(self, executor: Any, plain: Callable) -> None:
        """The plugin waits ten seconds longer after each idle look, up to three minutes."""
        deadline = time.monotonic() + executor.next_seconds_between_status_checks
        while executor.wait and time.monotonic() < deadline:
            await asyncio.sleep(1 + len(executor.active_jobs) / 50)
            if any(self.session.has_just_ended(_task(i.job)) for i in list(executor.active_jobs)):
                return

    def pack(self, scheduler: Any, executor: Any) -> None:
        """Without a history or a memory budget there is nothing to add to Snakemake's choice."""
        if not (self.session.history.is_dir() or self.mem_mb or allocated_memory_bytes()):
            return
        from phasefit.reserve.packing import THREADS_PER_CORE
        from phasefit.snakemake.dispatch import Dispatcher

        self.session.sizer.fits  # noqa: B018 (loaded first, since an allocation must hold it too)
        cores = self.workflow.resource_settings.cores
        self.dispatcher = Dispatcher(self.session, cores, self.mem_mb, scheduler._open_jobs.release)
        self.stack.callback(self.dispatcher.close)
        scheduler.resources["_cores"] = sys.maxsize
        executor.workers *= THREADS_PER_CORE
        executor.pool = ThreadPoolExecutor(executor.workers)
        _wrap(self.stack, scheduler, "_job_selector", self.select)
        _wrap(self.stack, executor, "_callback", partial(self.job_ended, scheduler))
        _wrap(self.stack, executor, "cancel", lambda plain: (self.dispatcher.close(), plain()))

    def select(self, plain: Callable, ready: Any, _: Any, spare: Any, sizes: Any) -> list:
        def describe(job: Any) -> Task:
            temporary = sum(sizes[path] or 0 for path in job.input if path.is_flagged("temp"))
            return Task(
                job, _keys(job), job.scheduler_resources, job.attempt, job.priority, temporary
            )

        others = {name: left for name, left in spare.items() if name not in ("_cores", "mem_mb")}
        return self.dispatcher.select(ready, describe, others)

    def job_ended(self, scheduler: Any, plain: Callable, info: Any, future: Any) -> None:
        if self.dispatcher.ended(info.job, failed=future.exception() is not None):
            self.requeued.add(info.job)
            scheduler.error_callback(info.job)
        else:
            plain(info, future)


def _resources(
    rule: str, fit: Callable, plain: Callable, wildcards: dict, inputs: Any, *args: Any, **kw: Any
) -> Any:
    resources = plain(wildcards, inputs, *args, **kw)
    values = dict(resources.items())
    declared = Amounts.of(values)
    try:
        fitted = fit(JobKey.of(rule, wildcards), inputs, declared)
    except PhasefitError as error:
        raise WorkflowError(f"phasefit: {error}") from None
    if fitted == declared:
        return resources
    return ResourceList(fromdict=values | _as_resources(fitted))


@lru_cache(maxsize=4096)
def _as_resources(amounts: Amounts) -> dict[str, Any]:
    resources: dict[str, Any] = {"_cores": amounts.threads}
    if amounts.mem_mb is not None:
        memory = Resource("mem_mb", amounts.mem_mb)
        resources["mem_mb"], resources["mem"] = memory.value, memory.format_human_friendly()
        resources["mem_mib"] = memory.from_mb_to_mib().value
    if amounts.runtime is not None:
        resources["runtime"] = amounts.runtime
    return resources


def _record_jobs(stack: ExitStack, issued: Tickets) -> None:
    def run(plain: Callable, rule: Any, *args: Any) -> None:
        inputs, _, _, wildcards, _, resources = args[:6]
        ticket = issued.get(JobKey.of(rule.name, wildcards))
        if ticket is None:
            return plain(rule, *args)
        gpus = whole(resources.get("gpu") or resources.get("gpus"))
        further = _written(rule.workflow).environment
        environment = {**ticket.environment(), **(further(rule.name) if further else {})}
        with ticket.recording(size_of(inputs), gpus) as recording:
            _current.job = recording, environment
            try:
                with recording.this_process() if _is_run_block(rule) else nullcontext():
                    return plain(rule, *args)
            finally:
                del _current.job

    def popen(command: str, **settings: Any) -> subprocess.Popen:
        if not hasattr(_current, "job"):
            return subprocess.Popen(command, **settings)
        recording, environment = _current.job
        argv = [settings.pop("executable", None) or "/bin/sh", "-c", command]
        settings |= {"shell": False, "env": settings["env"] | environment}
        return subprocess.Popen(recording.wrap(argv), **settings)

    _wrap(stack, local, "run_wrapper", run)
    stand_in = SimpleNamespace(**vars(subprocess) | {"Popen": popen})
    stack.enter_context(_replaced(sys.modules["snakemake.shell"], "sp", stand_in))


def _shield_odd_characters(stack: ExitStack) -> None:
    """Snakemake's own quoting of a job's command line breaks on a comma, a quote or a dollar."""

    def targets(plain: Callable, specs: list) -> list[str]:
        return [json.dumps(JobKey.of(*spec)) for spec in specs]

    def argument(plain: Callable, flag: str, value: Any, **settings: Any) -> str:
        if flag in ("--target-jobs", "--wait-for-files", "--unneeded-temp-files"):
            value = [tickets.shield(str(item)) for item in value]
        return plain(flag, value, **settings)

    _wrap(stack, real, "encode_target_jobs_cli_args", targets)
    for module in (real, remote):
        _wrap(stack, module, "format_cli_arg", argument)


def _parse_targets(words: list[str]) -> list:
    return [TargetSpec(rule, dict(wildcards)) for rule, wildcards in map(json.loads, words)]


def _pass_on(issued: Tickets, plain: Callable, job: Any) -> str:
    """Have the Snakemake process that is started for `job` be ours, and carry its tickets."""
    command = plain(job)
    if _SPAWN not in command:
        raise WorkflowError(_MISMATCH.format("the command line for a job that phasefit knows"))
    word = tickets.encode(issued[key] for key in _keys(job) if key in issued)
    return command.replace(_SPAWN, f" -m phasefit.snakemake {word} --snakefile ", 1)


async def _bare_states(plain: Callable, *args: Any) -> tuple[dict[str, str] | None, float | None]:
    """After `scancel` a job is "CANCELLED by 1000", for which the plugin would wait for ever."""
    states, seconds = await plain(*args)
    return states and {job: state.partition(" ")[0] for job, state in states.items()}, seconds


def _definition(rule: Any) -> rules.Definition:
    settings = rule.workflow.resource_settings
    set_by_user = {*settings._parsed_overwrite_resources.get(rule.name, ())} & {"mem_mb", "runtime"}
    if rule.name in settings._parsed_overwrite_threads:
        set_by_user.add("threads")
    code = str(rule.shellcmd or rule.script or rule.notebook or rule.wrapper or rule.run_func_src)
    if rule.script or rule.notebook:
        # The name alone must do for a remote script, and for one with a wildcard in its name.
        with suppress(OSError):
            folder = rule.basedir.get_path_or_uri(secret_free=True)
            code = Path(folder, code).read_text(errors="replace")
    signatures = [inspect.signature(value) for value in rule.params if callable(value)]
    return rules.Definition(
        name=rule.name,
        code=code,
        is_shell=rule.is_shell,
        in_process=_is_run_block(rule),
        shadowed=rule.shadow_depth is not None,
        constants={name: r.is_evaluable() or r.value for name, r in rule.resources.items()},
        parameter_arguments={
            "kwargs" if parameter.kind is parameter.VAR_KEYWORD else name
            for signature in signatures
            for name, parameter in signature.parameters.items()
        },
        set_by_user=set_by_user,
    )


def _is_run_block(rule: Any) -> bool:
    return not (
        rule.is_shell or rule.is_script or rule.is_notebook or rule.is_wrapper or rule.is_cwl
    )


def _is_slurm(executor: Any) -> bool:
    return type(executor).__module__ == _SLURM_PLUGIN


def _key(job: Any) -> JobKey:
    return JobKey.of(job.rule.name, job.wildcards_dict)


def _keys(job: Any) -> tuple[JobKey, ...]:
    return tuple(sorted(map(_key, job))) if job.is_group() else (_key(job),)


def _task(job: Any) -> Task:
    return Task(job, _keys(job), dict(job.resources.items()), job.attempt)


def _say(message: str) -> None:
    logger.info(f"phasefit: {message}")


def _wrap(stack: ExitStack, owner: Any, name: str, wrapper: Callable) -> None:
    """Until `stack` closes, calls of `owner.name` go to `wrapper`, with the original first."""
    plain = getattr(owner, name, None)
    stack.enter_context(_replaced(owner, name, lambda *args, **kw: wrapper(plain, *args, **kw)))


@contextmanager
def _replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    if not hasattr(owner, name):
        raise WorkflowError(_MISMATCH.format(name))
    plain = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, plain)
