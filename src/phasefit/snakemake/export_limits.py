"""Which rules an exported profile may size, judged from the Snakefile and from the history.

Under a profile a job is told the amounts that are reserved for it, unlike under phasefit. So a rule
whose command reads them would run differently, and is left out.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from phasefit.snakemake import snakefile


@dataclass
class Limits:
    """What an export must leave out or keep, and what the user should be told."""

    obstacles: dict[str, str] = field(default_factory=dict)  # Why a rule must be left out.
    constant: set[str] = field(default_factory=set)  # Rules for which `input.size_mb` will not do.
    inherited: dict[str, dict[str, object]] = field(default_factory=dict)  # `set-resources`.
    warnings: list[str] = field(default_factory=list)


def limits(runs: pd.DataFrame, arguments: Sequence[str]) -> Limits:
    """Return the limits for the rules in `runs`. `arguments` are Snakemake's, for loading them.

    Without a Snakefile, the history's record of what each rule reads has to do.
    """
    latest = runs.groupby("rule").tail(1).set_index("rule")
    if arguments or any(Path(place).is_file() for place in snakefile.USUAL_PLACES):
        return snakefile.visit(arguments, lambda rules: _of_workflow(rules, latest))
    recorded = runs[runs.reads_resources.notna() & (runs.session != "")]
    reads = recorded.groupby("rule").reads_resources.last()
    reading = reads.index[reads.str.contains("mem_mb|runtime")]
    found = Limits(dict.fromkeys(reading, snakefile.READS_RESOURCES))
    if unchecked := sorted(set(latest.index) - set(reads.index)):
        found.warnings.append(
            f"there is no Snakefile here, so it is not known whether {', '.join(unchecked)} read "
            "their own resources. Name the workflow with --snakefile."
        )
    return found


def _of_workflow(rules: list[snakefile.Rule], latest: pd.DataFrame) -> Limits:
    gone = set(latest.index) - {rule.name for rule in rules}
    found = Limits(dict.fromkeys(gone, "the workflow has no such rule"))
    for rule in rules:
        if rule.set_resources:
            found.inherited[rule.name] = rule.set_resources
        if rule.name not in latest.index:
            continue
        if obstacle := rule.obstacle():
            found.obstacles[rule.name] = obstacle
        # Snakemake does not add up a folder, and sizes a group before its inputs exist.
        inputs = rule.inputs(json.loads(latest.wildcards[rule.name])) or ()
        if rule.is_grouped or any(Path(path).is_dir() for path in inputs):
            found.constant.add(rule.name)
    if found.inherited:
        found.warnings.append(
            "the profile repeats the set-resources of your other profiles, since only the last "
            "one's count. A workflow profile, such as profiles/default, comes last: if that sets "
            "them, remove them there."
        )
    return found
