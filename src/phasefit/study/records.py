"""Copies the jobs' history and the provenance into the results, so that those stand alone."""

import json
import platform
import shutil
import subprocess
from collections.abc import Collection, Mapping
from importlib.metadata import distributions
from typing import Any

import yaml

from phasefit import history
from phasefit.files import Paths, StrPath
from phasefit.history import schemas
from phasefit.report.timeline import largest_runs
from phasefit.results.pipeline import PROVENANCE, TIMINGS
from phasefit.study.config import pipeline_folder

_PACKAGES = (
    *("phasefit", "snakemake", "numba", "numpy", "cupy"),
    *("scipy", "scikit-learn", "networkx", "igraph"),
)


def usage(rules: Collection[str], runs: StrPath, phases: StrPath, samples: StrPath) -> None:
    """Write the history's three tables for the costliest recent run of each of `rules`."""
    recorded = history.runs()
    chosen = largest_runs(recorded[recorded.rule.isin(rules) & (recorded.status != "running")])
    schemas.RUNS.write(runs, chosen)
    schemas.PHASES.write(phases, history.phases(run_ids=set(chosen.run_id)))
    schemas.SAMPLES.write(samples, history.samples(run_ids=set(chosen.run_id)))


def provenance(
    path: StrPath, runs: Paths, config: Mapping[str, Any], modules: Mapping[str, str]
) -> None:
    """Write the commit, the processors, the versions, the config and the `modules`' digests."""
    versions = {d.name: d.version for d in distributions() if d.name.startswith(_PACKAGES)}
    # Snakemake reads a JSON config into OrderedDicts, which YAML has no plain form for.
    plain = json.loads(json.dumps(dict(config), default=str))
    facts = {
        "commit": _commit(),
        **{f"sha256 of {module}": digest for module, digest in modules.items()},
        "processor": "; ".join(TIMINGS.read(*runs).processor.dropna().unique()),
        "python": platform.python_version(),
        **dict(sorted(versions.items())),
        "config": yaml.safe_dump(plain, allow_unicode=True, default_flow_style=None),
    }
    PROVENANCE.write(path, [{"item": item, "value": value} for item, value in facts.items()])


def _commit() -> str:
    checkout = pipeline_folder()
    if (recorded := checkout / "COMMIT").exists():  # hatch_build.py puts it in the package.
        return recorded.read_text("utf-8").strip()
    if not ((checkout / ".git").exists() and shutil.which("git")):
        return "unknown, since phasefit was not built from a git checkout"
    describe = ["git", "-C", str(checkout), "describe", "--always", "--dirty", "--abbrev=40"]
    described = subprocess.run(describe, capture_output=True, text=True)
    return (described.stdout or described.stderr).strip()
