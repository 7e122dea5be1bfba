"""Declares what a program may call, for editors and type checkers. See docs/operators.md.

A driver is translated and never run by Python, so these classes have no instances. `lowering`
implements their methods.
"""

from collections.abc import Callable
from typing import Annotated, Any, Protocol

Vertex = Annotated[int, "vertex"]
Vertices = Annotated[Any, "vertices"]
VertexArray = Annotated[Any, "vertex array"]
EdgeArray = Annotated[Any, "edge array"]

Function = Callable[..., Any]


class VertexSet(Protocol):
    """An immutable, unordered set of the graph's vertices."""

    def __len__(self) -> int: ...


class Levels(Protocol):
    """A stack of sets that share no vertex."""

    def push(self, vertices: VertexSet) -> None:
        """Put a set on top, unless it is empty."""

    def pop(self) -> VertexSet:
        """Take the top set off. An empty stack gives an empty set."""

    def __len__(self) -> int: ...


class Forest(Protocol):
    """Disjoint sets of vertices (union-find). An operator call may not both unite and look up."""

    def unite(self, a: int, b: int) -> None:
        """Merge the sets of two vertices."""

    def root(self, vertex: int) -> int:
        """The least vertex in this one's set."""


class Operators(Protocol):
    """The graph, as a program's first parameter."""

    num_vertices: int
    num_edges: int  # An undirected edge counts at both ends.
    directed: bool
    vertices: VertexSet

    def vertex_array(self, dtype: Any, fill: Any = 0, width: int | None = None) -> Any:
        """A value for each vertex, or a row of `width`. `fill` may be a function of the vertex."""

    def edge_array(self, dtype: Any, fill: float | None = 0, width: int = 1) -> Any:
        """`width` values for each stored edge."""

    def set_of(self, vertices: Any) -> VertexSet:
        """The set of one vertex, or of those in an array."""

    def levels(self) -> Levels:
        """An empty stack of sets."""

    def forest(self) -> Forest:
        """Disjoint sets, with each vertex alone."""

    def table(self) -> Any:
        """In `f(v)`: a scratch table with an int32 for each vertex, all 0 and private to this call.

        At most `g.degree(v) + 1` of its entries may ever be set to another value.
        """

    def edge_map(
        self,
        frontier: VertexSet,
        function: Function,
        *,
        reverse: bool = False,
        to: VertexSet | None = None,
        visited: Levels | None = None,
        priority: Function | None = None,
        goal: int | None = None,
    ) -> VertexSet:
        """Call `function(u, v[, weight[, edge]])` for each edge from a `u` in the frontier.

        Returns the set of the `v` that it updated.
        """

    def vertex_map(self, vertices: VertexSet, function: Function) -> None:
        """Call `function(v)` for each vertex."""

    def filter(self, vertices: VertexSet, function: Function) -> VertexSet:
        """The vertices for which `function(v)` is true."""

    def sum(self, vertices: VertexSet, function: Function) -> Any:
        """The sum of `function(v)`, which is a number or a tuple of them."""

    def min(self, vertices: VertexSet, function: Function) -> Any:
        """The least `function(v)`."""

    def max(self, vertices: VertexSet, function: Function) -> Any:
        """The greatest `function(v)`."""

    def combine(
        self, array: Any, index: int, value: Any, function: Function, *, idempotent: bool = False
    ) -> None:
        """`array[index] = function(array[index], value)`, for a commutative, associative function.

        `idempotent` promises that combining the same value again changes nothing.
        """

    def position(self, vertex: int) -> int:
        """The vertex's position in `ids`. Using it as a number still allows a renumbered layout."""

    def degree(self, vertex: int) -> int:
        """How many edges leave a vertex."""

    def neighbors(self, vertex: int) -> Any:
        """The vertices to which a vertex's edges lead, in ascending order."""

    def weights(self, vertex: int) -> Any:
        """The weights of the edges that leave a vertex, in the order of `neighbors`."""

    def in_degree(self, vertex: int) -> int:
        """How many edges enter a vertex."""

    def in_neighbors(self, vertex: int) -> Any:
        """The vertices from which edges lead to a vertex, in ascending order."""

    def in_weights(self, vertex: int) -> Any:
        """The weights of the edges that enter a vertex, in the order of `in_neighbors`."""

    def row(self, array: Any, vertex: int) -> Any:
        """The part of an edge array that belongs to the edges that leave a vertex."""
