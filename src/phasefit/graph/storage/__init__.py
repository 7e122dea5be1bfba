"""How a graph is held: compressed rows in memory, and the same bytes in a prepared file."""

from phasefit.graph.storage.adjacency import Adjacency
from phasefit.graph.storage.graph import Graph

__all__ = ["Adjacency", "Graph"]
