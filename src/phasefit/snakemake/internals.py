"""Every name that phasefit takes from outside Snakemake's plugin interfaces, and their check.

The interfaces let `plugins` choose jobs, change requests and retry. They offer no way to start a
job's command under a monitor, to wake the scheduler, or to read a rule's code, so those need
private names. `mismatch` checks them before a run. If one is missing, the workflow runs unfitted.
"""

import inspect
import json
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from importlib import import_module
from types import SimpleNamespace
from typing import Any

from phasefit.snakemake import job_specs
from phasefit.snakemake.features import size_of
from phasefit.snakemake.job_specs import JobSpecs
from phasefit.snakemake.jobs import JobKey, cpus_of, whole

_INTERFACE = "snakemake_interface_executor_plugins"
SLURM_PLUGIN = "snakemake_executor_plugin_slurm"
# For each module or class, the names in it. Those of an instance are set by its constructor.
_NAMES = {
    "snakemake.cli": "parse_target_jobs_cli_args",
    "snakemake.shell": "sp",
    "snakemake.executors.local": "run_wrapper",
    "snakemake.executors.local:Executor": "_callback pool workers",
    "snakemake.iocontainers": "ResourceList",
    "snakemake.resources:Resource": "is_evaluable format_human_friendly from_mb_to_mib",
    "snakemake.scheduling.job_scheduler:JobScheduler": "_open_jobs running error_callback",
    "snakemake.settings.types:ResourceSettings": "overwrite_resources overwrite_threads",
    "snakemake.workflow:Workflow": "global_resources is_main_process is_local get_rule",
    "snakemake.jobs:Job": "_params params shellcmd conda_env_spec container_img_url restart_times",
    "snakemake.jobs:GroupJob": "toposorted restart_times",
    "snakemake.rules:Rule": (
        "expand_resources restart_times resources params basedir shadow_depth env_modules norun "
        "shellcmd script notebook wrapper run_func run_func_src is_handover is_template_engine"
    ),
    f"{_INTERFACE}.executors.real": "encode_target_jobs_cli_args format_cli_arg",
    f"{_INTERFACE}.executors.remote": "format_cli_arg",
}
# For each function that is wrapped, the parameters that it starts with.
_PARAMETERS = {
    "snakemake.executors.local:run_wrapper": (
        "job_rule input output params wildcards threads resources"
    ),
    "snakemake.executors.local:Executor._callback": "self job_info future",
    "snakemake.rules:Rule.expand_resources": "self wildcards",
    "snakemake.workflow:Workflow.execute": (
        "self executor_plugin executor_settings scheduler_plugin"
    ),
}
_SPAWN = " -m snakemake --snakefile "
_current = threading.local()


def mismatch() -> str | None:
    """Return the first private name that this version of Snakemake lacks, or None."""
    for place, names in _NAMES.items():
        owner = _find(place)
        for name in names.split():
            if not (hasattr(owner, name) or name in _set_by_constructor(owner)):
                return f"{place.replace(':', '.')}.{name}"
    for place, names in _PARAMETERS.items():
        function, expected = _find(place), names.split()
        found = list(inspect.signature(function).parameters) if callable(function) else []
        if found[: len(expected)] != expected:
            return f"{place.replace(':', '.')}({', '.join(expected)})"
    spawning = _find(f"{_INTERFACE}.executors.real:RealExecutor.format_job_exec")
    if not inspect.isfunction(spawning) or "-m snakemake" not in spawning.__code__.co_consts:
        return "the command line for a job that phasefit knows"
    return None


def _find(place: str) -> Any:
    """Return the object named "module:attribute.attribute", or None."""
    module, _, path = place.partition(":")
    try:
        found: Any = import_module(module)
    except ImportError:
        return None
    for name in filter(None, path.split(".")):
        found = getattr(found, name, None)
    return found


def _set_by_constructor(owner: Any) -> set[str]:
    methods = (getattr(owner, name, None) for name in ("__init__", "__post_init__"))
    return {name for m in methods if inspect.isfunction(m) for name in m.__code__.co_names}


def wake(workflow: Any) -> None:
    """Have Snakemake ask its scheduler plugin again which jobs to start."""
    if workflow.scheduler is not None:
        workflow.scheduler._open_jobs.release()


def widen(executor: Any, factor: int) -> None:
    """Let the local executor run more jobs at once than there are cores."""
    executor.workers *= factor
    executor.pool = ThreadPoolExecutor(executor.workers)


@contextmanager
def params_left_unevaluated(job: Any) -> Iterator[None]:
    """Let a block evaluate a job's `params` without Snakemake caching the result.

    The job must get the values that its functions have when it starts.
    """
    before = job._params
    try:
        yield
    finally:
        job._params = before


def reevaluate(job: Any) -> None:
    """Forget a job's resources, and the parameters that may have come from them."""
    job.attempt = job.attempt
    for member in job if job.is_group() else [job]:
        member._params = None


def resources_with(resources: Mapping[str, Any], amounts: Mapping[str, int]) -> Any:
    """Return resources with another `mem_mb`, `runtime` or `threads`, in all their spellings."""
    from snakemake.iocontainers import ResourceList
    from snakemake.resources import Resource

    values = dict(resources.items())
    if mem_mb := amounts.get("mem_mb"):
        if per_cpu := whole(values.get("mem_mb_per_cpu")):
            values["mem_mb_per_cpu"] = -(-mem_mb // cpus_of(values))
        if not per_cpu or whole(values.get("mem_mb")):
            memory = Resource("mem_mb", mem_mb)
            values["mem_mb"], values["mem"] = mem_mb, memory.format_human_friendly()
            values["mem_mib"] = memory.from_mb_to_mib().value
    for name, resource in (("runtime", "runtime"), ("threads", "_cores")):
        if amounts.get(name):
            values[resource] = amounts[name]
    return ResourceList(fromdict=values)


def tell(stack: ExitStack, rule: Any, told: Callable[[JobKey], Mapping[str, int]]) -> None:
    """Have the jobs of a rule see what `told` gives for them, in place of what they declare."""

    def expand(wrapped: Callable, wildcards: dict, *args: Any, **kwargs: Any) -> Any:
        resources = wrapped(wildcards, *args, **kwargs)
        if not (amounts := dict(told(JobKey.of(rule.name, wildcards)))):
            return resources
        if "threads" in amounts:  # A node may have fewer cores still.
            amounts["threads"] = min(amounts["threads"], resources["_cores"])
        return resources_with(resources, amounts)

    wrap(stack, rule, "expand_resources", expand)


def record_jobs(
    stack: ExitStack, issued: JobSpecs, variables: Callable[[str], Mapping[str, str]] | None
) -> None:
    """Start the commands of each job that has a spec under the monitor, until `stack` closes.

    `variables` gives further environment variables for a rule's commands.
    """

    def run(wrapped: Callable, rule: Any, *args: Any) -> None:
        inputs, _, _, wildcards, _, resources = args[:6]
        spec = issued.get(JobKey.of(rule.name, wildcards))
        if spec is None:
            return wrapped(rule, *args)
        gpus = whole(resources.get("gpu") or resources.get("gpus"))
        environment = dict(variables(rule.name)) if variables else {}
        with spec.recording(size_of(inputs), gpus) as recording:
            _current.job = recording, environment
            try:
                with recording.this_process() if is_run_block(rule) else nullcontext():
                    return wrapped(rule, *args)
            finally:
                del _current.job

    def popen(command: str, **settings: Any) -> subprocess.Popen:
        if not hasattr(_current, "job"):
            return subprocess.Popen(command, **settings)
        recording, environment = _current.job
        argv = [settings.pop("executable", None) or "/bin/sh", "-c", command]
        settings |= {"shell": False, "env": settings["env"] | environment}
        return subprocess.Popen(recording.wrap(argv), **settings)

    wrap(stack, _find("snakemake.executors.local"), "run_wrapper", run)
    stand_in = SimpleNamespace(**vars(subprocess) | {"Popen": popen})
    stack.enter_context(replaced(_find("snakemake.shell"), "sp", stand_in))


def is_run_block(rule: Any) -> bool:
    return not (
        rule.is_shell or rule.is_script or rule.is_notebook or rule.is_wrapper or rule.is_cwl
    )


def with_specs(command: str, word: str) -> str:
    """Return `command` changed to start `python -m phasefit.snakemake` with the encoded specs."""
    return command.replace(_SPAWN, f" -m phasefit.snakemake {word} --snakefile ", 1)


def escape_job_arguments(stack: ExitStack) -> None:
    """Escape the wildcards and paths on a job's command line, until `stack` closes.

    Snakemake's own quoting breaks on a comma, a quote or a dollar sign.
    """

    def targets(wrapped: Callable, specs: list) -> list[str]:
        return [json.dumps(JobKey.of(*spec)) for spec in specs]

    def argument(wrapped: Callable, flag: str, value: Any, **settings: Any) -> str:
        if flag in ("--target-jobs", "--wait-for-files", "--unneeded-temp-files"):
            value = [job_specs.escape(str(item)) for item in value]
        return wrapped(flag, value, **settings)

    real, remote = (_find(f"{_INTERFACE}.executors.{name}") for name in ("real", "remote"))
    wrap(stack, real, "encode_target_jobs_cli_args", targets)
    for module in (real, remote):
        wrap(stack, module, "format_cli_arg", argument)


def read_escaped_targets() -> None:
    """Have this process parse `--target-jobs` as `escape_job_arguments` writes it."""
    from snakemake_interface_executor_plugins.utils import TargetSpec

    def parse(words: list[str]) -> list:
        return [TargetSpec(rule, dict(wildcards)) for rule, wildcards in map(json.loads, words)]

    _find("snakemake.cli").parse_target_jobs_cli_args = parse


def read_bare_states(stack: ExitStack) -> None:
    """Cut Slurm's job states to their first word, until `stack` closes.

    After `scancel` a job is "CANCELLED by 1000", which the plugin does not know as an ending.
    """

    async def query(wrapped: Callable, *args: Any) -> tuple[dict[str, str] | None, float | None]:
        states, seconds = await wrapped(*args)
        return states and {job: state.partition(" ")[0] for job, state in states.items()}, seconds

    if hasattr(sys.modules[SLURM_PLUGIN], "query_job_status"):  # It only mends the plugin.
        wrap(stack, sys.modules[SLURM_PLUGIN], "query_job_status", query)


def wrap(stack: ExitStack, owner: Any, name: str, wrapper: Callable) -> None:
    """Until `stack` closes, calls of `owner.name` go to `wrapper`, with the original first."""
    wrapped = getattr(owner, name)
    stack.enter_context(replaced(owner, name, lambda *args, **kw: wrapper(wrapped, *args, **kw)))


@contextmanager
def replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    """Set `owner.name` to `value` for the length of the block."""
    wrapped = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, wrapped)
