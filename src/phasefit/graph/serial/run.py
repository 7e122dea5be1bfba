"""Compiles a whole program, and calls it on a graph with as little Python as possible."""

import ctypes
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any

import numpy as np

from phasefit import memory, progress
from phasefit.graph import backend, layouts
from phasefit.graph.operators.translation import Translation
from phasefit.graph.serial import boundary
from phasefit.graph.serial.operators import WholeProgram
from phasefit.graph.storage import Adjacency, Graph
from phasefit.translate.llvm import native

# With this kind of prototype, ctypes keeps the GIL and raises what `poll` has raised.
_RUN = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object)
_SURELY_FITS = 1 << 16  # Vertices and edges.


class SerialProgram:
    """A translation for one thread. It is compiled when first called, for each type of weight."""

    def __init__(self, code: Translation, parameters: list[str]) -> None:
        self.code, self._parameters = code, parameters
        self._compiled: dict[int, _Compiled] = {}  # By the bytes of a weight.
        self.is_compiled = False
        self._rows = boundary.rows_read(code)
        self._array_parameters = {p: n for p, n in code.parameters.items() if n in code.arrays}
        made = boundary.passed_arrays(code)[len(code.captured_arrays) :]
        self._made = [code.arrays[name] for name in made]

    def __call__(
        self, graph: Graph, arguments: dict[str, Any], poll: Callable[[], None] | None = None
    ) -> Any:
        """The answer for `arguments`, which `Program.bind` has made.

        `poll` is called every few milliseconds, and may raise. Without it, a long run shows a bar.
        """
        code = self.code
        if code.undirected and graph.directed:
            graph = layouts.layout(graph, "symmetric").rows
        rows = graph.outgoing
        weights, vertices, edges = rows.weights, len(graph.ids), len(rows.neighbors)
        weight_bytes = weights.itemsize if code.reads_weights and weights is not None else 0
        compiled = self._compiled.get(weight_bytes) or self._compile(weight_bytes)
        if vertices + edges > _SURELY_FITS:
            needed = compiled.vertex_bytes * vertices + compiled.edge_bytes * edges
            memory.require(needed, "A run on this graph")

        bar = _LateBar()
        bar.name = code.name
        given = [poll or bar, graph.directed, rows.offsets, rows.neighbors, weights]
        if len(self._rows) > 3:
            incoming = _incoming(graph) if graph.directed else rows
            given += incoming.offsets, incoming.neighbors, incoming.weights
            if "in_edges" in self._rows:
                given.append(layouts.layout(graph, "plain").incoming_edges)
        if self._array_parameters:
            arguments = arguments | self._checked_arrays(graph, arguments)
        given += arguments.values()
        if code.captured_arrays:
            given += map(np.ascontiguousarray, code.captured_arrays.values())
        for kind in self._made:
            given.append(np.empty(backend.shape_of(kind, vertices, edges), kind.dtype))
        try:
            answer = compiled.run(tuple(given))
        finally:
            if bar.opened:
                bar.opened.close()
        if type(answer) is tuple:
            return answer if code.returns_tuple else answer[0]
        if answer == boundary.OUT_OF_MEMORY:
            raise MemoryError(f"{code.name} could not allocate its arrays for this graph")
        raise backend.failure_of(code, answer)

    def _checked_arrays(self, graph: Graph, arguments: Mapping[str, Any]) -> dict[str, np.ndarray]:
        code, arrays = self.code, {}
        for parameter, name in self._array_parameters.items():
            array = arguments[parameter]
            backend.check_length(parameter, array, code.arrays[name], graph)
            is_changed = name in code.written or name in code.results
            arrays[parameter] = array.copy() if is_changed else array
        return arrays

    def _compile(self, weight_bytes: int) -> "_Compiled":
        weight_type = np.dtype(f"f{weight_bytes}") if weight_bytes else None
        compiled = _Compiled(WholeProgram(self.code, self._parameters, weight_type))
        self.is_compiled = True
        return self._compiled.setdefault(weight_bytes, compiled)


def _incoming(graph: Graph) -> Adjacency:
    """The runtime keeps a graph's incoming rows in its plain layout, where there is one."""
    has_layout = "incoming" not in vars(graph) and layouts.is_built(graph, "plain")
    return (layouts.layout(graph, "plain").rows if has_layout else graph).incoming


class _Compiled:
    def __init__(self, renderer: WholeProgram) -> None:
        self._module = native.Program(renderer.text(), native.host())
        self.run = _RUN(self._module.address("run"))
        self.vertex_bytes = renderer.boundary.bytes_for_each("vertex", "zeroed")
        self.edge_bytes = renderer.boundary.bytes_for_each("edge")


class _LateBar:
    """A poll that sets up the progress bar when it is first called, which most runs never do."""

    name = ""
    opened: ExitStack | None = None

    def __call__(self) -> None:
        if self.opened is None:
            self.opened = ExitStack()
            self.opened.enter_context(progress.if_slow(self.name))
        progress.pulse()
