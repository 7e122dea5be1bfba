"""The generated graphs that models are trained on: ten families, each in many shapes and sizes."""

import math
import zlib
from collections.abc import Callable, Iterator
from itertools import cycle
from typing import Any, NamedTuple

from phasefit.datasets.catalog import generate_graph
from phasefit.errors import InputError
from phasefit.graph.storage import Graph

Shape = dict[str, Any]

# Edges drawn, from 1,000 to 2 million. An undirected edge is stored twice.
_SIZES = [round(1000 * 2000 ** (step / 20)) for step in range(21)]
_LARGE_EDGES = 8_000_000  # Some families also have a graph of this size, which exceeds the caches.
_MAX_VERTICES = 1_000_000
_MAX_CHAIN = 5000
_ON, _OFF = True, False


class Entry(NamedTuple):
    family: str
    edges: int  # Roughly.
    parameters: Shape


def _by_factor(edges: int, shape: Shape) -> Shape:
    return {"vertices": min(round(edges / shape["edge_factor"]), _MAX_VERTICES)}


def _kronecker(edges: int, shape: Shape) -> Shape:
    return {"scale": round(math.log2(edges / shape["edge_factor"]))}


def _grid(edges: int, shape: Shape) -> Shape:
    return {"side": round(math.sqrt(min(edges / 2 / shape["keep"], _MAX_VERTICES)))}


def _mesh(edges: int, shape: Shape) -> Shape:
    dimensions = shape["dimensions"]
    per_vertex = 3**dimensions // 2 if shape["diagonals"] else dimensions
    return {"side": round((edges / per_vertex) ** (1 / dimensions))}


def _chains(edges: int, shape: Shape) -> Shape:
    return {"vertices": edges // 4, "count": max(shape["count"], edges // 4 // _MAX_CHAIN)}


def _stars(edges: int, shape: Shape) -> Shape:
    return {"vertices": edges // 2}


def _shapes(names: str, *rows: tuple[Any, ...]) -> list[Shape]:
    return [dict(zip(names.split(), row, strict=True)) for row in rows]


# For each family: a function that gives its generator's size parameters for a number of edges, and
# the shapes, which are the other parameters. Successive sizes cycle through the shapes.
_FAMILIES: dict[str, tuple[Callable[[int, Shape], Shape], list[Shape]]] = {
    "kronecker": (
        _kronecker,
        _shapes(
            "edge_factor skew directed",
            *((16, 0.57, _OFF), (8, 0.57, _ON), (4, 0.45, _OFF), (32, 0.65, _OFF), (16, 0.5, _ON)),
        ),
    ),
    "power_law": (
        _by_factor,
        _shapes(
            "edge_factor exponent directed",
            *((8, 2.2, _OFF), (12, 2.5, _ON), (3, 2.0, _OFF), (20, 3.0, _OFF), (5, 2.1, _ON)),
        ),
    ),
    "uniform": (
        _by_factor,
        _shapes("edge_factor directed", (16, _OFF), (4, _ON), (1.5, _OFF), (48, _ON), (5, _OFF)),
    ),
    "communities": (
        _by_factor,
        _shapes(
            "edge_factor size mixing directed",
            *((12, 2000, 0.01, _ON), (8, 200, 0.02, _OFF), (5, 50, 0.005, _ON)),
            *((30, 300, 0.002, _OFF), (3, 20, 0.1, _OFF)),
        ),
    ),
    "small_world": (
        _by_factor,
        _shapes(
            "edge_factor rewired directed",
            *((4, 0.05, _OFF), (2, 0.01, _OFF), (10, 0.001, _ON), (3, 0.2, _ON), (20, 0.01, _OFF)),
        ),
    ),
    "geometric": (_by_factor, _shapes("edge_factor", (5,), (3,), (12,), (30,))),
    "grid": (
        _grid,
        _shapes("keep directed", (0.7, _OFF), (0.8, _ON), (1.0, _OFF), (0.58, _OFF), (0.7, _ON)),
    ),
    "mesh": (
        _mesh,
        _shapes(
            "dimensions diagonals shuffled",
            *((3, _OFF, _ON), (3, _ON, _OFF), (2, _ON, _OFF), (3, _OFF, _OFF), (2, _ON, _ON)),
        ),
    ),
    "chains": (_chains, _shapes("count directed", (1, _OFF), (16, _ON), (200, _OFF), (1, _ON))),
    "stars": (_stars, _shapes("hubs directed", (1, _OFF), (8, _ON), (100, _OFF), (1, _ON))),
}
_ALSO_LARGE = ("kronecker", "power_law", "uniform", "communities", "geometric")


def _entries() -> Iterator[tuple[str, Entry]]:
    for family, (sized, shapes) in _FAMILIES.items():
        sizes = _SIZES + [_LARGE_EDGES] * (family in _ALSO_LARGE)
        # The largest graph of a family has its first, most typical shape.
        turns = list(zip(reversed(sizes), cycle(shapes)))[::-1]
        for index, (edges, shape) in enumerate(turns):
            parameters = shape | sized(edges, shape) | {"weighted": index % 3 != 1, "seed": index}
            yield f"{family}-{index:02}", Entry(family, edges, parameters)


CORPUS = dict(_entries())


def names(max_edges: float = math.inf, per_family: int | None = None) -> list[str]:
    """Return the graphs' names up to a size. `per_family` keeps so many, evenly spaced in size."""
    chosen = []
    for family in _FAMILIES:
        fitting = [n for n, e in CORPUS.items() if e.family == family and e.edges <= max_edges]
        count = len(fitting) if per_family is None else min(per_family, len(fitting))
        chosen += [fitting[len(fitting) * (index + 1) // count - 1] for index in range(count)]
    return chosen


def shuffled() -> list[str]:
    """Return all the names in a fixed, random order, so that any prefix is a fair sample."""
    return sorted(CORPUS, key=lambda name: zlib.crc32(name.encode()))


def build(name: str) -> Graph:
    if name not in CORPUS:
        raise InputError(f"the corpus has no graph {name!r}. Its names are like 'kronecker-07'.")
    return Graph.from_edges(*generate_graph(CORPUS[name].family, **CORPUS[name].parameters))
