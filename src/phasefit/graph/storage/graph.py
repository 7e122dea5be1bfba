"""The graph that every algorithm takes."""

import bisect
import warnings
from collections.abc import Hashable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from phasefit import progress
from phasefit.errors import InputError
from phasefit.files import StrPath
from phasefit.graph.storage import columns, names, prepared
from phasefit.graph.storage.adjacency import Adjacency, count_self_loops, transpose, unite
from phasefit.graph.storage.edge_list import (
    MERGES,
    EdgeList,
    check_parallel,
    refuse_overflow,
    require_room,
)

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class Graph:
    """An immutable graph. Make one with `graph.read`, `from_frame`, `from_edges` or `from_scipy`.

    Inside, a vertex is its position in `ids`, which ascend and are int64 or `str`. Self-loops stay,
    parallel edges are merged, and an undirected edge is stored at both of its ends.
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
        parallel: str = "min",
    ) -> "Graph":
        """Build a graph from the ids, integers or strings, at the two ends of each edge.

        Its vertices are 0 to `num_vertices` - 1, or `ids`, or else those on an edge. Repeated edges
        become one, whose weight is their "min", "max", "sum" or "count", as `parallel` says.
        """
        edges = EdgeList(parallel)
        tails, heads = columns.ids(sources, "sources"), columns.ids(targets, "targets")
        reals = None if weights is None else columns.weights(weights, "weights")
        if any(len(other) != len(tails) for other in (heads, reals) if other is not None):
            raise InputError("sources, targets and weights must have the same length")
        listed = None if ids is None else columns.ids(ids, "ids")
        if num_vertices is not None:
            if ids is not None or num_vertices < 0:
                raise InputError("give either ids, or a num_vertices that is not negative")
            require_room(num_vertices, len(tails), weights is not None)
            listed = np.arange(num_vertices)
        elif isinstance(listed, np.ndarray):
            listed = np.unique(listed.astype(np.int64))
        with progress.if_slow("build"):
            edges.append(tails, heads, reals)
            return cls(*edges.into_rows(listed, directed), directed)

    @classmethod
    def from_frame(
        cls,
        frame: Any,
        source: Hashable = "source",
        target: Hashable = "target",
        weight: Hashable | None = None,
        directed: bool = True,
        parallel: str = "min",
        *,
        ids: ArrayLike | None = None,
    ) -> "Graph":
        """Build a graph from a pandas DataFrame or an Arrow table with a row for each edge.

        `source`, `target` and `weight` name its columns. The rest is as in `from_edges`.
        """
        tails, heads = (
            columns.ids(columns.select(frame, name), f"the column {name!r}")
            for name in (source, target)
        )
        weights = None
        if weight is not None:
            weights = columns.weights(columns.select(frame, weight), f"the column {weight!r}")
        return cls.from_edges(tails, heads, weights, None, directed, ids=ids, parallel=parallel)

    @classmethod
    def from_scipy(cls, matrix: Any, directed: bool = True, parallel: str | None = None) -> "Graph":
        """Build a graph from a square SciPy or CuPy sparse matrix.

        Each stored entry (i, j), a zero too, is an edge from i to j with that weight. `parallel` is
        as in `from_edges`. Without it, duplicate entries keep the lightest, with a warning.
        A symmetric matrix holds an undirected edge at both ends, and those two count as one.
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
        tails, heads, values = entries.row, entries.col, entries.data
        if matrix.format == "bsr" or values.dtype == bool:  # Block padding and False are no edges.
            tails, heads, values = (array[values != 0] for array in (tails, heads, values))
        weights = None if values.dtype == bool else values
        merge = "min" if parallel is None else parallel
        if parallel in ("min", "max") or (
            parallel is None and getattr(matrix, "has_canonical_format", True)
        ):
            return cls.from_edges(tails, heads, weights, matrix.shape[0], directed, parallel=merge)
        graph = cls.from_edges(tails, heads, weights, matrix.shape[0], parallel=merge)
        if parallel is None and weights is not None and graph.num_edges < len(weights):
            warnings.warn(
                "the matrix has duplicate entries. SciPy adds them up, but the graph keeps the "
                'lightest. Choose with parallel="sum" or parallel="min".',
                stacklevel=2,
            )
        if directed:
            return graph
        if merge in ("sum", "count"):
            merge = "min" if _is_symmetric(graph) else "sum"
        return graph.undirected(merge)

    @classmethod
    def load(cls, path: StrPath, verify: bool = True) -> "Graph":
        """Map a file that `save` wrote. Without `verify`, pages are read only as they are used."""
        facts, arrays = prepared.read(path, verify)

        def side(name: str) -> Adjacency:
            offsets, neighbors = arrays[f"{name}.offsets"], arrays[f"{name}.neighbors"]
            return Adjacency(offsets, neighbors, arrays.get(f"{name}.weights"))

        ids = arrays.get("ids")
        if ids is None:
            ids = names.decode(arrays["names.text"], arrays["names.offsets"])
        graph = cls(ids, side("outgoing"), facts["directed"])
        graph.num_edges = facts["num_edges"]
        if graph.directed:
            graph.incoming = side("incoming")
        return graph

    def save(self, path: StrPath) -> None:
        """Write the prepared form: one file, with both directions, that loads by memory map."""
        if self.named:
            arrays = dict(zip(("names.text", "names.offsets"), names.encode(self.ids), strict=True))
        else:
            arrays = {"ids": self.ids}
        for side in ("outgoing", "incoming") if self.directed else ("outgoing",):
            arrays |= {f"{side}.{name}": part for name, part in getattr(self, side).arrays.items()}
        prepared.write(path, {"directed": self.directed, "num_edges": self.num_edges}, arrays)

    def undirected(self, parallel: str = "min") -> "Graph":
        """This graph without directions. Two opposite edges become one, as `parallel` says."""
        check_parallel(parallel)
        if not self.directed:
            return self
        require_room(self.num_vertices, 2 * self.num_edges, self.weighted, "An undirected graph")
        sides = self.outgoing, self.incoming
        if parallel == "count":
            sides = self.outgoing.without_weights(), self.incoming.without_weights()
        both_ways = unite(*sides, MERGES[parallel])
        if parallel == "sum" and self.weighted:
            refuse_overflow(self.ids, both_ways)
        return Graph(self.ids, both_ways, directed=False)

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
        return (stored + count_self_loops(self.outgoing)) // 2

    @property
    def named(self) -> bool:
        """Whether the ids are strings."""
        return self.ids.dtype.kind == "O"

    @property
    def weighted(self) -> bool:
        return self.outgoing.weights is not None

    @cached_property
    def incoming(self) -> Adjacency:
        return transpose(self.outgoing) if self.directed else self.outgoing

    def index_of(self, vertex: Any) -> int:
        """The position in `ids` of one of the graph's own vertex ids."""
        ids = self.ids
        if type(vertex) is int and 0 <= vertex < len(ids) and ids.item(vertex) == vertex:
            return vertex  # The usual case, in a tenth of the time.
        if self.named:
            return self._index_of_name(vertex)
        if not isinstance(vertex, int | float | np.integer | np.floating) or vertex % 1 != 0:
            raise InputError(f"a vertex id of this graph is an integer, not {vertex!r}")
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

    def parse_id(self, typed: str | int) -> str | int:
        """The id that a user means by what they typed on a command line or in a config."""
        if self.named:
            return str(typed)
        try:
            return int(typed)
        except ValueError:
            raise InputError(f"a vertex id of this graph is an integer, not {typed!r}") from None

    def _index_of_name(self, vertex: Any) -> int:
        if not isinstance(vertex, str):
            raise InputError(
                f"a vertex id of this graph is a string, such as {self.ids[0]!r}, not {vertex!r}"
            )
        index = bisect.bisect_left(self.ids, vertex)
        if index == len(self.ids) or self.ids[index] != vertex:
            nearest = " and ".join(map(repr, self.ids[max(index - 1, 0) : index + 1]))
            raise InputError(f"the graph has no vertex {vertex!r}. It would sort beside {nearest}.")
        return index

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy shares the rows that exist, and starts with an empty cache."""
        built = {name: vars(self)[name] for name in ("incoming", "num_edges") if name in vars(self)}
        return Graph, (self.ids, self.outgoing, self.directed), built

    def __repr__(self) -> str:
        kind = ("directed" if self.directed else "undirected") + ", weighted" * self.weighted
        return f"<Graph of {self.num_vertices:,} vertices and {self.num_edges:,} edges, {kind}>"


def _is_symmetric(graph: Graph) -> bool:
    """Whether every edge has an opposite one of the same weight, but for rounding."""
    there, back = graph.outgoing, graph.incoming
    return (
        np.array_equal(there.offsets, back.offsets)
        and np.array_equal(there.neighbors, back.neighbors)
        and (
            there.weights is None
            or back.weights is None
            or np.allclose(there.weights, back.weights, rtol=1e-6, atol=0)
        )
    )
