"""Graph algorithms that choose their traversal strategy at every iteration. See docs/graphs.md."""

from __future__ import annotations

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from phasefit.graph.algorithms.betweenness import betweenness
    from phasefit.graph.algorithms.bfs import bfs
    from phasefit.graph.algorithms.closeness import closeness
    from phasefit.graph.algorithms.components import connected_components
    from phasefit.graph.algorithms.cores import core_numbers
    from phasefit.graph.algorithms.label_propagation import label_propagation
    from phasefit.graph.algorithms.leiden import communities
    from phasefit.graph.algorithms.pagerank import pagerank
    from phasefit.graph.algorithms.shortest_path import shortest_path
    from phasefit.graph.algorithms.sssp import sssp
    from phasefit.graph.algorithms.strong_components import strong_components
    from phasefit.graph.algorithms.triangles import clustering, triangles
    from phasefit.graph.operators import EdgeArray, Operators, Vertex, VertexArray, Vertices
    from phasefit.graph.programs import Program, program
    from phasefit.graph.readers import read
    from phasefit.graph.storage import Graph
    from phasefit.graph.templates import Relaxation, Rounds, RoundTrip, Search, Template, run
    from phasefit.graph.tracing import traced

# A name's module is imported when the name is first used, so that a script loads only what it runs.
_NAMES_BY_MODULE = {
    "algorithms.betweenness": ("betweenness",),
    "algorithms.bfs": ("bfs",),
    "algorithms.closeness": ("closeness",),
    "algorithms.components": ("connected_components",),
    "algorithms.cores": ("core_numbers",),
    "algorithms.label_propagation": ("label_propagation",),
    "algorithms.leiden": ("communities",),
    "algorithms.pagerank": ("pagerank",),
    "algorithms.shortest_path": ("shortest_path",),
    "algorithms.sssp": ("sssp",),
    "algorithms.strong_components": ("strong_components",),
    "algorithms.triangles": ("clustering", "triangles"),
    "operators": ("EdgeArray", "Operators", "Vertex", "VertexArray", "Vertices"),
    "programs": ("Program", "program"),
    "readers": ("read",),
    "storage": ("Graph",),
    "templates": ("Relaxation", "Rounds", "RoundTrip", "Search", "Template", "run"),
    "tracing": ("traced",),
}
_MODULES = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}

__all__ = [
    "EdgeArray",
    "Graph",
    "Operators",
    "Program",
    "Relaxation",
    "RoundTrip",
    "Rounds",
    "Search",
    "Vertex",
    "VertexArray",
    "Vertices",
    "best_schedule",
    "betweenness",
    "bfs",
    "closeness",
    "clustering",
    "communities",
    "connected_components",
    "core_numbers",
    "label_propagation",
    "pagerank",
    "prepare",
    "program",
    "read",
    "run",
    "schedules",
    "shortest_path",
    "sssp",
    "strong_components",
    "traced",
    "triangles",
]


def prepare(graph: Graph, *algorithms: str | Program | Template, device: str = "auto") -> None:
    """Pay now for faster runs on this graph, by renumbering it for these algorithms.

    Without this, that is done once enough runs have been made to repay it. Other algorithms then
    build what they want at their next call.
    """
    from phasefit.graph import engine
    from phasefit.registry import TUNED

    for algorithm in algorithms or TUNED:
        engine.prepare(_program(algorithm), graph, device)


def schedules(
    algorithm: str | Program | Template, device: str = "auto", within: str = ""
) -> list[str]:
    """Every fixed schedule of an algorithm, or those that agree with the partial one `within`."""
    from phasefit import device as devices
    from phasefit.graph.schedule.text import every_schedule

    return every_schedule(_program(algorithm), devices.resolve(device), within)


def best_schedule(
    algorithm: str | Program | Template,
    graph: Graph,
    source: int | str | None = None,
    *,
    device: str = "auto",
    **arguments: Any,
) -> str:
    """The fastest fixed schedule for this graph. Racing them takes a few hundred runs.

    `arguments` go to the program by name.
    """
    from phasefit.graph.tuning import explain

    return explain.best_schedule(_program(algorithm), graph, source, device=device, **arguments)


def _program(algorithm: str | Program | Template) -> Program:
    from phasefit.graph import algorithms
    from phasefit.graph.templates import Template

    return algorithm.program if isinstance(algorithm, Template) else algorithms.program(algorithm)


def __getattr__(name: str) -> Any:
    """Import a public name. An algorithm that the registry finds need not be listed above."""
    if name in _MODULES:
        globals()[name] = getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
        return globals()[name]
    # `from phasefit.graph import engine` asks here first, and the registry is slow to read.
    if not name.startswith("__") and find_spec(f"{__name__}.{name}") is None:
        from phasefit.registry import ALGORITHMS

        if name in ALGORITHMS:
            return ALGORITHMS[name].run
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
