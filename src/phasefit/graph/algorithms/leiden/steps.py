"""The three steps of the Leiden method on one level of the graph, compiled for the CPU.

Putting a lone vertex v into a community c changes the modularity in proportion to

    link(v, c) - scale * (out(v) * in(c) + in(v) * out(c)),

where `link` is the weight of the edges between them, and `out` and `in` are their strengths.
"""

from typing import NamedTuple

import numpy as np

from phasefit.translate.llvm.kernel import kernel

_ROUNDING = 1e-12  # A move must gain more than this share of the vertex's strength.


class Level(NamedTuple):
    """A symmetric graph. Vertex v's edges are `starts[v]` to `ends[v]`; rows may have gaps."""

    starts: np.ndarray  # int64
    ends: np.ndarray  # int64
    neighbors: np.ndarray  # uint32
    weights: np.ndarray  # float64. Edge e weighs `weights[e * stride]`.
    stride: int  # 0 where all edges weigh the same.
    strengths: np.ndarray  # For each vertex, the weight that leaves it and that enters it.


@kernel
def move(level: Level, order: np.ndarray, community: np.ndarray, scale: float) -> float:
    """Move vertices to their best communities, until none gains. Return the gain in all.

    Vertices are visited in `order`, and again whenever a neighbour moves elsewhere.
    """
    starts, ends, neighbors, weights, stride, strengths = level
    count = len(order)
    totals, sizes = np.zeros((count, 2)), np.zeros(count, np.int32)
    for vertex in range(count):
        group = community[vertex]
        totals[group, 0] += strengths[vertex, 0]
        totals[group, 1] += strengths[vertex, 1]
        sizes[group] += 1
    unused, unused_count = np.empty(count, np.uint32), 0
    for group in range(count):
        unused[unused_count] = group
        unused_count += int(sizes[group] == 0)
    link, linked = np.zeros(count), np.empty(count + 1, np.uint32)
    queue, queued = np.empty(count + 1, np.uint32), np.ones(count, np.bool_)
    for index in range(count):
        queue[index] = order[index]
    head, tail, gained = 0, count, 0.0
    while head != tail:
        vertex = queue[head]
        head = head + 1 if head < count else 0
        own, found, staying = community[vertex], 0, 0.0
        for edge in range(starts[vertex], ends[vertex]):
            group, weight = community[neighbors[edge]], weights[edge * stride]
            if group == own:
                staying += weight if neighbors[edge] != vertex else 0.0
            else:
                linked[found] = group
                found += int(link[group] == 0)
                link[group] += weight
        out, into = strengths[vertex, 0], strengths[vertex, 1]
        staying -= scale * (out * (totals[own, 1] - into) + into * (totals[own, 0] - out))
        best, most = own, staying + _ROUNDING * (out + into)
        for index in range(found):
            group = linked[index]
            gain = link[group] - scale * (out * totals[group, 1] + into * totals[group, 0])
            link[group] = 0
            if gain > most:
                best, most = group, gain
        if most < 0 and sizes[own] > 1:
            unused_count -= 1
            best, most = unused[unused_count], 0.0
        if best != own:
            gained += most - staying
            community[vertex] = best
            totals[own, 0], totals[own, 1] = totals[own, 0] - out, totals[own, 1] - into
            totals[best, 0], totals[best, 1] = totals[best, 0] + out, totals[best, 1] + into
            sizes[own], sizes[best] = sizes[own] - 1, sizes[best] + 1
            unused[unused_count] = own
            unused_count += int(sizes[own] == 0)
            for edge in range(starts[vertex], ends[vertex]):
                neighbor = neighbors[edge]
                joins = (community[neighbor] != best) & (not queued[neighbor])
                queue[tail] = neighbor
                queued[neighbor] |= joins
                tail += int(joins)
                tail = tail if tail <= count else 0
        queued[vertex] = False
    return gained


@kernel
def refine(
    level: Level,
    members: np.ndarray,
    bounds: np.ndarray,
    community: np.ndarray,
    scale: float,
    part: np.ndarray,
) -> None:
    """Split communities into connected parts, and name a vertex of its part in `part[v]`.

    A community is `members[bounds[i]:bounds[i + 1]]`. Each vertex that is still alone joins the
    part that gains most, among those that are well connected to the rest of the community. A lone
    vertex is well connected already, or `move` would have taken it out.
    """
    starts, ends, neighbors, weights, stride, strengths = level
    count = len(community)
    totals = np.empty((count, 3))  # A part's strengths, and its edges to the rest of the community.
    alone, link, linked = np.ones(count, np.bool_), np.zeros(count), np.empty(count + 1, np.uint32)
    inner = np.empty(count + 1, np.int64)
    for index in range(len(bounds) - 1):
        first, last = bounds[index], bounds[index + 1]
        leaving = entering = 0.0
        for position in range(first, last):
            vertex = members[position]
            part[vertex] = vertex
            totals[vertex, 0], totals[vertex, 1] = strengths[vertex, 0], strengths[vertex, 1]
            leaving, entering = leaving + strengths[vertex, 0], entering + strengths[vertex, 1]
        for position in range(first, last):
            vertex = members[position]
            if not alone[vertex]:
                continue
            own, inside, found, cut = community[vertex], 0, 0, 0.0
            for edge in range(starts[vertex], ends[vertex]):
                inner[inside] = edge
                inside += int((community[neighbors[edge]] == own) & (neighbors[edge] != vertex))
            for at in range(inside):
                group, weight = part[neighbors[inner[at]]], weights[inner[at] * stride]
                linked[found] = group
                found += int(link[group] == 0)
                link[group] += weight
                cut += weight
            out, into = strengths[vertex, 0], strengths[vertex, 1]
            best, most, between = vertex, 0.0, 0.0
            for at in range(found):
                group = linked[at]
                its_out, its_in = totals[group, 0], totals[group, 1]
                gain = link[group] - scale * (out * its_in + into * its_out)
                if gain >= most and link[group] > 0:
                    expected = its_out * (entering - its_in) + its_in * (leaving - its_out)
                    if alone[group] or totals[group, 2] >= scale * expected:
                        best, most, between = group, gain, link[group]
                link[group] = 0
            if best == vertex:
                continue
            if alone[best]:
                for edge in range(starts[best], ends[best]):
                    is_inner = (community[neighbors[edge]] == own) & (neighbors[edge] != best)
                    cut += weights[edge * stride] * is_inner
            else:
                cut += totals[best, 2]
            part[vertex], alone[best] = best, False
            totals[best, 0] += out
            totals[best, 1] += into
            totals[best, 2] = cut - 2 * between


@kernel
def contract(
    level: Level,
    members: np.ndarray,
    bounds: np.ndarray,
    part: np.ndarray,
    first: int,
    last: int,
    slot: int,
    coarse: Level,
) -> None:
    """Fill the rows `first` to `last` of `coarse`, from its edge `slot` on: one for each part.

    Part p is `members[bounds[p]:bounds[p + 1]]`. Edges within a part are left out.
    """
    starts, ends, neighbors, weights, stride, strengths = level
    new_starts, new_ends, heads, new_weights, _, new_strengths = coarse
    link, listed = np.zeros(len(new_starts)), np.full(len(new_starts), -1, np.int32)
    end = slot
    for group in range(first, last):
        start, out, into = end, 0.0, 0.0
        listed[group] = group
        for position in range(bounds[group], bounds[group + 1]):
            vertex = members[position]
            out, into = out + strengths[vertex, 0], into + strengths[vertex, 1]
            for edge in range(starts[vertex], ends[vertex]):
                other = part[neighbors[edge]]
                heads[end] = other
                end += int(listed[other] != group)
                listed[other] = group
                link[other] += weights[edge * stride]
        link[group] = 0
        for edge in range(start, end):
            new_weights[edge], link[heads[edge]] = link[heads[edge]], 0
        new_starts[group], new_ends[group] = start, end
        new_strengths[group, 0], new_strengths[group, 1] = out, into


def gather(level: Level, order: np.ndarray, label: np.ndarray) -> tuple[np.ndarray, ...]:
    """Renumber the labels from 0 as they come in `order`, and sort `order` by them, stably.

    Return the sorted vertices, and the vertices and the edges that come before each label's.
    """
    members = np.empty(len(order), np.uint32)
    bounds, edges = np.zeros((2, len(order) + 2), np.int64)
    labels = _counting_sort(level.starts, level.ends, order, label, (members, bounds, edges))
    return members, bounds[: labels + 1], edges[: labels + 1]


@kernel
def _counting_sort(
    starts: np.ndarray, ends: np.ndarray, order: np.ndarray, label: np.ndarray, results: tuple
) -> int:
    members, bounds, edges = results
    number, labels = np.full(len(order), -1, np.int32), 0
    for vertex in order:
        if number[label[vertex]] < 0:
            number[label[vertex]] = labels
            labels += 1
        label[vertex] = number[label[vertex]]
        bounds[label[vertex] + 2] += 1
        edges[label[vertex] + 1] += ends[vertex] - starts[vertex]
    for group in range(labels):
        bounds[group + 2] += bounds[group + 1]
        edges[group + 1] += edges[group]
    for vertex in order:
        members[bounds[label[vertex] + 1]] = vertex
        bounds[label[vertex] + 1] += 1
    return labels


@kernel
def add_strengths(
    offsets: np.ndarray,
    neighbors: np.ndarray,
    weights: np.ndarray | None,
    unit: float,
    directed: bool,
    sums: np.ndarray,
) -> None:
    """Add up the weight that leaves and enters each vertex. An undirected loop counts twice."""
    for vertex in range(len(sums)):
        leaving = 0.0
        for edge in range(offsets[vertex], offsets[vertex + 1]):
            weight = 1 / unit if weights is None else float(weights[edge]) / unit
            leaving += weight
            if directed:
                sums[neighbors[edge], 1] += weight
            elif neighbors[edge] == vertex:
                leaving += weight
        sums[vertex, 0] = leaving
        if not directed:
            sums[vertex, 1] = leaving


def least_members(community: np.ndarray) -> np.ndarray:
    """For each vertex, the first one in its community."""
    first = np.full(len(community), len(community), np.int32)
    np.minimum.at(first, community, np.arange(len(community), dtype=np.int32))
    return first.take(community)
