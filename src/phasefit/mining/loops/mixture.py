"""Expectation-maximisation for a mixture of Gaussians, both steps in one pass.

Component k has the log density `offsets[k] - |(x - means[k]) @ factors[k]|² / 2`, its weight
included. `factors[k]` is an upper triangle for full and tied covariances, and only a diagonal for
diagonal and spherical ones; `squares[k]` has the same form. Moments are taken about `anchors`,
which lie near the means, so that little cancels when covariances are made from them.
"""

import math

import numpy as np
from numpy.typing import NDArray

from phasefit.reductions import reduction


def log_density(
    points: NDArray, i: int, k: int, means: NDArray, factors: NDArray, offsets: NDArray
) -> float:
    distance = 0.0
    for b in range(points.shape[1]):
        if factors.ndim == 2:
            whitened = (points[i, b] - means[k, b]) * factors[k, b]
        else:
            whitened = 0.0
            for a in range(b + 1):
                whitened += (points[i, a] - means[k, a]) * factors[k, a, b]
        distance += whitened * whitened
    return offsets[k] - 0.5 * distance


def share_row(
    points: NDArray, i: int, means: NDArray, factors: NDArray, offsets: NDArray, shares: NDArray
) -> float:
    """Fill `shares` with each component's probability for row i; return its log likelihood."""
    largest = -math.inf
    for k in range(means.shape[0]):
        shares[k] = log_density(points, i, k, means, factors, offsets)
        if shares[k] > largest:
            largest = shares[k]
    total = 0.0
    for k in range(means.shape[0]):
        shares[k] = np.exp(shares[k] - largest)
        total += shares[k]
    scale = 1.0 / total
    for k in range(means.shape[0]):
        shares[k] *= scale
    return largest + np.log(total)


def add_moments(
    points: NDArray,
    i: int,
    k: int,
    share: float,
    anchors: NDArray,
    totals: NDArray,
    sums: NDArray,
    squares: NDArray,
) -> None:
    totals[k] += share
    for a in range(points.shape[1]):
        deviation = points[i, a] - anchors[k, a]
        weighted = share * deviation
        sums[k, a] += weighted
        if squares.ndim == 2:
            squares[k, a] += weighted * deviation
        else:
            for b in range(a + 1):
                squares[k, a, b] += weighted * (points[i, b] - anchors[k, b])


@reduction
def sum_components(
    points: NDArray,
    means: NDArray,
    factors: NDArray,
    offsets: NDArray,
    anchors: NDArray,
    totals: NDArray,
    sums: NDArray,
    squares: NDArray,
) -> float:
    """One iteration: the moments of every component. Returns the log likelihood."""
    likelihood = 0.0
    for i in range(points.shape[0]):
        shares = np.empty(means.shape[0], means.dtype)
        likelihood += share_row(points, i, means, factors, offsets, shares)
        for k in range(means.shape[0]):
            add_moments(points, i, k, shares[k], anchors, totals, sums, squares)
    return likelihood


@reduction
def sum_labelled(
    points: NDArray,
    labels: NDArray,
    anchors: NDArray,
    totals: NDArray,
    sums: NDArray,
    squares: NDArray,
) -> None:
    """The moments of every component, where each row belongs to just one."""
    for i in range(points.shape[0]):
        add_moments(points, i, labels[i], 1.0, anchors, totals, sums, squares)


@reduction
def judge_rows(
    points: NDArray,
    means: NDArray,
    factors: NDArray,
    offsets: NDArray,
    labels: NDArray | None,
    likelihoods: NDArray | None,
    probabilities: NDArray | None,
) -> float:
    """Fill in whichever outputs are given. Returns the log likelihood of all rows."""
    total = 0.0
    for i in range(points.shape[0]):
        shares = np.empty(means.shape[0], means.dtype)
        likelihood = share_row(points, i, means, factors, offsets, shares)
        total += likelihood
        if labels is not None:
            likeliest = 0
            largest = shares[0]
            for k in range(1, means.shape[0]):
                if shares[k] > largest:
                    likeliest = k
                    largest = shares[k]
            labels[i] = likeliest
        if likelihoods is not None:
            likelihoods[i] = likelihood
        if probabilities is not None:
            for k in range(means.shape[0]):
                probabilities[i, k] = shares[k]
    return total
