"""Lloyd's algorithm and k-means++ seeding. `weights` is None where all rows count alike."""

import math

import numpy as np
from numpy.typing import NDArray

from phasefit.reductions import reduction


def squared_distance(points: NDArray, i: int, centers: NDArray, k: int) -> float:
    distance = 0.0
    for j in range(points.shape[1]):
        difference = points[i, j] - centers[k, j]
        distance += difference * difference
    return distance


def nearest_center(points: NDArray, i: int, centers: NDArray) -> tuple[int, float]:
    nearest = 0
    smallest = math.inf
    for k in range(centers.shape[0]):
        distance = squared_distance(points, i, centers, k)
        if distance < smallest:
            nearest = k
            smallest = distance
    return nearest, smallest


def weight_of(weights: NDArray | None, i: int) -> float:
    if weights is None:
        return 1.0
    return weights[i]


@reduction
def sum_clusters(
    points: NDArray, weights: NDArray | None, centers: NDArray, sums: NDArray, totals: NDArray
) -> float:
    """One iteration: the next centres are `sums / totals`. Returns the inertia of `centers`."""
    inertia = 0.0
    for i in range(points.shape[0]):
        nearest, distance = nearest_center(points, i, centers)
        weight = weight_of(weights, i)
        for j in range(points.shape[1]):
            sums[nearest, j] += weight * points[i, j]
        totals[nearest] += weight
        inertia += weight * distance
    return inertia


@reduction
def label_rows(
    points: NDArray, weights: NDArray | None, centers: NDArray, labels: NDArray
) -> float:
    """Name each row's nearest centre. Returns the inertia."""
    inertia = 0.0
    for i in range(points.shape[0]):
        nearest, distance = nearest_center(points, i, centers)
        labels[i] = nearest
        inertia += weight_of(weights, i) * distance
    return inertia


@reduction
def measure_distances(points: NDArray, centers: NDArray, distances: NDArray) -> float:
    """Each row's distance to each centre. Returns their sum."""
    total = 0.0
    for i in range(points.shape[0]):
        for k in range(centers.shape[0]):
            distance = np.sqrt(squared_distance(points, i, centers, k))
            distances[i, k] = distance
            total += distance
    return total


@reduction
def add_seeds(
    points: NDArray,
    weights: NDArray | None,
    seeds: NDArray,
    closest: NDArray,
    block_bits: int,
    masses: NDArray | None,
) -> None:
    """Update each row's squared distance to its closest seed, and its sum over blocks of rows."""
    for i in range(points.shape[0]):
        _, distance = nearest_center(points, i, seeds)
        distance = min(closest[i], distance)
        closest[i] = distance
        if masses is not None:
            masses[i >> block_bits] += weight_of(weights, i) * distance


@reduction
def try_seeds(
    points: NDArray,
    weights: NDArray | None,
    closest: NDArray,
    candidates: NDArray,
    inertias: NDArray,
) -> None:
    """The inertia that each candidate would leave, as the next seed."""
    for i in range(points.shape[0]):
        for k in range(candidates.shape[0]):
            distance = min(closest[i], squared_distance(points, i, candidates, k))
            inertias[k] += weight_of(weights, i) * distance


# The loops below go with a matrix product. `products[k, i] + center_norms[k] + norms[i]` is row i's
# squared distance to centre k, to within `slack * (center_norms[k] + norms[i])`.


@reduction
def measure_norms(points: NDArray, origin: NDArray, norms: NDArray) -> None:
    for i in range(points.shape[0]):
        norms[i] = squared_distance(points, i, origin, 0)


@reduction
def pick_nearest(
    points: NDArray,
    centers: NDArray,
    products: NDArray,
    center_norms: NDArray,
    norms: NDArray,
    slack: float,
    labels: NDArray,
) -> None:
    """Name each row's nearest centre. Those that rounding leaves in doubt are measured exactly."""
    for i in range(points.shape[0]):
        # Bounds from below, less the row's own norm.
        nearest = 0
        lowest = math.inf
        second = math.inf
        for k in range(centers.shape[0]):
            bound = products[k, i] + (1.0 - slack) * center_norms[k]
            second = min(second, max(bound, lowest))
            if bound < lowest:
                nearest = k
                lowest = bound
        limit = lowest + 2.0 * slack * (center_norms[nearest] + norms[i])
        if second <= limit:
            smallest = math.inf
            for k in range(centers.shape[0]):
                if products[k, i] + (1.0 - slack) * center_norms[k] <= limit:
                    distance = squared_distance(points, i, centers, k)
                    if distance < smallest:
                        nearest = k
                        smallest = distance
        labels[i] = nearest


@reduction
def finish_distances(
    points: NDArray,
    centers: NDArray,
    products: NDArray,
    center_norms: NDArray,
    norms: NDArray,
) -> float:
    """Turn the products into distances, and measure short ones exactly. Returns their sum."""
    total = 0.0
    for i in range(points.shape[0]):
        for k in range(centers.shape[0]):
            scale = center_norms[k] + norms[i]
            square = products[k, i] + scale
            if square < 0.02 * scale:
                square = squared_distance(points, i, centers, k)
            products[k, i] = np.sqrt(square)
            total += products[k, i]
    return total


@reduction
def sum_members(
    points: NDArray,
    weights: NDArray | None,
    labels: NDArray,
    centers: NDArray,
    spreads: NDArray,
    sums: NDArray | None,
    totals: NDArray | None,
) -> None:
    """`sum_clusters` for known labels. `spreads` gets each column's part of the inertia."""
    for i in range(points.shape[0]):
        label = labels[i]
        weight = weight_of(weights, i)
        for j in range(points.shape[1]):
            difference = points[i, j] - centers[label, j]
            spreads[j] += weight * difference * difference
            if sums is not None:
                sums[label, j] += weight * points[i, j]
        if totals is not None:
            totals[label] += weight
