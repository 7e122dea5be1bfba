"""Writes formulas as a Snakemake profile or a Nextflow config, which run without phasefit.

An amount is the formula times the attempt. From the third attempt on, and for an input far larger
than any seen, it is at least what the workflow declares. So a job that is fitted to 2 GB and
declares 32 GB gets 2, 4 and then 32 GB, and two retries make up for any lowering.
"""

import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from phasefit.reserve.formulas import Formula, Line
from phasefit.units import show_bytes, show_seconds

FIRST_LINE = "Written by `phasefit export`."

_MIB = 2**20
_RETRIES = 2
# The shortest time limit, and the time that Snakemake takes to start on a node.
_LEAST_MINUTES, _START_UP_S = 10, 60
# A script that passes `task.memory.toGiga()` to Java must not be told 0.
_LEAST_NEXTFLOW_MB = 1024
# A rule is sized only if it usually needs less than this share of its declaration.
_WORTHWHILE_SHARE = 0.9
# A constant and a slope are trusted up to these multiples of the largest input seen.
_REACH_OF_CONSTANT, _REACH_OF_SLOPE = 2, 4
# Rule names that YAML would read as something else unless they are quoted.
_YAML_WORDS = ("y", "n", "yes", "no", "on", "off", "true", "false", "null")
# The exit codes by which a Nextflow task may show that it was killed.
_KILLED = "[104, 134, 137, 139, 140, 143, 247]"


@dataclass
class Export:
    """A file's text, the rules that it sizes, and why it leaves out each of the others."""

    text: str = ""
    sized: list[str] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class _Amount:
    """A first attempt's request in whole units: `base`, plus `slope` for each MiB of input."""

    base: int
    slope: float
    least: int
    most: int | None
    declared: int | None


def snakemake_profile(
    formulas: Iterable[Formula],
    obstacles: Mapping[str, str],
    inherited: Mapping[str, Mapping[str, object]],
    on_cluster: bool,
) -> Export:
    """Return the `config.yaml` of a profile that sizes the rules of `formulas`.

    `obstacles` gives the rules that must be left out, with the reasons. `inherited` is the
    `set-resources` of the user's other profiles, which this one must repeat. `on_cluster` adds the
    memory of Snakemake's own processes.
    """
    export, blocks = Export(left_out=dict(obstacles)), {}
    for formula in formulas:
        if formula.rule in obstacles:
            continue
        # Slurm's accounts give Snakemake's megabytes as mebibytes.
        megabyte = _MIB if (formula.runs.origin == "sacct").all() else 10**6
        extra = formula.overhead_bytes * on_cluster
        amounts = {
            "mem_mb": _amount(formula.memory, 10**6, 1, extra, megabyte),
            "runtime": _time(formula.time_s, _START_UP_S),
        }
        settings = {name: _expression(a, formula.largest_input) for name, a in amounts.items() if a}
        if not formula.rule.isidentifier():
            export.left_out[formula.rule] = "that is not the name of a Snakemake rule"
        elif not settings:
            export.left_out[formula.rule] = _why_not(formula)
        else:
            export.sized.append(formula.rule)
            blocks[formula.rule] = list(_evidence(formula, extra, *amounts.values())), settings

    share = "includes" if on_cluster else "leaves out (see --cluster)"
    lines = [
        *_header(
            "#",
            "Use it with `snakemake --profile FOLDER`, after any other profile.",
            f"Memory {share} what Snakemake's own processes need on a cluster's node.",
            left_out=export.left_out,
        ),
        f"retries: {_RETRIES}",
        "set-resources:" if blocks or inherited else "",
    ]
    for rule in sorted({*blocks, *inherited}):
        run_arrays, settings = blocks.get(rule, ([], {}))
        lines += [_comment("  #", line) for line in run_arrays]
        lines.append(f"  {json.dumps(rule)}:" if rule.lower() in _YAML_WORDS else f"  {rule}:")
        merged = {**inherited.get(rule, {}), **settings}
        lines += [f"    {name}: {json.dumps(value)}" for name, value in merged.items()]
    export.text = "\n".join([*lines, ""])
    return export


def nextflow_config(formulas: Iterable[Formula]) -> Export:
    """Return a config that sizes the processes of `formulas`.

    The formulas must be constants, since Nextflow cannot tell a config a task's input size.
    """
    export, lines = Export(), []
    for formula in formulas:
        declared = formula.memory and formula.memory.declared
        least = _LEAST_NEXTFLOW_MB if (declared or 0) >= _LEAST_NEXTFLOW_MB * _MIB else 1
        memory, time = _amount(formula.memory, _MIB, least, 0, _MIB), _time(formula.time_s, 0)
        if not re.fullmatch(r"[\w:]+", formula.rule, re.ASCII):
            export.left_out[formula.rule] = "that is not the name of a Nextflow process"
        elif not (memory or time):
            export.left_out[formula.rule] = _why_not(formula)
        else:
            export.sized.append(formula.rule)
            lines += [_comment("    //", line) for line in _evidence(formula, 0, memory, time)]
            lines.append(f"    withName: '{formula.rule}' {{")
            lines += [f"        memory = {_closure(memory, 'MB')}"] if memory else []
            lines += [f"        time = {_closure(time, 'min')}"] if time else []
            lines += [
                f"        errorStrategy = {{ task.exitStatus in {_KILLED} ? 'retry' : 'finish' }}",
                f"        maxRetries = {_RETRIES}",
                "    }",
            ]
    header = _header(
        "//",
        "Use it with `nextflow run -c FILE`.",
        "A script that reads task.memory is told these amounts. Delete its block to prevent that.",
        left_out=export.left_out,
    )
    export.text = "\n".join([*header, "process {", *lines, "}", ""])
    return export


def _amount(
    line: Line | None, unit: float, least: int, extra: float, declared_unit: float
) -> _Amount | None:
    """Return the line in `unit`s with `extra` added, or None if the declaration is as good."""
    if line is None:
        return None
    declared = round(line.declared / declared_unit) if line.declared else None
    least = max(min(least, declared or least), math.ceil(line.least / unit))
    least += math.ceil(extra / unit)
    base = math.ceil((line.base + extra) / unit)
    largest = max(math.ceil((line.most + extra) / unit), least)
    if declared and not line.is_starved:
        usual = max(line.share_of_declared * declared + extra / unit, least)
        if usual > _WORTHWHILE_SHARE * declared or (not line.slope and largest >= declared):
            return None
    most = declared if declared and not line.is_starved and largest > declared else None
    slope = float(f"{line.slope * _MIB / unit * 1.005:.3g}")  # Never rounded down.
    slope *= largest > least
    return _Amount(base if slope else largest, slope, least, most, declared)


def _time(line: Line | None, extra_s: float) -> _Amount | None:
    """Return the time limit in minutes, or None for a rule that declares none."""
    return _amount(line, 60, _LEAST_MINUTES, extra_s, 60) if line and line.declared else None


def _expression(amount: _Amount, largest_input: float | None) -> str:
    """Return the amount as a Python expression of Snakemake's `input` and `attempt`."""
    first = str(amount.base)
    if amount.slope:
        first += f" + {amount.slope:g} * input.size_mb"
        first = f"max({first}, {amount.least})" if amount.least > amount.base else f"({first})"
    if amount.most:
        first = f"min({first}, {amount.most})"
    if not amount.declared:
        return f"int({first} * attempt)"
    times = f"attempt - {_RETRIES}"
    if largest_input:
        reach = largest_input * (_REACH_OF_SLOPE if amount.slope else _REACH_OF_CONSTANT)
        times += f" if input.size_mb < {math.ceil(reach / _MIB)} else attempt"
    return f"int(max({first} * attempt, {amount.declared} * ({times})))"


def _closure(amount: _Amount, unit: str) -> str:
    """Return the amount as a Groovy closure of Nextflow's `task.attempt`."""
    rising, last = f"{amount.base}.{unit} * task.attempt", _RETRIES + 1
    if (amount.declared or 0) <= last * amount.base:
        return f"{{ {rising} }}"
    declared = f"{amount.declared}.{unit} * (task.attempt - {_RETRIES})"
    return f"{{ task.attempt < {last} ? {rising} : {declared} }}"


def _evidence(
    formula: Formula, extra: float, memory: _Amount | None, time: _Amount | None
) -> Iterator[str]:
    """Yield the lines of the comment that explains a rule's amounts."""
    runs = formula.runs
    finished = runs[runs.status == "ok"]
    sources = ", ".join(
        f"{n:,} from {origin}" for origin, n in finished.origin.value_counts().items()
    )
    yield f"Finished jobs: {sources}. Killed: {len(runs) - len(finished):,}."
    if runs.input_bytes.max() > 0:
        least, most = map(show_bytes, runs.input_bytes.agg(["min", "max"]))
        yield f"Inputs: {least} to {most}."
    for name, amount, line, show in (
        ("Memory", memory, formula.memory, show_bytes),
        ("Time", time, formula.time_s, show_seconds),
    ):
        if amount and line:
            declared = f" It declares {show(line.declared)}." if line.declared else ""
            yield f"{name}: {line.reason}.{declared}"
    if memory and extra:
        yield f"{math.ceil(extra / 10**6)} MB of mem_mb are for Snakemake."


def _why_not(formula: Formula) -> str:
    if formula.memory is None:
        return "no run of it has a measured peak"
    return f"there is little to save on its declaration ({formula.memory.reason})"


def _header(mark: str, *notes: str, left_out: Mapping[str, str]) -> list[str]:
    lines = [FIRST_LINE, *notes, "By the second retry a job has at least what it declares."]
    lines += [f"Left out: {rule}, since {reason}." for rule, reason in sorted(left_out.items())]
    return [*(_comment(mark, line) for line in lines), ""]


def _comment(mark: str, text: str) -> str:
    """Return a one-line comment that no name in `text` can break out of.

    Backslashes are replaced too, since Groovy reads an escaped line break even in a comment.
    """
    return f"{mark} " + "".join(c if c.isprintable() and c != "\\" else "?" for c in text)
