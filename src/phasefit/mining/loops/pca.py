"""Moments about an anchor near the mean, and projection onto components."""

from numpy.typing import NDArray

from phasefit.reductions import reduction


@reduction
def sum_squares(points: NDArray, anchor: NDArray, sums: NDArray, squares: NDArray) -> None:
    """What each column's mean and variance are made from."""
    for i in range(points.shape[0]):
        for a in range(points.shape[1]):
            deviation = points[i, a] - anchor[a]
            sums[a] += deviation
            squares[a] += deviation * deviation


@reduction
def sum_products(points: NDArray, anchor: NDArray, sums: NDArray, products: NDArray) -> None:
    """What the mean and the covariance's lower triangle are made from."""
    for i in range(points.shape[0]):
        for a in range(points.shape[1]):
            deviation = points[i, a] - anchor[a]
            sums[a] += deviation
            for b in range(a + 1):
                products[a, b] += deviation * (points[i, b] - anchor[b])


@reduction
def project(
    points: NDArray, anchor: NDArray, axes: NDArray, origin: NDArray, scores: NDArray
) -> float:
    """Coordinates along `axes`, where `origin` holds those of the anchor. Returns their sum."""
    total = 0.0
    for i in range(points.shape[0]):
        for k in range(axes.shape[0]):
            score = origin[k]
            for a in range(points.shape[1]):
                score += (points[i, a] - anchor[a]) * axes[k, a]
            scores[i, k] = score
            total += score
    return total
