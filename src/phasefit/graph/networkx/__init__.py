"""The NetworkX backend: `nx.pagerank(G, backend="phasefit")`.

NetworkX looks its functions up in this module by name, so their names and parameters are
NetworkX's. A function declines a call by raising NotImplementedError, and NetworkX then runs its
own.
"""

from typing import Any

import networkx as nx

from phasefit.graph.networkx import dispatch
from phasefit.graph.networkx.centrality import (
    betweenness_centrality,
    closeness_centrality,
    pagerank,
)
from phasefit.graph.networkx.cohesion import (
    average_clustering,
    clustering,
    core_number,
    label_propagation_communities,
    leiden_communities,
    leiden_partitions,
    transitivity,
    triangles,
)
from phasefit.graph.networkx.components import (
    connected_components,
    is_connected,
    is_strongly_connected,
    number_connected_components,
    number_strongly_connected_components,
    strongly_connected_components,
)
from phasefit.graph.networkx.converted import Converted
from phasefit.graph.networkx.paths import (
    all_pairs_dijkstra_path_length,
    all_pairs_shortest_path_length,
    bidirectional_shortest_path,
    dijkstra_path,
    shortest_path,
    shortest_path_length,
    single_source_dijkstra_path_length,
    single_source_shortest_path_length,
)

# Our components of a directed graph are the weak ones. NetworkX itself checks the kind of graph.
weakly_connected_components = connected_components
number_weakly_connected_components = number_connected_components
is_weakly_connected = is_connected

__all__ = [
    "all_pairs_dijkstra_path_length",
    "all_pairs_shortest_path_length",
    "average_clustering",
    "betweenness_centrality",
    "bidirectional_shortest_path",
    "closeness_centrality",
    "clustering",
    "connected_components",
    "core_number",
    "dijkstra_path",
    "is_connected",
    "is_strongly_connected",
    "is_weakly_connected",
    "label_propagation_communities",
    "leiden_communities",
    "leiden_partitions",
    "number_connected_components",
    "number_strongly_connected_components",
    "number_weakly_connected_components",
    "pagerank",
    "shortest_path",
    "shortest_path_length",
    "single_source_dijkstra_path_length",
    "single_source_shortest_path_length",
    "strongly_connected_components",
    "transitivity",
    "triangles",
    "weakly_connected_components",
]


def can_run(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool | str:
    """Return True, unless this version of NetworkX has given the function a parameter."""
    unknown = dispatch.unknown_parameters(globals()[name], name)
    return f"phasefit does not know the parameter `{min(unknown)}`" if unknown else True


def should_run(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool | str:
    """Return True, or why NetworkX would be faster. A call that names this backend skips this."""
    return dispatch.reason_to_decline(globals()[name], args, kwargs) or True


def convert_from_nx(graph: nx.Graph, *unused: Any, **attributes_to_keep: Any) -> Converted:
    """Wrap a graph. Its edge attributes are read only when a function first needs them."""
    if dispatch.is_view(graph):
        graph.__networkx_cache__ = None  # This turns off NetworkX's cache of conversions.
    return Converted(graph)


def convert_to_nx(result: Any, *, name: str | None = None) -> Any:
    return result.original if isinstance(result, Converted) else result
