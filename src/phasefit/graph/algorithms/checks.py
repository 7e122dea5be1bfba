"""What the verifiers share. They use NumPy and SciPy alone, never the engine."""

from typing import TYPE_CHECKING

import numpy as np

from phasefit.graph.storage import Graph

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class WrongAnswerError(AssertionError):
    """A result that breaks one of its algorithm's invariants."""


def expect(graph: Graph, holds: np.ndarray, invariant: str) -> None:
    """Raise WrongAnswerError, naming the first vertex at which `holds` is false."""
    if not holds.all():
        raise WrongAnswerError(
            f"expected that {invariant}, which fails at {np.count_nonzero(~holds)} of "
            f"{graph.num_vertices} vertices, first at id {graph.ids[np.argmin(holds)]}"
        )


def edge_ends(graph: Graph) -> tuple[np.ndarray, np.ndarray]:
    """The index of each stored edge's tail and head."""
    vertices = np.arange(graph.num_vertices, dtype=np.int32)
    return np.repeat(vertices, graph.outgoing.degrees), graph.outgoing.neighbors


def unweighted(graph: Graph) -> "csr_array":
    """The adjacency matrix with a 1 for every edge."""
    matrix = graph.to_scipy()
    matrix.data = np.ones(matrix.nnz)
    return matrix
