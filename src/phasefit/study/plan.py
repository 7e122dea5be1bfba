"""Expands the config into tasks and baselines, with the digests of the user's code for each.

A *task* is one algorithm with one set of options. `options: {pagerank: {damping: [0.5, 0.9]}}`
gives the tasks `pagerank@damping~0.5` and `pagerank@damping~0.9`.

Tasks and baselines become the rules' params, so Snakemake reruns a job exactly when its own
options, baselines or code have changed. Every Snakemake process imports this module.
"""

import itertools
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from phasefit import registry, user_code
from phasefit.errors import InputError
from phasefit.results import OURS
from phasefit.study import config
from phasefit.study.config import Entry, located_errors

# The baselines that come with phasefit, and the kind of data set that each is for.
SHIPPED = {
    "networkx": "graphs",
    "igraph": "graphs",
    "scipy": "graphs",
    "gap": "graphs",
    "scikit-learn": "tables",
}
_FORMATS = {
    ("function", "graphs"): ("phasefit", "networkx", "igraph", "scipy"),
    ("function", "tables"): ("phasefit",),
    ("command", "graphs"): ("edgelist", "weighted_edgelist", "mtx", "metis", "dimacs", "gap"),
    ("command", "tables"): ("csv", "npy"),
}


def datasets(settings: Mapping[str, Any], kind: str) -> dict[str, Entry]:
    """Return the graphs or the tables by name, each with its `tasks` and `baselines` filled in."""
    return {
        name: entry | {"tasks": tasks(entry, kind), "baselines": baselines(settings, entry, kind)}
        for name, entry in config.datasets(settings[kind], kind).items()
    }


def check_tuned(names: Iterable[str]) -> None:
    for name in names:
        if not registry.is_users(name):
            config.check_named([name], registry.TUNED, "tuner > algorithms")
        with located_errors("tuner > algorithms"):
            registry.find(name)


def tasks(entry: Entry, kind: str) -> dict[str, Entry]:
    """Return a data set's tasks, by the names that they have in paths."""
    where = f"{kind} > {entry['name']}"
    config.check_named(entry["options"], entry["algorithms"], f"{where} > options")
    found: dict[str, Entry] = {}
    for name in entry["algorithms"]:
        options = entry["options"].get(name, {})
        with located_errors(f"{where} > algorithms"):
            algorithm = registry.find(name, kind)
        if not registry.is_users(name):  # A user's is checked by the job that imports it.
            with located_errors(f"{where} > options"):
                algorithm.check_options(options)
        for chosen, varied in config.grid(options, f"{where} > options"):
            stem = name + "".join(f"@{k}~{config.in_file_name(v)}" for k, v in varied.items())
            if stem in found:
                raise InputError(f"config, {where} > options: a list of {name} repeats a value")
            found[stem] = task(name, chosen, ", ".join(f"{k}={v}" for k, v in varied.items()))
    return found


def task(algorithm: str, options: Mapping[str, Any] | None = None, parameters: str = "") -> Entry:
    return {
        "algorithm": algorithm,
        "options": dict(options or {}),
        "parameters": parameters,
        "code": code_of([algorithm]),
    }


def code_of(names: Iterable[str]) -> dict[str, str]:
    """Return the digests of the user's modules that these algorithms or functions need."""
    return {
        module: digest
        for name in filter(registry.is_users, names)
        for module, digest in _digests(name).items()
    }


_digests = cache(user_code.digests)


def all_code(settings: Mapping[str, Any], entries: Iterable[Entry]) -> dict[str, str]:
    """Return the digests of all of the user's code that is timed."""
    found = code_of(settings["tuner"]["algorithms"])
    for entry in entries:
        for each in itertools.chain(entry["tasks"].values(), *entry["baselines"].values()):
            found |= each.get("code", {})
    return found


def baselines(settings: Mapping[str, Any], entry: Entry, kind: str) -> dict[str, list[Entry]]:
    """Return the baselines for each algorithm of a data set."""
    found: dict[str, list[Entry]] = {algorithm: [] for algorithm in entry["algorithms"]}
    for given in entry.get("baselines", settings["baselines"]):
        baseline = {"name": given} if isinstance(given, str) else dict(given)
        with located_errors(f"baselines > {baseline['name']}"):
            algorithms = _algorithms_of(baseline, settings, entry, kind)
            for algorithm in algorithms:
                if baseline["name"] in [OURS, *(other["name"] for other in found[algorithm])]:
                    raise InputError(f"this name is taken, for {algorithm}")
                found[algorithm].append(_completed(baseline, settings, kind))
    return found


def _algorithms_of(
    baseline: Entry, settings: Mapping[str, Any], entry: Entry, kind: str
) -> list[str]:
    """Return those of a data set's algorithms that a baseline applies to."""
    is_own = bool({"function", "command"} & baseline.keys())
    if not is_own and baseline["name"] not in SHIPPED:
        raise InputError(
            f"it is none of {', '.join(SHIPPED)}. Give your own a name, its algorithms, "
            "and a function or a command."
        )
    if "algorithms" not in baseline:
        if is_own:
            raise InputError("say which `algorithms` it is a baseline for")
        applies = SHIPPED[baseline["name"]] == kind
        return [name for name in entry["algorithms"] if applies and not registry.is_users(name)]
    used = {name for each in settings["graphs"] + settings["tables"] for name in each["algorithms"]}
    for name in baseline["algorithms"]:
        if name not in {*used, *registry.ALGORITHMS, *registry.TABLE_ALGORITHMS}:
            raise InputError(f"no data set has the algorithm {name!r}")
        if (
            not is_own
            and baseline.get("like", name) not in registry.OURS[SHIPPED[baseline["name"]]]
        ):
            raise InputError(f"say with `like` which of phasefit's algorithms {name} stands for")
    return [name for name in entry["algorithms"] if name in baseline["algorithms"]]


def _completed(baseline: Entry, settings: Mapping[str, Any], kind: str) -> Entry:
    """Check a baseline, and return it with its defaults and the digests of its code."""
    baseline = {key: value for key, value in baseline.items() if key != "algorithms"}
    ways = [way for way in ("function", "command") if way in baseline]
    if len(ways) > 1:
        raise InputError("give it a function or a command, and not both")
    if not ways:
        if baseline["name"] == "gap":
            baseline.setdefault("folder", settings["benchmarks"].get("gap"))
            if not baseline["folder"]:
                raise InputError("give the `folder` of GAP's compiled programs")
        return baseline
    formats = _FORMATS[ways[0], kind]
    if baseline.setdefault("format", formats[0]) not in formats:
        raise InputError(f"the format of a {ways[0]} on {kind} is one of {', '.join(formats)}")
    if "function" in baseline:
        user_code.check(baseline["function"])
        return baseline | {"code": code_of([baseline["function"]])}
    try:
        words, groups = shlex.split(baseline["command"]), re.compile(baseline["time"]).groups
    except (ValueError, re.error) as error:
        raise InputError(str(error)) from None
    if groups != 1:
        raise InputError(r"`time` needs one group around the number, as in 'took (\S+) s'")
    return baseline | {"code": _files_among(tuple(words))}


@cache
def _files_among(words: Sequence[str]) -> dict[str, str]:
    """Return the digests of a command's program and script, if they are given as paths."""
    named = [word for word in words[:2] if len(word) < 256 and Path(word).is_file()]
    return {word: user_code.digest(Path(word)) for word in named}


def own_figures(references: Iterable[str], taken: Iterable[str]) -> dict[str, Entry]:
    """Return the user's plotting functions, by the names of their figures."""
    found: dict[str, Entry] = {}
    for reference in references:
        with located_errors("figures > own"):
            user_code.check(reference)
            name = user_code.split(reference)[1]
            if name in {*taken, *found}:
                raise InputError(f"there is already a figure called {name}. Rename the function.")
        found[name] = {"function": reference, "code": code_of([reference])}
    return found
