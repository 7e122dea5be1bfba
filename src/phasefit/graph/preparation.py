"""When a graph's derived forms are built: only once the work asked of it will repay them.

A renumbered layout costs dozens of runs, and a directed graph's incoming edges cost several. As in
the ski-rental problem, runs go without until the time that they have lost equals the price, which
at worst doubles the best total in hindsight. A call that will search from many sources counts in
advance. The prices are rough, and measured on the benchmark's graphs.
"""

import math

from phasefit.graph import layouts
from phasefit.graph.serial import handover
from phasefit.graph.storage import Graph

_LAYOUT_S_PER_EDGE, _LAYOUT_SAVES = 50e-9, 0.3  # Of a run's time.
_INCOMING_S_PER_EDGE, _INCOMING_SAVES = 8e-9, 0.3
_SEARCH_S_PER_EDGE = 4e-9
_SPENT = "seconds in runs"


def note_run(graph: Graph, seconds: float) -> None:
    graph.cache[_SPENT] = graph.cache.get(_SPENT, 0.0) + seconds


def has_had_runs(graph: Graph) -> bool:
    return _SPENT in graph.cache


def expect_many_runs(graph: Graph) -> None:
    note_run(graph, math.inf)
    handover.make_due()


def repays_layout(graph: Graph, name: str, searches: int) -> bool:
    """`searches` is how many the call at hand will make."""
    if layouts.is_built(graph, name):
        return True
    return _repays(graph, searches, _LAYOUT_S_PER_EDGE / _LAYOUT_SAVES) and layouts.fits(graph)


def repays_incoming(graph: Graph, searches: int) -> bool:
    if layouts.layout(graph, "plain").has_incoming:
        return True
    return _repays(graph, searches, _INCOMING_S_PER_EDGE / _INCOMING_SAVES)


def _repays(graph: Graph, searches: int, seconds_per_edge: float) -> bool:
    edges = len(graph.outgoing.neighbors)
    asked_s = graph.cache.get(_SPENT, 0.0) + searches * edges * _SEARCH_S_PER_EDGE
    return asked_s >= seconds_per_edge * edges
