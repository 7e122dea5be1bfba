"""What the decision trees can read: one float32 vector, in the order of FEATURES."""

import math

import numpy as np

from phasefit.device.lazy import jit
from phasefit.graph.storage import Graph
from phasefit.threads import in_slices

# Known before the run. Degrees are out-degrees, and an undirected edge counts in both directions.
OF_GRAPH = (
    "vertices",
    "edges",
    "degree_mean",
    "degree_deviation",
    "degree_range",
    "degree_skew",  # The mean degree at an edge's start over the plain mean: 1 if regular.
    "degree_gini",
    "degree_entropy",  # Of the edges' spread over the vertices: 1 if regular.
    "locality",  # The share of edges whose ends are close in memory.
    "directed",
    "threads",  # 0 on a GPU.
)
# Known before an iteration, which is a call of an operator that walks edges. Active vertices are
# its frontier. Inactive ones may receive: the set given as `to`, or those not yet reached if a
# vertex receives only once, or else all the others.
OF_ITERATION = (
    "iteration",
    "active_vertices",
    "active_edges",
    "active_vertex_ratio",
    "active_edge_ratio",
    "active_degree_mean",
    "active_degree_max",
    "inactive_vertices",
    "inactive_edges",
    "inactive_vertex_ratio",
    "inactive_edge_ratio",
    "inactive_degree_mean",
    "edge_balance",  # active_edges / (inactive_edges + 1)
    "growth",  # active_vertices over the last iteration's.
    "window_edges",  # Edges since the priority window last moved, this iteration's included.
    "waiting_ratio",  # Vertices beyond the window / (window_edges + 1)
    "returning",  # 1 if the call names its receivers, as on the way back through levels.
    "filter_time_ratio",  # The last time spent on the frontier's form, over its mean.
    "expand_time_ratio",  # The last time spent on edges, over its mean.
    "work",  # Of a push: active vertices and edges.
    "hub_share",  # Of the active edges, at the largest vertex. One thread has them all.
    "full_pull_gain",  # `work` over that of a pull that reads every inactive edge.
    "short_pull_gain",  # The same if a row ends at its first active neighbour, placed at random.
    "profile",  # Of the operator call: its position in traits.PROFILES.
    "pull",  # 1 once an earlier tree has chosen to pull in this iteration.
)
FEATURES = OF_GRAPH + OF_ITERATION
THREADS, _LOCALITY, _DIRECTED = map(FEATURES.index, ("threads", "locality", "directed"))

LOCAL = 0.6  # A graph with more locality than this gains nothing from closer numbers.
_CLOSE = 4096
_SAMPLE = 1024  # Edges, for the locality.
_WEIGHT_SAMPLE = 512


def of_graph(graph: Graph, threads: int) -> np.ndarray:
    """A new feature vector, with the iteration's part zero."""
    if "features" not in graph.cache:
        rows, vector = graph.outgoing, np.zeros(len(FEATURES), np.float32)
        vector[:2] = graph.num_vertices, len(rows.neighbors)
        if len(rows.neighbors):
            vector[2:_LOCALITY] = _of_degrees(_histogram(rows.offsets))
            vector[_LOCALITY] = locality(graph)
        vector[_DIRECTED] = graph.directed
        graph.cache["features"] = vector
    vector = graph.cache["features"].copy()
    vector[THREADS] = threads
    return vector


def locality(graph: Graph) -> float:
    """The share of a sample of edges whose ends have close numbers."""
    rows = graph.outgoing
    if graph.num_vertices <= _CLOSE or not len(rows.neighbors):
        return 1.0
    return _share_of_close(rows.offsets, rows.neighbors)


def typical_weight(graph: Graph) -> float:
    """The median size of a sample of the weights other than 0, or 1 if there is none to go by."""
    weights = graph.outgoing.weights
    if weights is None:
        return 1.0
    sample = np.abs(weights[:: len(weights) // _WEIGHT_SAMPLE + 1])
    sample.sort()  # np.median takes ten times as long.
    nonzero = np.count_nonzero(sample)
    return sample.item(len(sample) - (nonzero + 1) // 2) if nonzero else 1.0


@jit(nogil=True)
def _share_of_close(offsets: np.ndarray, neighbors: np.ndarray) -> float:
    size, close, vertex = min(len(neighbors), _SAMPLE), 0, 0
    step = (len(neighbors) - 1) / max(size - 1, 1)
    for number in range(size):
        edge, leap = int(number * step), 1
        while leap:  # Gallop to the row that holds the edge.
            if vertex + leap < len(offsets) and offsets[vertex + leap] <= edge:
                vertex, leap = vertex + leap, 2 * leap
            else:
                leap //= 2
        close += abs(neighbors[edge] - vertex) < _CLOSE
    return close / size


def _histogram(offsets: np.ndarray) -> np.ndarray:
    """How many vertices have each degree, up to the greatest."""
    parts = in_slices(lambda a, b: _count_degrees(offsets[a : b + 1]), len(offsets) - 1)
    whole, *others = sorted(parts, key=len, reverse=True)
    for part in others:
        whole[: len(part)] += part
    return whole


@jit(nogil=True)
def _count_degrees(offsets: np.ndarray) -> np.ndarray:
    most = 0
    for vertex in range(len(offsets) - 1):
        most = max(most, offsets[vertex + 1] - offsets[vertex])
    # In a mesh each count would wait for the one before, so neighbours count in separate copies.
    copies = 4 if most < 1024 else 1
    counts = np.zeros((most + 1, copies), np.int64)
    for vertex in range(len(offsets) - 1):
        degree = np.uint64(offsets[vertex + 1] - offsets[vertex])
        counts[degree, np.uint64(vertex & (copies - 1))] += 1
    return counts.sum(axis=1) if copies > 1 else counts.ravel()


@jit(nogil=True)
def _of_degrees(histogram: np.ndarray) -> tuple[float, ...]:
    """From `degree_mean` to `degree_entropy`, in the order of OF_GRAPH."""
    vertices, edges, least, most = 0, 0, 0, len(histogram) - 1
    for degree in range(most, -1, -1):
        if histogram[degree]:
            vertices, edges = vertices + histogram[degree], edges + histogram[degree] * degree
            least = degree
    mean, variance, entropy, gini, edges_so_far = edges / vertices, 0.0, 0.0, 1.0, 0.0
    for degree in range(least, most + 1):
        if histogram[degree]:
            vertex_share = histogram[degree] / vertices
            edge_share = vertex_share * degree / mean
            variance += vertex_share * (degree - mean) ** 2
            entropy -= edge_share * math.log(max(degree, 1) / edges)
            gini -= vertex_share * (2 * edges_so_far + edge_share)
            edges_so_far += edge_share
    skew, evenness = 1 + variance / mean**2, entropy / math.log(max(vertices, 2))
    return mean, math.sqrt(variance), float(most - least), skew, gini, evenness
