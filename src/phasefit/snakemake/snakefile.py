"""Reads a workflow's rules without running it, for importing its benchmarks and for exporting."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, TypeVar
from unittest.mock import patch

from snakemake import cli
from snakemake.io import IOCache, glob_wildcards
from snakemake.iocontainers import Wildcards
from snakemake.workflow import Workflow

from phasefit.errors import InputError
from phasefit.snakemake import introspection, rules
from phasefit.snakemake.features import size_of
from phasefit.snakemake.jobs import MB
from phasefit.snakemake.options import Options

Found = TypeVar("Found")

READS_RESOURCES = "it reads its own resources"
USUAL_PLACES = ("Snakefile", "snakefile", "workflow/Snakefile", "workflow/snakefile")


def visit(arguments: Sequence[str], look: Callable[[list["Rule"]], Found]) -> Found:
    """Load the workflow as `snakemake ARGUMENTS` would, and call `look` in its working folder."""
    found: list[Found] = []
    errors: list[InputError] = []

    def list_rules(workflow: Workflow, **_: object) -> None:
        workflow.iocache = IOCache(max_wait_time=0)  # `input.size` needs one.
        try:
            found.append(look([Rule(rule) for rule in workflow.rules]))
        except InputError as error:  # Snakemake would print it as a fault of the workflow.
            errors.append(error)

    folder = Path.cwd()
    try:
        with patch.object(Workflow, "list_rules", list_rules), redirect_stdout(sys.stderr):
            cli.main(["--cores=all", "--list-rules", *arguments])
    except SystemExit:
        pass
    finally:
        os.chdir(folder)
    if errors:
        raise errors[0]
    if not found:
        raise InputError(
            "Snakemake could not load the workflow. Add the options that you run it with, such "
            "as --snakefile or --configfile."
        )
    return found[0]


class Rule:
    """One rule of a loaded workflow."""

    def __init__(self, rule: Any) -> None:
        self._rule = rule
        self.name: str = rule.name

    @property
    def has_benchmark(self) -> bool:
        return self._rule.benchmark is not None

    @property
    def is_grouped(self) -> bool:
        return self._rule.group is not None

    @property
    def set_resources(self) -> dict[str, object]:
        """What `--set-resources` and profiles give it, as it was written."""
        given = self._rule.workflow.resource_settings._parsed_overwrite_resources
        return {name: resource.raw for name, resource in given.get(self.name, {}).items()}

    def obstacle(self) -> str | None:
        """Return why a profile must not change its memory or run time, or None if it may."""
        definition = introspection.definition_of(self._rule)
        rule = rules.analyse(definition, Options(fit_set_resources=True))
        if rule is None:
            return "it is marked phasefit='off'"
        if definition.is_wrapper:
            return "it is a wrapper, which may read its own resources"
        if rule.reads & {"mem_mb", "runtime"}:
            return READS_RESOURCES
        constants = definition.constants
        if constants.get("mem_mb_per_cpu") or constants.get("mem_mb_per_gpu"):
            return "it declares memory for each CPU or GPU"
        # A function or no declaration at all is no obstacle, but mem_mb=0 is.
        request = {"_cores": 1, "slurm_extra": constants.get("slurm_extra")}
        request["mem_mb"] = int(constants.get("mem_mb") != 0)
        reasons = rules.fixed_for_job(rule, request, "slurm")
        reasons |= rules.kept_for_job(rule, [definition.code], "slurm", uses_storage=False)
        return reasons.get("mem_mb") or reasons.get("runtime")

    def benchmarks(self) -> Iterator[tuple[Path, dict[str, str]]]:
        """Yield the files that match its `benchmark:` pattern, each with its wildcards."""
        pattern = self._rule.benchmark
        found = glob_wildcards(str(pattern))
        matches = [dict(zip(found._fields, row, strict=True)) for row in zip(*found, strict=True)]
        for wildcards in sorted(matches, key=str) if found._fields else [{}]:
            if (path := Path(pattern.apply_wildcards(wildcards))).is_file():
                yield path, wildcards

    def inputs(self, wildcards: Mapping[str, str]) -> list[str] | None:
        """Return one job's input paths, or None if only running the workflow would tell."""
        files = self._inputs(wildcards)
        return None if files is None else list(map(str, files))

    def has_products(self, wildcards: Mapping[str, str]) -> bool:
        """Return whether any of one job's outputs exists."""
        return any(Path(file.apply_wildcards(wildcards)).exists() for file in self._rule.output)

    def job(self, wildcards: Mapping[str, str]) -> dict[str, Any]:
        """Return what the Snakefile says of one job today, as columns of the history."""
        row: dict[str, Any] = {"rule": self.name, "wildcards": dict(wildcards)}
        if (files := self._inputs(wildcards)) is None:
            return row
        row["input_bytes"] = size_of(map(str, files))
        try:
            resources = self._rule.expand_resources(Wildcards(fromdict=wildcards), files, 1)
        except Exception:  # A function of the user's may fail in any way.
            return row
        for name, column, unit in (
            ("mem_mb", "mem_bytes", MB),
            ("runtime", "time_s", 60),
            ("_cores", "threads", 1),
        ):
            if isinstance(amount := resources.get(name), int) and amount > 0:
                row[f"declared_{column}"] = row[f"reserved_{column}"] = amount * unit
        if not (threads := self._rule.resources["_cores"]).is_evaluable():
            # The job may have run on a larger machine than this one.
            row["declared_threads"] = row["reserved_threads"] = threads.value
        return row

    def _inputs(self, wildcards: Mapping[str, str]) -> Any:
        try:
            files, _, _, incomplete = self._rule.expand_input(Wildcards(fromdict=wildcards))
        except Exception:  # A function of the user's may fail in any way.
            return None
        return None if incomplete else files


def benchmark_jobs(loaded: Sequence[Rule]) -> tuple[dict[Path, dict[str, Any]], list[Path]]:
    """Return the job that wrote each benchmark file, and the files that fit several rules."""
    claims: dict[Path, list[tuple[Rule, dict[str, str]]]] = {}
    for rule in loaded:
        for path, wildcards in rule.benchmarks() if rule.has_benchmark else ():
            claims.setdefault(path, []).append((rule, wildcards))
    jobs, ambiguous = {}, []
    for path, claimants in claims.items():
        if len(claimants) > 1:
            claimants = [(r, w) for r, w in claimants if r.has_products(w)] or claimants
            # The pattern that spells out most of the name is the likeliest.
            least = min(_length(wildcards) for _, wildcards in claimants)
            claimants = [(r, w) for r, w in claimants if _length(w) == least]
        if len(claimants) == 1:
            jobs[path] = claimants[0][0].job(claimants[0][1])
        else:
            ambiguous.append(path)
    return jobs, ambiguous


def _length(wildcards: Mapping[str, str]) -> int:
    return sum(map(len, wildcards.values()))
