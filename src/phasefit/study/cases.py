"""A case is an algorithm with its arguments on one data set. It can run under any choice."""

import functools
import json
from collections.abc import Mapping
from typing import Any

from phasefit import device as devices
from phasefit.registry import Algorithm, accepted
from phasefit.results import OURS
from phasefit.results.pipeline import AUTOTUNED
from phasefit.study import answers, race
from phasefit.study.job import use_threads


def device_of(algorithm: Algorithm, device: str) -> str:
    """Return the device that an algorithm really runs on. One that cannot use a GPU gets "cpu"."""
    takes_device = "device" in algorithm.parameters
    is_cpu_only = "schedule" in algorithm.parameters and algorithm.program is None
    return devices.resolve(device) if takes_device and not is_cpu_only else "cpu"


class Case:
    """Runs an algorithm once when created, and checks every later answer against that `answer`.

    The first answer is verified if the algorithm has a verifier. A *choice* is AUTOTUNED, a graph
    program's schedule, or a reduction's options as JSON. `work` is the number of edges or rows in a
    run, unless the algorithm counts its own. `labels` go into each timing's row.
    """

    def __init__(
        self,
        algorithm: Algorithm,
        data: Any,
        device: str,
        arguments: Mapping[str, Any],
        work: int,
        **labels: Any,
    ) -> None:
        self.algorithm, self.data, self.device = algorithm, data, device_of(algorithm, device)
        self.arguments = {**algorithm.description.trial, **arguments}
        self.answer = self.run(AUTOTUNED)
        if algorithm.description.verify:
            self._verify(self.answer, AUTOTUNED)
        if count := algorithm.description.work:
            work = int(count(data, self.answer, **accepted(count, self.arguments)))
        self.labels = {"work": work, "label": algorithm.label, **labels}

    def run(self, choice: str) -> Any:
        """Run under a choice, and return the answer."""
        answer = answers.of(self.algorithm, self.call(choice))
        return answers.by_vertex(answer, self.data.ids) if hasattr(self.data, "ids") else answer

    def call(self, choice: str) -> functools.partial:
        """Return a run under a choice with all its arguments bound, ready to be timed."""
        how: dict[str, Any] = {"schedule": None if choice == AUTOTUNED else choice}
        if choice.startswith("{"):
            how = {"options": json.loads(choice) or None}
        return self.algorithm.call(self.data, self.device, self.arguments, **how)

    def contender(self, choice: str, threads: int, **labels: Any) -> race.Contender:
        """Return a contender for a race. It is run once to check its answer and warm it up."""
        use_threads(threads)
        self._check(self.run(choice), choice)
        labels = {**self.labels, "system": OURS, "device": self.device, "choice": choice, **labels}
        return race.Contender(race.timer(lambda: self.call(choice)), threads, labels)

    def _check(self, answer: Any, choice: str) -> None:
        """Raise if an answer is wrong. Only one that differs from the first is verified."""
        algorithm = self.algorithm
        agrees = answers.agree(answer, self.answer, algorithm.description.gives == "labels")
        if algorithm.description.verify and not agrees:
            self._verify(answer, choice)
        elif agrees is False and (algorithm.program or algorithm.is_reduction):
            raise AssertionError(
                f"{algorithm.name} gives one answer under {AUTOTUNED} and another under {choice}. "
                "If both may be right, give it a verifier with phasefit.describe."
            )

    def _verify(self, answer: Any, choice: str) -> None:
        try:
            self.algorithm.verify(self.data, answer, **self.arguments)
        except AssertionError as error:
            error.args = (f"{self.algorithm.name} is wrong under {choice}: {error}",)
            raise
