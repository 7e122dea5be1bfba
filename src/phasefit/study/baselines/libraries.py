"""The counterparts of our algorithms in NetworkX, igraph, SciPy and scikit-learn.

Only the library's own call is timed. An answer that depends on a random order is not compared.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from phasefit.study.baselines.forms import Forms
from phasefit.study.baselines.runs import Run, UnsupportedError, in_process, require
from phasefit.study.cases import Case

Arguments = Mapping[str, Any]

_UNDIRECTED = "it takes only undirected graphs"
_SIMPLE = "it treats self-loops in another way"


def run(library: str, algorithm: str, forms: Forms, case: Case) -> Run:
    if library == "scikit-learn":
        found = _scikit_learn(algorithm, forms.data, case.arguments)
    else:
        arguments = dict(case.arguments if library == "networkx" else forms.by_position(case))
        if start := case.algorithm.start:
            given = arguments[start]
            arguments["source"] = given[0] if isinstance(given, list) else given
        find = {"networkx": _networkx, "igraph": _igraph, "scipy": _scipy}[library]
        found = find(algorithm, forms, arguments)
    if found is None:
        raise UnsupportedError("it does not have this algorithm")
    return found


def _networkx(algorithm: str, forms: Forms, arguments: Arguments) -> Run | None:
    import networkx as nx

    g, source = forms.in_memory("networkx"), arguments.get("source")
    weight = "weight" if arguments.get("weighted") else None

    def own(function: Any, *positional: Any, **named: Any) -> Any:
        """NetworkX's own code, even where phasefit is set as its back end."""
        return partial(function, g, *positional, backend="networkx", **named)

    match algorithm:
        case "bfs":
            return in_process(own(nx.single_source_shortest_path_length, source))
        case "sssp":
            return in_process(own(nx.single_source_dijkstra_path_length, source))
        case "shortest_path":
            target = arguments["target"]
            require(nx.has_path(g, source, target), "there is no path")
            if forms.data.weighted:
                return in_process(own(nx.bidirectional_dijkstra, source, target), None)
            return in_process(own(nx.bidirectional_shortest_path, source, target), None)
        case "pagerank":
            limits = {"max_iter": arguments["max_iter"], "tol": arguments["tol"] / len(g)}
            jumps = arguments.get("damping", 0.85), arguments.get("personalization")
            iterate = own(nx.pagerank, *jumps, weight=weight, **limits)

            def ranks() -> Any:
                # After a fixed number of rounds it has done the same work, but gives no answer.
                with suppress(nx.PowerIterationFailedConvergence):
                    return iterate()
                return None

            return in_process(ranks, compare=partial(_ranks_agree, arguments))
        case "connected_components" | "strong_components":
            directed = nx.weakly_connected_components
            if algorithm == "strong_components":
                directed = nx.strongly_connected_components
            groups = own(directed if g.is_directed() else nx.connected_components)
            return in_process(lambda: list(groups()), _numbered)
        case "betweenness":
            return in_process(own(nx.betweenness_centrality_subset, [source], g, weight=weight))
        case "core_numbers":
            require(not nx.number_of_selfloops(g), _SIMPLE)
            return in_process(own(nx.core_number))
        case "triangles":
            require(not g.is_directed(), _UNDIRECTED)
            return in_process(own(nx.triangles))
        case "clustering":
            return in_process(own(nx.clustering))
        case "closeness":
            return in_process(own(nx.closeness_centrality))
        case "label_propagation":
            spread = own(nx.community.fast_label_propagation_communities, seed=0)
            return in_process(lambda: list(spread()), None)
    return None


def _igraph(algorithm: str, forms: Forms, arguments: Arguments) -> Run | None:
    g, source = forms.in_memory("igraph"), arguments.get("source")
    lengths = "weight" if forms.data.weighted else None
    weights = "weight" if arguments.get("weighted") else None
    match algorithm:
        case "bfs":
            return in_process(partial(g.distances, source), lambda rows: _hops(rows[0]))
        case "sssp":
            return in_process(partial(g.distances, source, weights=lengths), lambda rows: rows[0])
        case "shortest_path":
            ends = source, arguments["target"]
            return in_process(partial(g.get_shortest_path, *ends, weights=lengths), None)
        case "pagerank":
            require(arguments["tol"], "it runs until it converges. Set the option tol.")
            require(not arguments.get("personalization"), "its jumps differ from ours")
            ranks = partial(g.pagerank, damping=arguments.get("damping", 0.85), weights=weights)
            return in_process(ranks, compare=partial(_ranks_agree, arguments))
        case "connected_components" | "strong_components":
            mode = "strong" if algorithm == "strong_components" else "weak"
            return in_process(partial(g.connected_components, mode), lambda made: made.membership)
        case "betweenness":
            return in_process(partial(g.betweenness, sources=[source], weights=weights))
        case "core_numbers":
            require(not any(g.is_loop()), _SIMPLE)
            return in_process(g.coreness)
        case "clustering":
            require(not g.is_directed(), _UNDIRECTED)
            return in_process(partial(g.transitivity_local_undirected, mode="zero"))
        case "closeness":  # It scales the scores of a disconnected graph in another way.
            connected = g.is_connected()
            return in_process(partial(g.closeness, mode="in"), np.array if connected else None)
        case "label_propagation":
            return in_process(g.community_label_propagation, None)
        case "communities":
            require(not g.is_directed(), _UNDIRECTED)
            options = {"resolution": arguments.get("resolution", 1.0), "n_iterations": -1}
            return in_process(partial(g.community_leiden, "modularity", lengths, **options), None)
    return None


def _scipy(algorithm: str, forms: Forms, arguments: Arguments) -> Run | None:
    from scipy.sparse import csgraph

    matrix, source = forms.in_memory("scipy"), arguments.get("source")
    match algorithm:
        case "bfs":
            search = partial(csgraph.breadth_first_order, matrix, source)
            return in_process(search, lambda tree: _depths(*tree))
        case "sssp":
            return in_process(partial(csgraph.dijkstra, matrix, indices=source))
        case "connected_components" | "strong_components":
            # In an undirected graph the two are the same, and the strong ones need no transpose.
            weak = algorithm == "connected_components" and forms.data.directed
            connection = "weak" if weak else "strong"
            search = partial(csgraph.connected_components, matrix, connection=connection)
            return in_process(search, lambda found: found[1])
    return None


def _scikit_learn(algorithm: str, matrix: np.ndarray, arguments: Arguments) -> Run | None:
    from sklearn import cluster, decomposition, mixture

    components = arguments.get("components", 8)
    match algorithm:
        case "kmeans":
            model = cluster.KMeans(components, n_init=1, random_state=0)
        case "em":
            covariance = arguments.get("covariance", "full")
            model = mixture.GaussianMixture(components, covariance_type=covariance, random_state=0)
        case "pca":
            model = decomposition.PCA(min(components, *matrix.shape), random_state=0)
            return in_process(partial(model.fit, matrix), compare=_explain_alike)
        case _:
            return None
    return in_process(partial(model.fit, matrix), None)


def _explain_alike(theirs: Any, ours: Any) -> bool:
    """Whether two PCAs explain the same variance, to the few digits of a randomised solver."""
    return np.allclose(theirs.explained_variance_ratio_, ours.explained_variance_ratio_, atol=1e-3)


def _ranks_agree(arguments: Arguments, theirs: Any, ours: np.ndarray) -> bool:
    """Whether two PageRanks agree. Each is within tol / (1 - damping) of the limit, in L1."""
    slack = 2 * arguments["tol"] / (1 - arguments.get("damping", 0.85))
    return np.abs(theirs - ours).sum() <= slack + 1e-6


def _numbered(groups: Iterable[Iterable[Any]]) -> dict[Any, int]:
    return {vertex: number for number, group in enumerate(groups) for vertex in group}


def _hops(distances: list[float]) -> np.ndarray:
    return np.nan_to_num(np.array(distances, float), posinf=-1)


def _depths(order: np.ndarray, parents: np.ndarray) -> np.ndarray:
    depths = np.full(len(parents), -1)
    depths[order[0]] = 0
    for vertex in order[1:]:
        depths[vertex] = depths[parents[vertex]] + 1
    return depths
