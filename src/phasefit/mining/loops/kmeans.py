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
    masses: NDArray,
) -> None:
    """Update each row's squared distance to its closest seed, and its sum over blocks of rows."""
    for i in range(points.shape[0]):
        _, distance = nearest_center(points, i, seeds)
        distance = min(closest[i], distance)
        closest[i] = distance
        masses[i >> block_bits] += weight_of(weights, i) * distance


@reduction
def try_seeds(
    points: NDArray,
    weights: NDArray | None,
    closest: NDArray,
    candidates: NDArray,
    inertias: NDArray,
) -> None:
    """The inertia that each candidate would leave, were it the next seed."""
    for i in range(points.shape[0]):
        for k in range(candidates.shape[0]):
            distance = min(closest[i], squared_distance(points, i, candidates, k))
            inertias[k] += weight_of(weights, i) * distance
