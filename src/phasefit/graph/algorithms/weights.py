"""Refusing the weights that an algorithm cannot use."""

import numpy as np

from phasefit import threads
from phasefit.errors import InputError
from phasefit.graph.storage import Graph


def refuse_negative_weights(graph: Graph, algorithm: str, zero_too: bool = False) -> None:
    """Raise InputError, naming an edge, if a weight is negative or, with `zero_too`, is zero."""
    rows = graph.outgoing
    if rows.weights is None:
        return
    if "least weight" not in graph.cache:
        graph.cache["least weight"] = _least(rows.weights)
    least = graph.cache["least weight"]
    if least < 0 or (zero_too and least == 0):
        edge = rows.weights.argmin()
        tail = np.searchsorted(rows.offsets, edge, side="right") - 1
        raise InputError(
            f"{algorithm} needs weights {'above zero' if zero_too else 'of zero or more'}, and the "
            f"edge {graph.ids[tail]} -> {graph.ids[rows.neighbors[edge]]} weighs {least:g}. "
            f"Change the {'zero or ' * zero_too}negative weights, or build the graph without them."
        )


def _least(weights: np.ndarray) -> float:
    parts = threads.in_slices(lambda a, b: weights[a:b].min(initial=np.inf), len(weights), 1 << 20)
    return min(parts)
