"""One file per algorithm: its program, the function that users call, and a verifier."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from phasefit.errors import InputError
from phasefit.graph.algorithms import betweenness, bfs, components, pagerank, sssp
from phasefit.graph.programs import Program


class Algorithm(NamedTuple):
    """`verify(graph, result, ...)` takes the same further arguments as `run(graph, ...)`."""

    program: Program
    run: Callable[..., np.ndarray]
    verify: Callable[..., None]
    column: str  # What a table calls the result.


ALGORITHMS = {
    algorithm.program.name: algorithm
    for algorithm in (
        Algorithm(bfs.PROGRAM, bfs.bfs, bfs.verify, "hops"),
        Algorithm(sssp.PROGRAM, sssp.sssp, sssp.verify, "distance"),
        Algorithm(pagerank.PROGRAM, pagerank.pagerank, pagerank.verify, "rank"),
        Algorithm(
            components.PROGRAM, components.connected_components, components.verify, "component"
        ),
        Algorithm(betweenness.PROGRAM, betweenness.betweenness, betweenness.verify, "betweenness"),
    )
}


def find(name: str) -> Algorithm:
    if name not in ALGORITHMS:
        raise InputError(f"there is no algorithm {name!r}. Choose from {', '.join(ALGORITHMS)}")
    return ALGORITHMS[name]


def program(algorithm: str | Program) -> Program:
    """The program of this name, or a user's own."""
    return algorithm if isinstance(algorithm, Program) else find(algorithm).program
