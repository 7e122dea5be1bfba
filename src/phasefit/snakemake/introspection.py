"""Reads Snakemake's rule and job objects into the plain data of `jobs`.

That includes all that a job's needs may depend on: its input sizes, wildcards and settings, and a
hash of its code and software.
"""

import inspect
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from phasefit.reserve.drivers import UPSTREAM
from phasefit.snakemake import features, internals, rules, sources
from phasefit.snakemake.features import Features
from phasefit.snakemake.jobs import Amounts, Job, JobKey, Place, Rule, Task
from phasefit.snakemake.options import Options
from phasefit.snakemake.plugins import key_of, members_of

# Unnamed inputs are features by their position, but only in a list no longer than this.
_MOST_UNNAMED = 4
_WORD = re.compile(r"[\w-]+")
_FIELD = re.compile(r"\{([A-Za-z_]\w*)")
# The names that Snakemake gives a rule's code, which are no variables of the Snakefile.
_PROVIDED = {"input", "output", "params", "wildcards", "threads", "resources", "log", "rule"}

Sizes = Mapping[str, int | None]


@dataclass(frozen=True)
class _Known:
    """What all jobs of a rule share. `settings` are the config values and globals that it names."""

    rule: Rule
    code: str
    folder: str
    settings: Mapping[str, Any]


class WorkflowInspector:
    """Describes the jobs of one loaded workflow."""

    def __init__(self, workflow: Any, options: Options) -> None:
        self._workflow = workflow
        self._known: dict[str, _Known] = {}
        for rule in workflow.rules:
            if rule.norun or rule.is_handover or rule.is_template_engine:
                continue
            definition, folder = definition_of(rule), _folder(rule)
            if analysed := rules.analyse(definition, options):
                settings = _settings(rule, definition.code)
                self._known[rule.name] = _Known(analysed, definition.code, folder, settings)

    @property
    def rules(self) -> list[Rule]:
        """The rules that are recorded and fitted."""
        return [known.rule for known in self._known.values()]

    def task(self, job: Any, place: Place, sizes: Sizes, left_out: bool = False) -> Task:
        """Describe a Snakemake job or group. With `left_out`, none of its jobs will be fitted.

        `sizes` has the sizes of inputs that are still in remote storage.
        """
        members = members_of(job)
        resources = dict(job.resources.items())
        fitted = [] if left_out else [m for m in members if m.rule.name in self._known]
        width = len(members)
        if place != "local" and job.is_group():
            width = max(map(len, job.toposorted))
        return Task(
            handle=job,
            members=tuple(map(key_of, members)),
            jobs=tuple(self.job(member, place, sizes, members, resources) for member in fitted),
            resources=resources,
            place=place,
            attempt=job.attempt,
            retries=job.restart_times,
            width=width,
            priority=job.priority,
            temporary_input_bytes=sum(
                sizes.get(path) or 0 for path in job.input if path.is_flagged("temp")
            ),
        )

    def preview(self, job: Any) -> Task | None:
        """Describe a job that is not ready yet, or return None if that cannot be done.

        Its input is taken to be the largest that its rule has had.
        """
        try:
            task = self.task(job, "slurm", {})
        except Exception:  # Its resources may be functions of files that are still to come.
            return None
        finally:
            job.attempt = job.attempt  # The setter clears the resources that were evaluated.
        # It gets a key of its own, so that its request is not cached as the real job's.
        key = JobKey(job.rule.name, (("", "later"),))
        jobs = tuple(replace(own, key=key, is_preview=True) for own in task.jobs)
        return replace(task, members=(key,), jobs=jobs)

    def job(
        self, job: Any, place: Place, sizes: Sizes, group: list, request: Mapping[str, Any]
    ) -> Job:
        """Describe one job. `group` are the jobs that start with it, `request` their resources."""
        known, wildcards = self._known[job.rule.name], job.wildcards_dict
        resources = dict(job.resources.items())
        found, input_bytes = self._inputs(job, sizes, group)
        with internals.params_left_unevaluated(job):
            found |= features.of_wildcards(wildcards)
            found |= features.of_settings(
                _params(job, "params.") | dict(known.settings), wildcards.values()
            )
            for feeder in self._feeders(job, group):
                with internals.params_left_unevaluated(feeder):
                    found |= features.of_settings(
                        _params(feeder, "params.upstream."), wildcards.values()
                    )
            called, software = _software(job, known)
        if resources["_cores"] > 1 or "threads" in known.rule.reads:
            found["threads"] = resources["_cores"]
        stored = any(
            path.is_storage for files in (job.input, job.output, job.log) for path in files
        )
        texts = [known.code, *(source.text for source in called)]
        return Job(
            key=key_of(job),
            rule=known.rule,
            declared=Amounts.of(resources, place),
            input_bytes=input_bytes,
            features=found,
            code_hash=sources.code_hash(known.code, [*(s.digest for s in called), *software]),
            fixed=rules.fixed_for_job(known.rule, request, place),
            kept=rules.kept_for_job(known.rule, texts, place, stored),
            parents=tuple(map(key_of, self._workflow.dag.job_dependencies(job))),
        )

    def _inputs(self, job: Any, sizes: Sizes, group: list) -> tuple[Features, int | None]:
        """Return the features of a job's inputs, and their summed size if all of them exist.

        An input that another job has yet to write is represented by that job's own inputs.
        """
        feeders = self._feeders(job, group)
        to_come = {str(path) for feeder in feeders for path in feeder.output}
        measured = {str(p): _size(p, sizes) for p in job.input if str(p) not in to_come}
        present = {path: size for path, size in measured.items() if size is not None}
        if len(present) < len(measured):
            return {}, None
        found = features.of_inputs(present, _named_inputs(job))
        total = sum(present.get(str(path), 0) for path in job.input)
        if not feeders:
            return found, total
        for feeder in feeders:
            further, size = self._inputs(feeder, sizes, group)
            fed = further.pop(UPSTREAM, size)
            if not isinstance(fed, int):
                return {}, None
            total += fed
            found |= {f"{UPSTREAM} {feeder.rule.name} {name}": v for name, v in further.items()}
            if present or len(feeders) > 1:
                found[f"{UPSTREAM} {feeder.rule.name}"] = fed
        if len(present) == 1:
            found["input beside it"] = next(iter(present.values()))
        return found | {UPSTREAM: total}, None

    def _feeders(self, job: Any, group: list) -> list:
        """Return the jobs that write its inputs after its submission: in a pipe or its group."""
        parents = self._workflow.dag.job_dependencies(job)
        return [p for p in parents if (len(group) > 1 and p in group) or _streams_to(p, job)]


def _streams_to(parent: Any, job: Any) -> bool:
    streams = (
        path for path in parent.output if path.is_flagged("pipe") or path.is_flagged("service")
    )
    return any(path in job.input for path in streams)


def _size(path: Any, sizes: Sizes) -> int | None:
    size = features.size_of([path])
    return sizes.get(path) if size is None and path.is_storage else size


def _named_inputs(job: Any) -> dict[str, list[str]]:
    named = {
        name: [str(files)] if isinstance(files, str) else list(map(str, files))
        for name, files in job.input.items()
    }
    if len(job.input) <= _MOST_UNNAMED:
        alone = [paths for paths in named.values() if len(paths) == 1]
        named |= {str(i): [str(p)] for i, p in enumerate(job.input) if [str(p)] not in alone}
    return named


def _params(job: Any, prefix: str) -> dict[str, Any]:
    """Return a job's parameters by name, or nothing if they cannot be evaluated yet.

    If the error persists, Snakemake reports it itself.
    """
    with suppress(Exception):
        named = dict(job.params.items())
        unnamed = (value for value in job.params if not any(value is v for v in named.values()))
        return {f"{prefix}{name}": value for name, value in [*named.items(), *enumerate(unnamed)]}
    return {}


def _software(job: Any, known: _Known) -> tuple[list[sources.Source], list[str]]:
    """Return the scripts that a job calls, and texts that identify its software environment."""
    code, software = known.code, []
    with suppress(Exception):
        if job.is_shell:
            code = job.shellcmd
        elif script := job.rule.script or job.rule.notebook:
            code += f"\n{job.format_wildcards(str(script))}" * ("{" in str(script))
        if spec := job.conda_env_spec:
            software += [_file_or_name(where) for where in vars(spec).values()]
        if image := job.container_img_url:
            software.append(_file_or_name(image))
    if job.rule.env_modules:
        software.append(str(job.rule.env_modules))
    folders = [known.folder]
    if script := job.rule.script or job.rule.notebook:
        folders.append(str(Path(known.folder, str(script)).parent))
    if wrapper := job.rule.wrapper:
        prefix = job.rule.workflow.workflow_settings.wrapper_prefix or ""
        place = re.sub(r"^file:(//)?", "", wrapper if ":" in wrapper else f"{prefix}{wrapper}")
        for folder in (Path(place), Path(known.folder, place)):
            files = [folder] if folder.is_file() else sorted(folder.glob("*.*"))
            software += map(_file_or_name, files)
    written = {os.path.normpath(path) for files in (job.output, job.log) for path in files}
    return sources.called_by(code, folders, written), software


def _file_or_name(where: Any) -> str:
    """Return a file's digest, or its name if it is not a local file."""
    name = where.get_path_or_uri(secret_free=True) if hasattr(where, "get_path_or_uri") else where
    source = sources.read(str(name))
    return source.digest if source else str(name)


def _folder(rule: Any) -> str:
    return str(rule.basedir.get_path_or_uri(secret_free=True))


def definition_of(rule: Any) -> rules.Definition:
    """Return what a Snakemake rule says as written."""
    settings = rule.workflow.resource_settings
    overwritten = settings.overwrite_resources.get(rule.name, {})
    set_by_user = {"mem_mb" if name.startswith("mem") else name for name in overwritten.keys()}  # noqa: SIM118
    set_by_user &= {"mem_mb", "runtime"}
    if rule.name in settings.overwrite_threads:
        set_by_user.add("threads")
    code = str(rule.shellcmd or rule.script or rule.notebook or rule.wrapper or rule.run_func_src)
    if rule.script or rule.notebook:
        # The name alone must do for a remote script, and for one with a wildcard in its name.
        with suppress(OSError):
            code = Path(_folder(rule), code).read_text(errors="replace")
    return rules.Definition(
        name=rule.name,
        code=code,
        is_shell=rule.is_shell,
        is_wrapper=rule.is_wrapper,
        in_process=internals.is_run_block(rule),
        shadowed=rule.shadow_depth is not None,
        constants={name: r.is_evaluable() or r.value for name, r in rule.resources.items()},
        parameter_arguments=set(_parameter_arguments(rule)),
        set_by_user=set_by_user,
    )


def _parameter_arguments(rule: Any) -> Iterator[str]:
    """Yield the names of the arguments that the rule's `params` functions take."""
    for function in filter(callable, rule.params):
        with suppress(TypeError, ValueError):  # A built-in may have no signature.
            for name, parameter in inspect.signature(function).parameters.items():
                yield "kwargs" if parameter.kind is parameter.VAR_KEYWORD else name


def _settings(rule: Any, code: str) -> dict[str, Any]:
    """Return the config values and the Snakefile's variables that a rule's code names."""
    variables = rule.run_func.__globals__
    words = set(_WORD.findall(code))
    config = variables.get("config") or {}
    settings = {f"config.{k}": v for k, v in config.items() if k in words and "config" in words}
    if rule.is_shell or internals.is_run_block(rule):
        names = set(_FIELD.findall(code)) if rule.is_shell else words
        for name in sorted(names - _PROVIDED - {"config"}):
            if isinstance(variables.get(name), str | int | float):
                settings[f"params.{name}"] = variables[name]
    return settings
