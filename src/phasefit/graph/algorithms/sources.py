"""Sharing out the sources of a program that sums a search from each.

One search of a small graph has too little work in a step for several threads. So each thread
searches from sources of its own.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from phasefit import progress, threads
from phasefit.graph import tracing
from phasefit.graph.storage import Graph

_MOST_VERTICES = 1 << 20  # Each thread has arrays of its own.
_WORK_PER_CALL = 1 << 23  # Vertices and edges. An interrupt is noticed between calls.


def is_worth_sharing(graph: Graph, sources: Any) -> bool:
    many = isinstance(sources, list | np.ndarray) and len(sources) >= 2 * threads.count() > 2
    return many and graph.num_vertices <= _MOST_VERTICES and not tracing.is_on()


def sum_over(
    graph: Graph, sources: Sequence[Any], search: Callable[[Sequence[Any]], np.ndarray]
) -> np.ndarray:
    """The sum of `search(some)` over parts of the sources. It should use one thread."""
    team, total = threads.count(), np.zeros(graph.num_vertices)
    size = team * (_WORK_PER_CALL // (graph.num_vertices + graph.num_edges + 1) + 1)
    with progress.if_slow("searches"):
        for start in range(0, len(sources), size):
            batch = sources[start : start + size]
            total += sum(threads.in_parallel(search, [batch[first::team] for first in range(team)]))
            progress.report(start + len(batch), "sources", len(sources))
    return total
