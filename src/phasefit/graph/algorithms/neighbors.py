"""What the algorithms that count a vertex's neighbours share."""

from phasefit.graph import engine
from phasefit.graph.operators import Operators
from phasefit.graph.storage import Graph


def counted_both_ways(graph: Graph) -> Graph:
    """The graph itself, or a directed one without directions, where two opposite edges weigh 2."""
    if not engine.checked(graph).directed:
        return graph
    if "counted both ways" not in graph.cache:
        graph.cache["counted both ways"] = graph.undirected("count")
    return graph.cache["counted both ways"]


def has_edge(g: Operators, u: int, v: int) -> bool:
    """Whether an edge leads from u to v, by binary search."""
    neighbors = g.neighbors(u)
    low, size = 0, len(neighbors)
    while size > 1:  # Without a branch, which would be mispredicted half of the time.
        half = size >> 1
        low += half & -int(neighbors[low + half] <= v)
        size -= half
    return size > 0 and neighbors[low] == v
