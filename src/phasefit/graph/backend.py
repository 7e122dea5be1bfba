"""The interface between the engine and its two back ends, `graph.cpu` and `graph.cuda`.

The engine describes a run as a `Job`. `Backend.start` turns that into a `Run`, which is either
taken to its end or, for tracing and tuning, advanced a few iterations at a time.
"""

import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, Protocol, cast

import numpy as np

from phasefit.errors import InputError
from phasefit.graph.layouts import Layout
from phasefit.graph.operators import nodes
from phasefit.graph.operators.flattening import extent_name
from phasefit.graph.operators.translation import Translation
from phasefit.graph.schedule.features import FEATURES
from phasefit.graph.schedule.patterns import PER_ITERATION
from phasefit.graph.schedule.policy import Policy
from phasefit.graph.storage import Graph

if TYPE_CHECKING:
    from phasefit.graph.programs import Program

# One iteration of a trace. Its time includes converting the frontier, but not choosing a schedule.
TRACE_RECORD = np.dtype(
    [
        ("seconds", np.float64),
        ("features", np.float32, len(FEATURES)),
        ("choice", np.int32, len(PER_ITERATION)),
        ("operator", np.int32),
    ],
    align=True,
)
# A failed run reports the number of one of the program's checks, from 1, or one of these.
LEVELS_OVERFLOW = -1
TABLE_OVERFLOW = 2**31 - 1  # Only on a GPU, where `g.table()` is a hash table.


def shape_of(kind: nodes.Storage, vertices: int, edges: int) -> tuple[int, ...]:
    """Return the shape of an array that a program makes, on a graph of this size."""
    if kind.scope == "edge":
        return (edges, kind.width) if kind.width > 1 else (edges,)
    return (vertices, kind.width) if len(kind.shape) > 1 else (vertices,)


def check_length(parameter: str, array: np.ndarray, kind: nodes.Storage, graph: Graph) -> None:
    """Raise InputError unless an argument that is aligned with the graph has the right length."""
    wanted = {"vertex": len(graph.ids), "edge": len(graph.outgoing.neighbors)}.get(kind.scope)
    if wanted not in (None, len(array)):
        raise InputError(
            f"{parameter} has {len(array):,} entries, and must have one for each "
            f"{'vertex' if kind.scope == 'vertex' else 'stored edge'}: {wanted:,}"
        )


def failure_of(code: Translation, number: int) -> Exception:
    """Return the exception for a run of `code` that failed with this number."""
    if number == TABLE_OVERFLOW:
        return ValueError(f"{code.name} set more than g.degree(v) + 1 entries of a table")
    if number == LEVELS_OVERFLOW:
        return ValueError(
            f"{code.name} pushed a vertex on its levels twice. `visited=` pushes the "
            "frontier by itself, and g.levels() in the loop empties the stack for each search."
        )
    check = code.checks[number - 1]
    return check.error(f"{check.where.file}, line {check.where.line}: {check.message}")


@dataclass(slots=True)
class Job:
    """One run of a program: what it runs on, and its schedule."""

    code: Translation
    layout: Layout
    # The scalar and the array arguments, by their names in `code` and in the layout's numbering.
    numbers: Mapping[str, float]
    inputs: Mapping[str, np.ndarray]
    policy: Policy
    choices: dict[str, str]  # The choices for the whole run: method, layout and parameters.
    features: np.ndarray  # The graph's features. The run adds those of each iteration.
    window: float = np.inf  # The first width of the priority window, as Δ in delta-stepping.

    def shape(self, array: str) -> tuple[int, ...]:
        if array in self.inputs:
            return self.inputs[array].shape
        rows = self.layout.rows
        return shape_of(self.code.arrays[array], len(rows.ids), len(rows.outgoing.neighbors))

    def frame(self) -> np.ndarray:
        """Return the driver's variables at its start. The back end adds the arrays' addresses."""
        words = np.zeros(len(self.code.slots), np.int64)
        self.write_frame(words)
        return words

    def write_frame(self, words: Any) -> None:
        """As `frame`, into a zeroed buffer of int64."""
        code, rows = self.code, self.layout.rows
        slots = code.slots
        words[slots[nodes.NUM_VERTICES.name]] = len(rows.ids)
        words[slots[nodes.NUM_EDGES.name]] = len(rows.outgoing.neighbors)
        words[slots[nodes.DIRECTED.name]] = rows.directed
        for name, number in self.numbers.items():
            if code.dtype(name).kind == "f":
                struct.pack_into("d", words, 8 * slots[name], number)
            else:
                words[slots[name]] = number
        for name, array in self.inputs.items():
            for axis, size in enumerate(array.shape):
                if extent_name(name, axis) in slots:
                    words[slots[extent_name(name, axis)]] = size

    def answer(self, frame: Any, arrays: Mapping[str, Any]) -> Any:
        """Return the program's result, given its final frame and its result arrays by name."""
        code = self.code
        values: Sequence[Any] = [
            arrays[name]
            if name in arrays
            else struct.unpack_from(code.dtype(name).char, frame, 8 * code.slots[name])[0]
            for name in code.results
        ]
        return tuple(values) if code.returns_tuple else values[0]

    def failure(self, number: int) -> Exception:
        return failure_of(self.code, number)


class Run(Protocol):
    """A job in progress. It is paused before an iteration, or has finished."""

    @property
    def finished(self) -> bool: ...

    def finish(self) -> None:
        """Run all remaining iterations as the policy chooses."""

    def advance(self, iterations: int, choice: np.ndarray | None = None) -> np.ndarray:
        """Run at most `iterations`, under `choice` if given, and return their TRACE_RECORDs."""

    def snapshot(self) -> object:
        """Return a copy of all the state that iterations change."""

    def restore(self, snapshot: object) -> None:
        """Return to a snapshot of this run, any number of times."""

    def result(self) -> Any:
        """Return the finished run's answer on the host, aligned with the ids. This ends the run."""

    def result_on_device(self) -> Any:
        """As `result`, but a GPU's arrays stay on it, as CuPy arrays."""


class Backend(Protocol):
    def start(self, job: Job) -> Run:
        """Allocate what the job needs, and return its run before the first iteration."""

    def build(self, program: "Program") -> None:
        """Compile the program's usual kernels into the cache. This needs no graph."""


@cache
def backend(device: str) -> Backend:
    """Return the back end of "cpu" or "cuda"."""
    return cast(Backend, import_module(f"phasefit.graph.{device}"))
