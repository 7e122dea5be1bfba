"""PageRank by power iteration.

In each round a vertex shares its rank among its edges, equally or by weight. A walker follows an
edge with probability `damping`, and otherwise jumps to a vertex drawn from `personalization`, or
from all alike. The rank of vertices that no edge leaves is spread in the same way.

A round is limited by the memory that it moves, so only each vertex's share is kept, and ranks are
stored in the last round alone. A round that turns out to have converged is run again for that.

The error shrinks by as little as `damping` in a round, so a tight tolerance takes over 100 of them.
Once the error falls that slowly, each round goes further by a share of the step over the last two
(second-order Richardson iteration: Golub and Varga, 1961). That needs a third of the rounds on an
undirected graph. Directed cycles can make it diverge, so that share is cut when it does not help.
"""

import math
import warnings
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np

from phasefit.errors import InputError
from phasefit.graph import engine
from phasefit.graph.algorithms.checks import expect, unweighted
from phasefit.graph.algorithms.weights import refuse_negative_weights
from phasefit.graph.operators import Operators, VertexArray
from phasefit.graph.programs import program
from phasefit.graph.storage import Graph
from phasefit.registry import describe

_USUAL_TOL, _USUAL_MAX_ITER = 1e-6, 100
_NEAR_ROUNDING = 1e-14  # A change this small gains nothing from momentum.


@program(name="pagerank")
def power_iteration(
    g: Operators,
    damping: float = 0.85,
    tol: float = 0.0,
    max_iter: int = 20,
    dtype: Any = np.float64,
    weighted: bool = False,
    personalization: VertexArray = None,
    dangling: VertexArray = None,
    start: VertexArray = None,
    with_momentum: bool = False,
) -> Any:
    even = 1.0 / g.num_vertices
    rank, total = g.vertex_array(dtype, None), g.vertex_array(dtype, 0.0)
    share = g.vertex_array(dtype, 0.0 if with_momentum else None)
    next_share = g.vertex_array(dtype, None)
    if weighted:
        strength = g.vertex_array(np.float64, 0.0)

        def weigh(u: int, v: int, weight: float) -> None:
            strength[v] += weight

        g.edge_map(g.vertices, weigh, reverse=True)

    def outflow(v: int) -> float:
        return strength[v] if weighted else g.degree(v)

    def parts(v: int) -> float:
        """What a vertex's rank is divided by to give its share."""
        return outflow(v) if outflow(v) > 0 else 1.0

    def assign(v: int, value: float) -> float:
        """Set a vertex's next share, and return the part of its rank that has no edge to follow."""
        if is_last:
            rank[v] = value
        next_share[v] = value / parts(v)
        return 0.0 if outflow(v) > 0 else value

    def send(u: int, v: int, weight: float) -> None:
        total[v] += share[u] * weight if weighted else share[u]

    def renew(v: int) -> tuple[float, float]:
        jump = even if personalization is None else personalization[v]
        landing = jump if dangling is None else dangling[v]
        value = dtype((1.0 - damping) * jump + damping * stranded * landing + damping * total[v])
        total[v] = 0.0
        if with_momentum:  # `next_share` still holds the round before the last.
            ahead = value + momentum * (value - next_share[v] * parts(v))
            return abs(value - share[v] * parts(v)), assign(v, value if is_last else ahead)
        unsent = assign(v, value)
        return abs(next_share[v] - share[v]) * parts(v), unsent

    change, stranded, rounds, is_last = math.inf, 0.0, 0, max_iter == 0
    unsent = g.sum(g.vertices, lambda v: assign(v, even if start is None else start[v]))
    root = math.sqrt(1.0 - damping * damping)
    momentum, most_momentum = 0.0, (1.0 - root) / (1.0 + root)
    checked_round, checked_change = 0, math.inf
    while not is_last:
        if not change < tol:
            share, next_share = next_share, share
            stranded, rounds = unsent, rounds + 1
        is_last = change < tol or rounds == max_iter
        g.edge_map(g.vertices, send)
        change, unsent = g.sum(g.vertices, renew)
        if with_momentum and rounds == checked_round + (4 if momentum else 2):
            rate = (change / checked_change) ** (1.0 / (rounds - checked_round))
            if change < _NEAR_ROUNDING or (momentum and g.directed and rate > damping):
                momentum = most_momentum = momentum / 2 if momentum > 0.1 else 0.0
            elif rate > 1.1 * math.sqrt(most_momentum):  # The root is the rate with momentum.
                momentum = most_momentum
            checked_round, checked_change = rounds, change
    if with_momentum:  # It may overshoot a rank that is less than the error.
        positive = g.sum(g.vertices, lambda v: max(rank[v], 0.0))

        def clip(v: int) -> None:
            rank[v] = max(rank[v], 0.0) / positive

        g.vertex_map(g.vertices, clip)
    return rank, change


PROGRAM = power_iteration


def pagerank(
    graph: Graph,
    damping: float = 0.85,
    tol: float = 1e-6,
    max_iter: int = 100,
    *,
    weighted: bool = False,
    personalization: Mapping[Any, float] | None = None,
    dtype: Any = np.float64,
    device: str = "auto",
    schedule: engine.Schedule = None,
    keep_on_device: bool = False,
) -> np.ndarray:
    """The rank of each of `graph.ids`. Ranks sum to 1.

    It stops when a round changes them by less than `tol` in all. If that takes more than
    `max_iter` rounds it warns, unless `tol` is 0. `personalization` gives some ids their shares of
    the jumps, in any unit. `dtype` may be float32, which halves the memory that a round moves.
    """
    ranks, converged = iterate(
        graph,
        damping,
        tol,
        max_iter,
        weighted=weighted,
        personalization=_jumps(engine.checked(graph), personalization),
        dtype=dtype,
        may_accelerate=True,
        device=device,
        schedule=schedule,
        keep_on_device=keep_on_device,
    )
    if tol and not converged and graph.num_vertices:
        warnings.warn(
            f"pagerank did not converge to tol={tol:g} in max_iter={max_iter} rounds, so the ranks "
            "may be far off. Raise max_iter, or pass tol=0 for a fixed number of rounds.",
            RuntimeWarning,
            stacklevel=2,
        )
    return ranks


def iterate(
    graph: Graph,
    damping: float,
    tol: float,
    max_iter: int,
    *,
    weighted: bool = False,
    dtype: Any = np.float64,
    may_accelerate: bool = False,
    **options: Any,
) -> tuple[np.ndarray, bool]:
    """The ranks, and whether they converged.

    Among the options, `personalization`, `dangling` and `start` are arrays that sum to 1.
    """
    if not 0 <= damping <= 1:
        raise InputError(f"damping must be from 0 to 1, not {damping}")
    if not 0 <= tol < math.inf:
        raise InputError(f"tol must be zero or more, not {tol}")
    if not isinstance(max_iter, Integral) or max_iter < 0:
        raise InputError(f"max_iter must be a whole number, zero or more, not {max_iter}")
    if dtype not in (np.float32, np.float64, "float32", "float64", float):
        raise InputError(f"dtype must be float32 or float64, not {dtype!r}")
    if weighted := bool(weighted) and engine.checked(graph).weighted:
        refuse_negative_weights(graph, "weighted pagerank")
    rounds, real = min(int(max_iter), 2**62), np.dtype(dtype).type
    if may_accelerate and real is np.float64 and _gets_momentum(damping, tol, max_iter):
        options["with_momentum"] = True
    ranks, change = PROGRAM(graph, float(damping), float(tol), rounds, real, weighted, **options)
    return ranks, change < tol


def _gets_momentum(damping: float, tol: float, max_iter: int) -> bool:
    """Only a call that asks for more precision than usual. Others get the plain rounds' ranks."""
    return damping < 1 and 0 < tol < _USUAL_TOL and max_iter >= _USUAL_MAX_ITER


def _jumps(graph: Graph, personalization: Mapping[Any, float] | None) -> np.ndarray | None:
    if personalization is None:
        return None
    if not hasattr(personalization, "items"):
        raise InputError("personalization must map vertex ids to shares, such as {7: 1.0}")
    shares = np.zeros(graph.num_vertices)
    for vertex, share in personalization.items():
        if not (isinstance(share, int | float | np.number) and 0 <= share < math.inf):
            raise InputError(
                f"personalization: the share of {vertex!r} must be 0 or more, not {share!r}"
            )
        shares[graph.index_of(vertex)] += share
    if not shares.any():
        raise InputError("personalization must give some vertex a share above zero")
    return shares / shares.sum()


def verify(
    graph: Graph,
    ranks: np.ndarray,
    damping: float = 0.85,
    tol: float = 1e-6,
    max_iter: int = 100,
    *,
    weighted: bool = False,
    personalization: Mapping[Any, float] | None = None,
) -> None:
    """Raise WrongAnswerError unless `ranks` is what sparse matrix products give."""
    matrix, vertices = graph.to_scipy() if weighted else unweighted(graph), graph.num_vertices
    outflow, jumps = matrix.sum(axis=1), _jumps(graph, personalization)
    expected = np.ones(vertices) / vertices
    jumps = expected if jumps is None else jumps
    for _ in range(max_iter if vertices else 0):
        spread = matrix.T @ (expected / np.where(outflow > 0, outflow, 1))
        spread += expected[outflow == 0].sum() * jumps
        previous, expected = expected, (1 - damping) * jumps + damping * spread
        if np.abs(expected - previous).sum() < tol:
            break
    close = np.isclose(ranks, expected, rtol=1e-9 if ranks.dtype == np.float64 else 1e-3, atol=0)
    if vertices and _gets_momentum(damping, tol, max_iter):
        # Both are within `change / (1 - damping)` of the true ranks, by different routes.
        change = tol + 10 * np.abs(expected - previous).sum()
        close |= np.abs(ranks - expected).sum() <= change / (1 - damping)
    expect(graph, close, "a rank is the iteration's")


describe(
    pagerank,
    verify=verify,
    work=lambda graph, ranks, max_iter: graph.num_edges * max_iter,
    program=PROGRAM,
    column="rank",
    trial={"tol": 0, "max_iter": 20},
    tuned=True,
)
