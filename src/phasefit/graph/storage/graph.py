"""The graph that every algorithm takes."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from phasefit.device.cpu import jit
from phasefit.errors import InputError
from phasefit.files import StrPath
from phasefit.graph.storage import prepared
from phasefit.graph.storage.adjacency import Adjacency, transpose
from phasefit.graph.storage.edge_list import EdgeList, require_room

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class Graph:
    """An immutable graph. Make one with `graph.read`, `from_scipy` or `from_edges`.

    Inside, a vertex is its position in `ids`. Self-loops stay, parallel edges collapse to the
    lightest, and an undirected edge is stored at both of its ends.
    """

    def __init__(self, ids: np.ndarray, outgoing: Adjacency, directed: bool) -> None:
        ids.flags.writeable = False
        self.ids = ids
        self.outgoing = outgoing
        self.directed = bool(directed)
        self.cache: dict[Any, Any] = {}  # The engines' derived layouts and device copies.

    @classmethod
    def from_edges(
        cls,
        sources: ArrayLike,
        targets: ArrayLike,
        weights: ArrayLike | None = None,
        num_vertices: int | None = None,
        directed: bool = True,
        *,
        ids: ArrayLike | None = None,
    ) -> "Graph":
        """Build a graph from the integer ids at the two ends of each edge.

        Its vertices are 0 to `num_vertices` - 1, or `ids`, or else those on an edge.
        """
        sources, targets = _integers(sources, "sources"), _integers(targets, "targets")
        weights = None if weights is None else _reals(weights)
        if any(other.shape != sources.shape for other in (targets, weights) if other is not None):
            raise InputError("sources, targets and weights must have the same length")
        if num_vertices is not None:
            if ids is not None or num_vertices < 0:
                raise InputError("give either ids, or a num_vertices that is not negative")
            require_room(num_vertices, len(sources), weights is not None)
            ids = np.arange(num_vertices)
        elif ids is not None:
            ids = np.unique(_integers(ids, "ids").astype(np.int64))
        edges = EdgeList()
        edges.append(sources, targets, weights)
        return cls(*edges.into_rows(ids, directed), directed)

    @classmethod
    def from_scipy(cls, matrix: Any, directed: bool = True) -> "Graph":
        """Build a graph from a square SciPy or CuPy sparse matrix.

        Each stored entry (i, j), a zero too, is an edge from i to j with that weight.
        """
        if type(matrix).__module__.startswith("cupyx"):
            matrix = matrix.get()
        if not hasattr(matrix, "tocoo"):
            raise InputError(
                f"expected a sparse matrix, not {type(matrix).__name__}. "
                "Convert it with scipy.sparse.csr_array."
            )
        if len(matrix.shape) != 2 or matrix.shape[0] != matrix.shape[1]:
            raise InputError(f"a graph's matrix must be square, and this one is {matrix.shape}")
        require_room(matrix.shape[0], matrix.nnz, weighted=True)
        entries = matrix.tocoo()
        rows, columns, values = entries.row, entries.col, entries.data
        if matrix.format == "bsr" or values.dtype == bool:  # Block padding and False are no edges.
            rows, columns, values = (array[values != 0] for array in (rows, columns, values))
        weights = None if values.dtype == bool else values
        return cls.from_edges(rows, columns, weights, matrix.shape[0], directed)

    @classmethod
    def load(cls, path: StrPath, verify: bool = True) -> "Graph":
        """Map a file that `save` wrote. Without `verify`, pages are read only as they are used."""
        facts, arrays = prepared.read(path, verify)

        def side(name: str) -> Adjacency:
            offsets, neighbors = arrays[f"{name}.offsets"], arrays[f"{name}.neighbors"]
            return Adjacency(offsets, neighbors, arrays.get(f"{name}.weights"))

        graph = cls(arrays["ids"], side("outgoing"), facts["directed"])
        graph.num_edges = facts["num_edges"]
        if graph.directed:
            graph.incoming = side("incoming")
        return graph

    def save(self, path: StrPath) -> None:
        """Write the prepared form: one file, with both directions, that loads by memory map."""
        arrays = {"ids": self.ids}
        for side in ("outgoing", "incoming") if self.directed else ("outgoing",):
            arrays |= {f"{side}.{name}": part for name, part in getattr(self, side).arrays.items()}
        prepared.write(path, {"directed": self.directed, "num_edges": self.num_edges}, arrays)

    def to_scipy(self) -> "csr_array":
        """A copy as a float64 matrix in the order of `ids`. An edge without a weight is a 1."""
        from scipy.sparse import csr_array

        rows = self.outgoing
        size = len(rows.neighbors)
        values = np.ones(size) if rows.weights is None else rows.weights.astype(np.float64)
        index = np.int32 if size < 2**31 else np.int64
        parts = values, rows.neighbors.astype(index), rows.offsets.astype(index)
        return csr_array(parts, shape=(self.num_vertices, self.num_vertices))

    @property
    def num_vertices(self) -> int:
        return len(self.ids)

    @cached_property
    def num_edges(self) -> int:
        """The number of edges. An undirected edge counts once."""
        stored = len(self.outgoing.neighbors)
        if self.directed:
            return stored
        return (stored + _count_self_loops(self.outgoing.offsets, self.outgoing.neighbors)) // 2

    @property
    def weighted(self) -> bool:
        return self.outgoing.weights is not None

    @cached_property
    def incoming(self) -> Adjacency:
        return transpose(self.outgoing) if self.directed else self.outgoing

    def index_of(self, vertex: Any) -> int:
        """The position in `ids` of one of the graph's own vertex ids."""
        if not isinstance(vertex, int | float | np.integer | np.floating) or vertex % 1 != 0:
            raise InputError(f"a vertex id is an integer, not {vertex!r}")
        if not self.num_vertices:
            raise InputError(f"the graph has no vertex {vertex}: it is empty")
        wanted, first, last = int(vertex), int(self.ids[0]), int(self.ids[-1])
        if first <= wanted <= last:
            if last - first + 1 == len(self.ids):
                return wanted - first
            index = int(self.ids.searchsorted(wanted))
            if self.ids[index] == wanted:
                return index
        raise InputError(
            f"the graph has no vertex {vertex}. "
            f"Its {self.num_vertices:,} ids lie between {first} and {last}."
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy shares the rows that exist, and starts with an empty cache."""
        built = {name: vars(self)[name] for name in ("incoming", "num_edges") if name in vars(self)}
        return Graph, (self.ids, self.outgoing, self.directed), built

    def __repr__(self) -> str:
        kind = ("directed" if self.directed else "undirected") + ", weighted" * self.weighted
        return f"<Graph of {self.num_vertices:,} vertices and {self.num_edges:,} edges, {kind}>"


def _integers(values: ArrayLike, name: str) -> np.ndarray:
    array = np.asarray(values)
    if array.ndim != 1:
        raise InputError(f"{name} must have one dimension, not the shape {array.shape}")
    if array.dtype.kind == "i":
        return array
    if array.dtype.kind in "uf":
        with np.errstate(invalid="ignore"):
            converted = array.astype(np.int64)
        if np.array_equal(converted, array):
            return converted
    raise InputError(f"{name} must be integers below 2^63, and these {array.dtype} values are not")


def _reals(values: ArrayLike) -> np.ndarray:
    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise InputError(f"weights must be real numbers, not {array.dtype}")
    return array


@jit(nogil=True)
def _count_self_loops(offsets: np.ndarray, neighbors: np.ndarray) -> int:
    loops = 0
    for vertex in range(len(offsets) - 1):
        for neighbor in neighbors[offsets[vertex] : offsets[vertex + 1]]:
            loops += neighbor == vertex
    return loops
