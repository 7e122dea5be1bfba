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
    low, high = 0, len(neighbors)
    while low < high:
        middle = (low + high) // 2
        if neighbors[middle] < v:
            low = middle + 1
        else:
            high = middle
    return low < len(neighbors) and neighbors[low] == v
