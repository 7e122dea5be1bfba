"""Checks and expands the config, beyond what its schema can do.

Every Snakemake process imports this module, so it must stay quick to import.
"""

import hashlib
import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from phasefit.errors import InputError

Entry = dict[str, Any]

_ORIGINS = ("url", "path", "generator")
# These keys say how a data set is used, so changing one must not prepare the data again.
_KEYS_OF_USE = (
    *("algorithms", "baselines", "options", "sources", "components", "covariance"),
    *("mem_mb", "series", "tasks"),
)


def pipeline_folder() -> Path:
    """Return the folder of the Snakefile: inside the installed package, or the checkout's top."""
    package = Path(__file__).parents[1]
    return package / "pipeline" if (package / "pipeline").is_dir() else package.parents[1]


def snakefile() -> str:
    """Return the path of the pipeline's Snakefile, for another workflow's `module` statement."""
    return str(pipeline_folder() / "workflow" / "Snakefile")


def datasets(entries: Iterable[Entry], kind: str) -> dict[str, Entry]:
    """Return the data sets by name. A generator with a list of values gives one for each value."""
    found: dict[str, Entry] = {}
    for entry in entries:
        if sum(origin in entry for origin in _ORIGINS) != 1:
            raise InputError(f"config: give {entry['name']!r} exactly one of {', '.join(_ORIGINS)}")
        for each in _expand_series(entry):
            if found.setdefault(each["name"], each) is not each:
                raise InputError(f"config: {kind} has two entries named {each['name']!r}")
    return found


def _expand_series(entry: Entry) -> Iterator[Entry]:
    for parameters, varied in grid(entry.get("parameters", {}), entry["name"]):
        name = "-".join([entry["name"], *map(in_file_name, varied.values())])
        own = {"name": name, "parameters": parameters, "series": entry["name"]}
        yield entry | (own if varied else {})


def grid(values: Mapping[str, Any], where: str) -> Iterator[tuple[Entry, Entry]]:
    """Yield each combination of the values that are lists, as all values and those that vary.

    `{"a": [1, 2], "b": 3}` first gives `{"a": 1, "b": 3}` and `{"a": 1}`.
    """
    lists = {key: value for key, value in values.items() if isinstance(value, list)}
    for key, value in lists.items():
        if not value:
            raise InputError(f"config, {where}: the list of {key} is empty")
    for combination in itertools.product(*lists.values()):
        chosen = dict(zip(lists, combination, strict=True))
        yield {**values, **chosen}, chosen


def in_file_name(value: object) -> str:
    """Return a value as part of a file name, or its digest if it is long or has odd characters."""
    text = str(value)
    is_plain = re.fullmatch(r"[\w.+-]{1,24}", text)
    return text if is_plain else hashlib.sha256(text.encode()).hexdigest()[:8]


def named_graphs(names: Iterable[str], graphs: Mapping[str, Entry], key: str) -> list[str]:
    """Return the graphs that these names mean. A series stands for all of its sizes."""
    found = []
    for name in names:
        members = [each for each, entry in graphs.items() if name in (each, entry.get("series"))]
        check_named([] if members else [name], graphs, key)
        found += members
    return found


def thread_counts(threads: int | list[int]) -> list[int]:
    return sorted(threads) if isinstance(threads, list) else [threads]


@contextmanager
def located_errors(where: str) -> Iterator[None]:
    """Prefix each InputError of the block with the part of the config that it concerns."""
    try:
        yield
    except InputError as error:
        raise InputError(f"config, {where}: {error}") from None


def check_named(names: Iterable[str], known: Collection[str], key: str) -> None:
    for name in names:
        if name not in known:
            raise InputError(f"config, {key}: {name!r} is none of {', '.join(known)}")


def recipe(entry: Entry) -> Entry:
    """Return the part of a data set's entry that determines the prepared data."""
    return {key: value for key, value in sorted(entry.items()) if key not in _KEYS_OF_USE}


def runs_of(experiments: Iterable[str]) -> list[Path]:
    """Return the tables of timings in other experiments' results folders."""
    found = []
    for folder in experiments:
        if not (runs := sorted(Path(folder).expanduser().glob("runs/*/*/[!.]*.parquet"))):
            raise InputError(f"config, compare: {folder} holds no finished runs")
        found += runs
    return found


def gpus_wanted(device: str) -> int:
    """Return how many GPUs a kernel job asks for.

    The submit host cannot try the nodes' GPUs, so "auto" asks for one if CuPy is installed.
    """
    return int(device == "cuda" or (device == "auto" and find_spec("cupy") is not None))


def describe_violation(error: Any) -> str:
    """Return one line for jsonschema's ValidationError, whose own text quotes the whole schema."""
    where = " > ".join(
        f"entry {step + 1}" if isinstance(step, int) else step for step in error.absolute_path
    )
    problem = error.message
    if error.validator == "additionalProperties":
        known = list(error.schema["properties"])
        key = str(next(key for key in error.instance if key not in known))
        close = get_close_matches(key.lower(), known, 1)
        hint = f"Did you mean {close[0]!r}?" if close else f"Known: {', '.join(known)}."
        problem = f"unknown key {key!r}. {hint}"
    elif error.validator == "pattern":
        problem = f"{error.instance!r} will not do. {error.schema['description']}"
    return f"config{', ' + where if where else ''}: {problem}"
