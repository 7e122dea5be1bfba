"""The passes over wide rows as matrix products, which BLAS does faster than any loop of ours.

Each function does what the loop of the same name in `loops/` does, a block of rows at a time. They
also serve small inputs, since they need no compiling. Rows are centred before they are multiplied,
so data far from the origin keeps its digits.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from phasefit.mining import blas, rounding
from phasefit.mining.loops import kmeans
from phasefit.mining.points import Array, Points

# The loops that follow a product seldom read a row, so staging all rows would be wasted.
_UNSTAGED = {"staging": False}
# A scatter matrix is added to after so many rows, which must outweigh that work.
_ROWS_PER_SCATTER, _ROWS_PER_STRIP = 2048, 256
# A triangle is multiplied in panels of this many columns, which leaves out most of its zeros.
_PANEL_COLUMNS = 96
_NARROW = 32
# A share below this adds less to a component, over all rows, than the least total that it has.
_NEGLIGIBLE_SHARE = 1e-24


class CardDistances:
    """Distances by matrix products on a GPU. Loops take differences where a product is unsure."""

    def __init__(self, points: Points) -> None:
        self.points, self._is_offset = points, rounding.is_far_off(points)
        self._origin = points.placed(points.anchor()[None] * self._is_offset)
        self._norms = points.xp.empty(points.count, points.dtype)
        points.run_locally(kmeans.measure_norms, points.matrix, self._origin, self._norms)
        self._slack = rounding.slack(points.dtype, points.width)

    def label_rows(self, centers: Array, labels: Array) -> None:
        for rows, terms in self._blocks(centers):
            self.points.run_locally(kmeans.pick_nearest, *terms, labels[rows], options=_UNSTAGED)

    def measure_distances(self, centers: Array, output: Array) -> Any:
        points, total = self.points, 0.0
        for rows, terms in self._blocks(centers):
            total += points.run_locally(kmeans.finish_distances, *terms[:-1], options=_UNSTAGED)
            points.store(output, rows, terms[2].T)
        return total

    def roughly(self, centers: Array) -> Array:
        """A row of squared distances for each centre, with the products' rounding left in."""
        squares = self.points.xp.empty((len(centers), self.points.count), self.points.dtype)
        for rows, (_, _, products, center_norms, norms, _) in self._blocks(centers):
            products += center_norms[:, None]
            products += norms
            self.points.xp.maximum(products, 0, out=squares[:, rows])
        return squares

    def _blocks(self, centers: Array) -> Iterator[tuple[slice, tuple[Any, ...]]]:
        """Each block of rows, and the first arguments of the loops that follow a product."""
        centred = centers - self._origin
        center_norms, scaled = (centred * centred).sum(axis=1), -2 * centred
        for rows in self.points.pieces(len(centers)):
            block = self.points.rows(rows)
            near = block - self._origin if self._is_offset else block
            products = scaled @ near.astype(scaled.dtype, copy=False).T
            yield rows, (block, centers, products, center_norms, self._norms[rows], self._slack)


def sum_products(points: Points, anchor: Array, sums: Array, products: Array) -> None:
    """The arithmetic has the anchor's type. Only the lower triangle of `products` is filled."""

    def add(rows: slice, block: Array, sums: Array, products: Array) -> None:
        deviations = block.astype(anchor.dtype) if points.is_sparse else block - anchor
        sums += column_sums(points, deviations)
        scatter = deviations.T @ deviations
        products += scatter.toarray() if points.is_sparse else scatter

    def add_in_strips(rows: slice, block: Array, sums: Array, products: Array) -> None:
        """Each strip is centred and multiplied while it is in the cache."""
        is_narrow = anchor.dtype != products.dtype
        scatter = np.zeros(products.shape, anchor.dtype) if is_narrow else products
        room = np.empty((_ROWS_PER_STRIP, points.width), anchor.dtype)
        for start in range(0, len(block), len(room)):
            strip = block[start : start + len(room)]
            deviations = np.subtract(strip, anchor, out=room[: len(strip)])
            sums += np.ones(len(strip), anchor.dtype) @ deviations
            blas.add_scatter(deviations, scatter)
        if is_narrow:
            products += scatter

    is_wide = points.width > 128
    in_strips = is_wide and points.device == "cpu" and not points.is_sparse
    work = add_in_strips if in_strips else add
    points.over_blocks(work, sums, products, at_least=_ROWS_PER_SCATTER * is_wide)


def sum_squares(points: Points, anchor: Array, sums: Array, squares: Array) -> None:
    def add(rows: slice, block: Array, sums: Array, squares: Array) -> None:
        deviations = block if points.is_sparse else block - anchor
        sums += column_sums(points, deviations)
        squares += column_sums(points, deviations * deviations)

    points.over_blocks(add, sums, squares)


def column_sums(points: Points, block: Array) -> Array:
    """In float64, as accurate as a loop's: float32 is summed as such over 256 rows at most."""
    if points.device == "cuda" or points.is_sparse:
        return block.sum(axis=0, dtype=np.float64)
    ones, whole = np.ones(256, block.dtype), len(block) // 256 * 256
    groups = ones @ block[:whole].reshape(-1, 256, block.shape[1])
    return groups.sum(axis=0, dtype=np.float64) + ones[: len(block) - whole] @ block[whole:]


def project(points: Points, anchor: Array, axes: Array, origin: Array, scores: Array) -> Any:
    if points.is_sparse:
        origin = origin - axes.astype(np.float64) @ anchor

    def fill(rows: slice, block: Array) -> Any:
        found = blas.dots(block if points.is_sparse else block - anchor, axes)
        found += origin
        points.store(scores, rows, found)
        return found.sum()

    return points.over_blocks(fill, width=len(axes))


def sum_components(
    points: Points, means: Array, factors: Array, offsets: Array, anchors: Array, *moments: Array
) -> Any:
    def add(rows: slice, block: Array, *moments: Array) -> Any:
        shares, likelihoods = _shares(points, block, means, factors, offsets)
        _add_moments(points, block, shares, anchors, *moments)
        return likelihoods.sum(dtype=np.float64)

    return points.over_blocks(add, *moments, width=len(means), at_least=_least_rows(factors))


def sum_labelled(points: Points, labels: Array, anchors: Array, *moments: Array) -> None:
    def add(rows: slice, block: Array, *moments: Array) -> None:
        members = points.xp.arange(len(anchors))[:, None] == points.xp.asarray(labels[rows])
        _add_moments(points, block, members.astype(anchors.dtype), anchors, *moments)

    points.over_blocks(add, *moments, width=len(anchors), at_least=_least_rows(moments[-1]))


def judge_rows(
    points: Points, means: Array, factors: Array, offsets: Array, *outputs: Array | None
) -> Any:
    def fill(rows: slice, block: Array) -> Any:
        shares, likelihoods = _shares(points, block, means, factors, offsets)
        labels = None if outputs[0] is None else shares.argmax(axis=0)
        for output, values in zip(outputs, (labels, likelihoods, shares.T), strict=True):
            if output is not None:
                points.store(output, rows, values)
        return likelihoods.sum(dtype=np.float64)

    return points.over_blocks(fill, width=len(means))


def _least_rows(matrices: Array) -> int:
    return _ROWS_PER_SCATTER if matrices.ndim == 3 and matrices.shape[1] > 128 else 1


def _shares(
    points: Points, block: Array, means: Array, factors: Array, offsets: Array
) -> tuple[Array, Array]:
    """A row of probabilities for each component, and the block's log likelihoods."""
    xp = points.xp
    if factors.ndim == 2:
        rows, centers = _about_their_mean(block, means)
        precisions = factors.astype(np.float64) ** 2
        squares = precisions @ (rows * rows).T - (2 * precisions * centers) @ rows.T
        squares += (precisions * centers * centers).sum(axis=1, keepdims=True)
    else:
        squares = xp.empty((len(means), len(block)), means.dtype)
        columns = _columns(points, block)
        for k in range(len(means)):
            squares[k] = _whitened_squares(points, columns - means[k, :, None], factors[k])
    shares = offsets[:, None] - 0.5 * squares
    largest = shares.max(axis=0)
    shares -= largest
    # The processor is slow with subnormal numbers, so they become zeros.
    floor = float(np.log(np.finfo(shares.dtype).tiny)) + 20
    shares = xp.exp(xp.maximum(shares, floor)) * (shares > floor)
    total = shares.sum(axis=0)
    shares /= total
    return shares, largest + xp.log(total)


def _whitened_squares(points: Points, deviations: Array, factor: Array) -> Array:
    """The squared length of `factor.T @ column`, for each column of the deviations."""
    if points.device == "cuda" or points.width <= _NARROW:
        whitened = factor.T @ deviations
        whitened *= whitened
        return whitened.sum(axis=0)
    rows, panels = deviations.T, range(points.width, 0, -_PANEL_COLUMNS)
    parts = (rows[:, :end] @ factor[:end, max(0, end - _PANEL_COLUMNS) : end] for end in panels)
    return sum(np.vecdot(part, part) for part in parts)


def _add_moments(
    points: Points, block: Array, shares: Array, anchors: Array, *moments: Array
) -> None:
    totals, sums, squares = moments
    weights = shares.sum(axis=1, dtype=np.float64)
    totals += weights
    if squares.ndim == 2:
        rows, centers = _about_their_mean(block, anchors)
        firsts = shares @ rows
        shifted = firsts - weights[:, None] * centers
        sums += shifted
        squares += shares @ (rows * rows) - centers * (firsts + shifted)
        return
    columns = _columns(points, block)
    for k in range(len(anchors)):
        own, share = columns, shares[k]
        # In many dimensions a row belongs almost wholly to one component. A GPU would have to
        # wait to learn which rows those are.
        if points.device == "cpu" and points.width > _NARROW:
            members = np.flatnonzero(share > _NEGLIGIBLE_SHARE)
            own, share = block[members].T, share[members]
        roots = points.xp.sqrt(share)
        weighted = own - anchors[k, :, None]
        weighted *= roots
        sums[k] += weighted @ roots
        squares[k] += weighted @ weighted.T


def _columns(points: Points, block: Array) -> Array:
    """The block transposed. NumPy is slow along a short last axis, so a narrow one is copied."""
    return block.T.copy() if points.device == "cpu" and points.width <= _NARROW else block.T


def _about_their_mean(block: Array, centers: Array) -> tuple[Array, Array]:
    """Rows and centres about the centres' mean, in float64.

    One product serves all diagonal components only if the square is expanded. A narrow component
    far from the others would then lose all its digits in float32.
    """
    origin = centers.mean(axis=0, dtype=np.float64)
    return block - origin, centers - origin
