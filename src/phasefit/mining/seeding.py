"""The first centres for k-means. Random numbers are used as scikit-learn uses them, seed for seed.

Greedy k-means++ (Arthur and Vassilvitskii, 2007) takes a random row as its first seed. For each
further one it draws a few candidates, in proportion to their squared distance from the closest seed
so far, and keeps the candidate that leaves the least inertia.
"""

import math

import numpy as np
from numpy.random import RandomState
from numpy.typing import NDArray

from phasefit.errors import InputError
from phasefit.mining import draws
from phasefit.mining.clusters import Clusters, LoopClusters
from phasefit.mining.points import Points
from phasefit.reductions.cuda.residence import on_host


def plus_plus(
    clusters: Clusters, weights: NDArray | None, count: int, random: RandomState
) -> NDArray:
    """`count` seeds by greedy k-means++. `weights` are on the host."""
    points, trials = clusters.points, 2 + int(math.log(count))
    first = points.take(_draw_first(points, weights, random.random_sample(1)))
    fractions = random.uniform(size=(count - 1, trials))
    if isinstance(clusters, LoopClusters) and points.queues:
        return _plus_plus_on_card(clusters, first, fractions)
    seeds, chosen = clusters.seeds(count, trials), np.repeat(first, count, axis=0)
    seeds.add_best(first)
    points.finite(points.group.gather(seeds.mass()))
    for n, own in enumerate(fractions, start=1):
        candidates = points.take(draws.draw(points, seeds, own))
        chosen[n] = candidates[seeds.add_best(candidates)]
    return chosen


def at_random(points: Points, weights: NDArray | None, count: int, random: RandomState) -> NDArray:
    """`count` different rows, drawn by weight."""
    if weights is not None and sum(points.group.gather(np.count_nonzero(weights))) < count:
        raise InputError(f"fewer than n_clusters={count} rows have a weight above zero")
    undrawn = np.ones(points.count, bool) if weights is None else weights.copy()
    drawn: list[int] = []
    while len(drawn) < count:
        fractions = random.random_sample(count - len(drawn))
        found = draws.draw(points, draws.InBlocks.of(points, undrawn), fractions)
        drawn += dict.fromkeys(found.tolist())
        rows = found - points.first
        undrawn[rows[(rows >= 0) & (rows < points.count)]] = 0
    return points.take(drawn)


def _draw_first(points: Points, weights: NDArray | None, fractions: NDArray) -> NDArray:
    if weights is not None:
        return draws.draw(points, draws.InBlocks.of(points, weights), fractions)
    return np.minimum((fractions * points.total).astype(np.intp), points.total - 1)


def _plus_plus_on_card(clusters: LoopClusters, first: NDArray, fractions: NDArray) -> NDArray:
    """The same draws with no wait between them, from a running sum over all rows."""
    points, weights, xp = clusters.points, clusters.weights, clusters.points.xp
    matrix, placed = points.place(points.matrix), xp.asarray(fractions)
    closest = points.output(points.dtype, fill=math.inf)
    seeds = [clusters.add_best_seed(points.placed(first), closest)]
    for n in range(len(fractions)):
        ends = xp.cumsum(closest if weights is None else closest * weights, dtype=np.float64)
        rows = xp.searchsorted(ends, placed[n] * ends[-1], "right")
        rows = xp.minimum(rows, xp.searchsorted(ends, ends[-1:]))
        seeds.append(clusters.add_best_seed(points.placed(matrix[rows]), closest))
    points.finite(float(closest.max()))
    return on_host(xp.concatenate(seeds))
