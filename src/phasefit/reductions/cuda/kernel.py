"""Compiles a loop for the GPU, with the first register budget under which nothing spills."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from phasefit import device
from phasefit.device import nvrtc
from phasefit.errors import DeviceError
from phasefit.reductions.cuda.access_analysis import AccessAnalysis
from phasefit.reductions.cuda.options import REGISTER_BUDGETS, Options
from phasefit.reductions.cuda.plan import best_plan
from phasefit.reductions.cuda.run import Run
from phasefit.reductions.cuda.source import Source
from phasefit.reductions.cuda.workspace import Workspace
from phasefit.reductions.loop import Arguments, Loop

# Without a card, source is written for an A100.
_USUAL_CARD = "sm_80", 163 << 10
# A plan that reserves more than this of a thread's 128 registers is not worth compiling.
_MOST_RESERVED_REGISTERS = 80


class CudaKernel:
    """A `reductions.loop.Kernel` for the GPU."""

    def __init__(self, loop: Loop, options: Mapping[str, Any]) -> None:
        self._loop, self._options = AccessAnalysis(**vars(loop)), Options.of(options)
        self._sources: dict[tuple[str, int], Source] = {}

    def space(self) -> dict[str, Sequence[Any]]:
        return Options.space()

    def source(self, arguments: Arguments, rows: range) -> str:
        return self._source().text

    def explain(self, arguments: Arguments, rows: range) -> list[str]:
        return list(self._source().plan.describe())

    def compile(self, arguments: Arguments, rows: range) -> None:
        device.gpu().compile(self._source().text)

    def run(self, arguments: Arguments, rows: range) -> dict[str, np.ndarray]:
        return Run(self.workspace(arguments, rows), arguments).totals(on_card_too=True)

    def workspace(self, arguments: Arguments, rows: range) -> Workspace:
        """Return the workspace for any arguments of these shapes, on the same devices."""
        return Workspace(device.gpu(), self._source(), arguments, rows)

    def _source(self) -> Source:
        card = _USUAL_CARD
        with contextlib.suppress(DeviceError):
            properties = device.gpu().properties
            card = properties.architecture, properties.shared_bytes_per_block
        if card not in self._sources:
            self._sources[card] = self._fitting_source(*card)
        return self._sources[card]

    def _fitting_source(self, architecture: str, shared_bytes: int) -> Source:
        for budget in REGISTER_BUDGETS:
            source = Source(best_plan(self._loop, self._options, budget, shared_bytes))
            if budget.capped and source.reserved_registers > _MOST_RESERVED_REGISTERS:
                continue
            if not _spills(source, architecture):
                break
        return source


def _spills(source: Source, architecture: str) -> bool:
    try:
        nvrtc.version()
    except DeviceError:
        return False  # The source can still be shown.
    return bool(nvrtc.compile_cubin(source.text, architecture).spilled_bytes)
