"""Baselines that are programs: a user's command, and the GAP Benchmark Suite."""

import os
import re
import shlex
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from phasefit.errors import InputError
from phasefit.study.baselines.forms import FROM_ONE, Forms, has_whole_weights
from phasefit.study.baselines.runs import Run, require
from phasefit.study.cases import Case
from phasefit.study.config import Entry

_UNITS_S = {"s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_PLACEHOLDER = re.compile(r"\{(\w+)\}")

_GAP_PROGRAMS = {
    "bfs": "bfs",
    "sssp": "sssp",
    "pagerank": "pr",
    "connected_components": "cc",
    "betweenness": "bc",
    "triangles": "tc",
}
# What a program prints of its answer when asked with -a, and the same count from our answer.
_GAP_SUMMARIES: dict[str, tuple[str, Callable[[np.ndarray], Any]]] = {
    "bfs": (r"BFS Tree has (\d+) nodes", lambda hops: np.sum(hops >= 0)),
    "sssp": (r"SSSP Tree reaches (\d+) nodes", lambda distances: np.sum(distances < np.inf)),
    "connected_components": (r"There are (\d+) components", lambda ids: len(np.unique(ids))),
}
_GAP_RESOLUTION_S = 1e-5
_DELTAS = [2**power for power in range(15)]


def user_command(entry: Entry, forms: Forms, case: Case, threads: int) -> Run:
    """Return the run of a command in the config. It has no shell, so a value is always one word."""
    answer_file = forms.folder / "answer.txt"
    values = forms.by_position(case, first=int(entry["format"] in FROM_ONE))
    if start := case.algorithm.start:
        values["source"] = values[start]
    values |= {"file": forms.file(entry["format"]), "threads": threads, "answer": answer_file}

    def value(match: re.Match[str]) -> str:
        if match[1] not in values:
            known = ", ".join(f"{{{name}}}" for name in values)
            raise InputError(f"baseline {entry['name']}: {match[0]} is none of {known}")
        given = values[match[1]]
        return ",".join(map(str, given)) if isinstance(given, list) else str(given)

    words = [_PLACEHOLDER.sub(value, word) for word in shlex.split(entry["command"])]

    def time() -> float:
        return reported(words, entry["time"], threads)[-1] * _UNITS_S[entry.get("unit", "s")]

    def answer() -> Any:
        answer_file.unlink(missing_ok=True)
        time()
        return np.loadtxt(answer_file) if "{answer}" in entry["command"] else None

    return Run(time, answer, rtol=1e-5)  # Programs commonly print six digits.


def reported(words: Sequence[str], pattern: str, threads: int) -> list[float]:
    """Run a program, and return the number in each match of `pattern` in what it prints."""
    # It gets OpenMP's defaults, under which its threads spin as phasefit's do.
    variables = {name: value for name, value in os.environ.items() if name != "OMP_WAIT_POLICY"}
    variables |= {f"{library}_NUM_THREADS": str(threads) for library in ("OMP", "OPENBLAS", "MKL")}
    ran = subprocess.run(
        words,
        env=variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    printed = f"It printed:\n{ran.stdout[-2000:]}"
    if ran.returncode:
        raise InputError(f"{shlex.join(words)} ended with status {ran.returncode}. {printed}")
    try:
        times = [float(number) for number in re.findall(pattern, ran.stdout, re.MULTILINE)]
    except ValueError:
        times = []
    if not times:
        raise InputError(f"{shlex.join(words)} gave no number for `{pattern}`. {printed}")
    return times


def gap(binaries: Path, algorithm: str, forms: Forms, case: Case, threads: int) -> Run:
    """Return the run of one of GAP's programs. Only a summary of its answer can be compared."""
    require(algorithm in _GAP_PROGRAMS, "GAP does not have it")
    arguments = forms.by_position(case)
    plain = not (arguments.get("weighted") or arguments.get("personalization"))
    require(plain and arguments.get("damping", 0.85) == 0.85, "GAP does not have these options")
    if algorithm == "triangles":
        require(not forms.data.directed, "GAP counts triangles only in undirected graphs")
    program = Gap(binaries, forms, threads)
    source = np.ravel(arguments[start])[0] if (start := case.algorithm.start) else None
    if algorithm == "sssp":
        require(has_whole_weights(forms.data), "GAP needs whole weights")
        program.tune_delta(source)
    limits = {name: arguments[name] for name in ("max_iter", "tol") if name in arguments}

    def time() -> float:
        return program.times(algorithm, source, 1, **limits)[0]

    if algorithm not in _GAP_SUMMARIES or not isinstance(case.answer, np.ndarray):
        return Run(time, lambda: None)
    pattern, count = _GAP_SUMMARIES[algorithm]
    words = [*program.command(algorithm, source, trials=1), "-a"]
    return Run(
        time,
        lambda: reported(words, pattern, threads)[-1],
        compare=lambda theirs, ours: theirs == count(ours),
    )


class Gap:
    """GAP's programs on one graph. A source is a position in the graph's ids."""

    def __init__(self, binaries: Path, forms: Forms, threads: int) -> None:
        self._binaries, self._forms, self._threads = binaries, forms, threads
        self.delta = 1

    def times(self, algorithm: str, source: int | None, repeats: int, **limits: Any) -> list[float]:
        """Return the seconds that GAP reports for each trial, after one to warm up."""
        words = self.command(algorithm, source, repeats + 1, **limits)
        times = reported(words, r"Trial Time:\s*(\S+)", self._threads)
        return [max(time_s, _GAP_RESOLUTION_S / 2) for time_s in times[1:]]

    def command(
        self, algorithm: str, source: int | None, trials: int, max_iter: int = 20, tol: float = 0
    ) -> list[str]:
        options: dict[str, dict[str, Any]] = {
            "sssp": {"-d": self.delta},
            "pagerank": {"-i": max_iter, "-t": tol},
            "betweenness": {"-i": 1},
        }
        file = self._forms.file("weighted_gap" if algorithm == "sssp" else "gap")
        flags = options.get(algorithm, {}) | {"-f": file, "-n": trials, "-r": source}
        words = [str(word) for flag in flags.items() if flag[1] is not None for word in flag]
        return [str(self._binaries.absolute() / _GAP_PROGRAMS[algorithm]), *words]

    def tune_delta(self, source: int | None) -> None:
        """Set `delta` to the best power of two. The search stops when the time has doubled."""
        found: dict[int, float] = {}
        for self.delta in _DELTAS:
            found[self.delta] = min(self.times("sssp", source, 2))
            if found[self.delta] > 2 * min(found.values()):
                break
        self.delta = min(found, key=found.__getitem__)
