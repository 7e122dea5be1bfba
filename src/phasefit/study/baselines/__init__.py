"""Baselines: other implementations of an algorithm, timed beside ours on the same data.

A baseline gets the data in its own format, and that conversion is not timed. Its first run warms it
up and gives the answer that is compared with ours.
"""

import functools
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from phasefit import user_code
from phasefit.files import StrPath
from phasefit.registry import accepted
from phasefit.study import answers
from phasefit.study.baselines import commands, libraries
from phasefit.study.baselines.forms import Forms
from phasefit.study.baselines.runs import Run, UnsupportedError, in_process
from phasefit.study.cases import Case
from phasefit.study.config import Entry
from phasefit.study.job import log, use_threads
from phasefit.study.race import Contender


class Baselines:
    """The config's baseline `entries` on one data set.

    Use it in a `with` block. The files that it writes lie beside `output` until the block ends.
    """

    def __init__(self, entries: Sequence[Entry], data: Any, output: StrPath) -> None:
        Path(output).parent.mkdir(parents=True, exist_ok=True)
        self._scratch = TemporaryDirectory(prefix=".baselines-", dir=Path(output).parent)
        self._entries, self._forms = entries, Forms(data, Path(self._scratch.name))

    def __enter__(self) -> "Baselines":
        return self

    def __exit__(self, *_: object) -> None:
        self._scratch.cleanup()

    def contenders(self, case: Case, thread_counts: Sequence[int]) -> list[Contender]:
        """Return a contender for each baseline that supports the case, and each thread count."""
        found = []
        for entry in self._entries:
            try:
                found += [self._contender(entry, case, threads) for threads in thread_counts]
            except UnsupportedError as reason:
                log.warning("%s is left out of %s: %s", entry["name"], case.algorithm.name, reason)
        return found

    def _contender(self, entry: Entry, case: Case, threads: int) -> Contender:
        run = self._run(entry, case, threads)
        use_threads(threads)
        agrees = _agrees(run, case)
        if agrees is False:
            log.warning("%s and %s give different answers.", entry["name"], case.algorithm.name)
        labels = {**case.labels, "system": entry["name"], "device": "cpu", "agrees": agrees}
        return Contender(run.time, threads, labels)

    def _run(self, entry: Entry, case: Case, threads: int) -> Run:
        forms, algorithm = self._forms, entry.get("like", case.algorithm.name)
        if "command" in entry:
            return commands.user_command(entry, forms, case, threads)
        if "function" in entry:
            function = user_code.load(entry["function"])
            arguments = case.arguments
            if entry["format"] in ("igraph", "scipy"):
                arguments = forms.by_position(case)
            arguments = accepted(function, {**arguments, "threads": threads})
            return in_process(
                functools.partial(function, forms.in_memory(entry["format"]), **arguments)
            )
        if entry["name"] == "gap":
            return commands.gap(Path(entry["folder"]).expanduser(), algorithm, forms, case, threads)
        return libraries.run(entry["name"], algorithm, forms, case)


def _agrees(run: Run, case: Case) -> bool | None:
    """Run a baseline once. Return whether its answer is ours, or None if that cannot be told."""
    found, expected = run.answer(), case.answer
    if found is None or case.algorithm.gives_path:  # Of equally short paths, any will do.
        return None
    if hasattr(case.data, "ids"):
        found = answers.with_gaps_filled(answers.by_vertex(found, case.data.ids), expected)
    if run.compare:
        return bool(run.compare(found, expected))
    labels = case.algorithm.description.gives == "labels"
    return answers.agree(found, expected, labels, run.rtol)
