"""Communities by semi-synchronous label propagation (Cordasco and Gargano, 2010).

Each vertex takes the label that most of its neighbours have. On a tie it keeps its own if it can,
and else takes the largest. Neighbours must not change at the same time, or they could swap labels
for ever. So the vertices are coloured, hubs first, and the colours take turns.

A vertex is coloured as soon as all its earlier neighbours are (Jones and Plassmann, 1993), which
gives exactly the serial greedy colouring. So the answer does not depend on the schedule.
"""

from typing import Any

import numpy as np

from phasefit.graph import engine
from phasefit.graph.algorithms.checks import edge_ends, expect
from phasefit.graph.algorithms.labels import as_ids, generator, groups
from phasefit.graph.algorithms.neighbors import has_edge
from phasefit.graph.operators import Operators, VertexArray
from phasefit.graph.programs import program
from phasefit.graph.storage import Graph
from phasefit.registry import describe

VERTEX_BITS = 2**31 - 1


@program(name="label_propagation", checked=False, undirected=True)
def propagate(g: Operators, order: VertexArray = None) -> Any:
    """`order` is a permutation of the vertices. It gives the first labels, and breaks ties."""
    label = g.vertex_array(np.int32, lambda v: v if order is None else order[v])

    def precedence(v: int) -> int:
        return (np.int64(g.degree(v) + int(has_edge(g, v, v))) << 31) - label[v]

    rank, colour = g.vertex_array(np.int64, precedence), g.vertex_array(np.int32, -1)
    waiting, chosen = g.vertex_array(np.int32), g.vertex_array(np.int32)
    # A lower bound on the votes by which a vertex's label leads. It votes again only below 0.
    lead = g.vertex_array(np.int32, -1)

    def comes_first(v: int) -> bool:
        earlier = 0
        for u in g.neighbors(v):
            earlier += int(rank[u] > rank[v])
        waiting[v] = earlier if earlier else -1
        return earlier == 0

    def choose_colour(v: int) -> None:
        free, span = 0, 0
        while free == span:  # Look at 62 colours at a time, with a bit for each.
            taken = 0
            for u in g.neighbors(v):
                taken |= 1 << min((colour[u] - span) & VERTEX_BITS, 62)
            free, span = span + min(np.bitwise_count(taken & ~(taken + 1)), 62), span + 62
        chosen[v] = free

    def take_colour(v: int) -> None:
        colour[v] = chosen[v]

    def release(u: int, v: int) -> None:
        waiting[v] -= 1

    def find_ready(u: int, v: int) -> None:
        if waiting[v] == 0:
            waiting[v] = -1

    def has_turn(v: int) -> bool:
        return colour[v] == turn

    def vote(v: int) -> Any:
        own = 0
        if sweeps:  # In the first sweep a majority is rare.
            for u in g.neighbors(v):
                own += int(label[u] == label[v])
            if 2 * own >= g.degree(v):
                lead[v] = 2 * own - g.degree(v)
                return False
        votes, rival = g.table(), np.int64(0)
        for u in g.neighbors(v):
            votes[label[u]] += 1
            key = np.int64(votes[label[u]]) << 31 | label[u]
            rival = max(rival, key & -int(label[u] != label[v]))
        own, most = votes[label[v]], rival >> 31
        chosen[v] = rival & VERTEX_BITS
        lead[v] = own - most if own >= most else max(2 * most - g.degree(v), 0)
        return most > own

    def take_label(v: int) -> None:
        label[v] = chosen[v]

    def notify(u: int, v: int) -> None:
        lead[v] += 2 * int(chosen[u] == label[v]) - 1 - int(label[u] == label[v])

    ready = g.filter(g.vertices, comes_first)
    while ready:
        g.vertex_map(ready, choose_colour)
        g.vertex_map(ready, take_colour)
        g.edge_map(ready, release)
        ready = g.edge_map(ready, find_ready)

    # Each colour's vertices go to and fro between two stacks.
    coming, done, later, turn = g.levels(), g.levels(), g.vertices, 0
    while later:
        done.push(g.filter(later, has_turn))
        later = g.filter(later, lambda v: not has_turn(v))
        turn += 1
    changes, sweeps = 1, 0
    while changes:
        changes = 0
        while done:
            coming.push(done.pop())
        while coming:
            members = coming.pop()
            done.push(members)
            changed = g.filter(g.filter(members, lambda v: lead[v] < 0), vote)
            g.edge_map(changed, notify)
            g.vertex_map(changed, take_label)
            changes += len(changed)
        sweeps += 1

    least = g.vertex_array(np.int32, VERTEX_BITS)

    def offer(v: int) -> None:
        least[label[v]] = min(least[label[v]], v)

    g.vertex_map(g.vertices, offer)
    return g.vertex_array(np.int32, lambda v: least[label[v]])


PROGRAM = propagate


def label_propagation(
    graph: Graph,
    seed: int | None = None,
    *,
    device: str = "auto",
    schedule: engine.Schedule = None,
    keep_on_device: bool = False,
) -> np.ndarray:
    """For each of `graph.ids`, the smallest id in its community.

    Weights and directions are ignored. Ties go by the order of the ids, as in NetworkX's
    `label_propagation_communities`, or by an order that `seed` shuffles.
    """
    order = (
        None if seed is None else generator(seed).permutation(engine.checked(graph).num_vertices)
    )
    how = {"device": device, "schedule": schedule, "keep_on_device": keep_on_device}
    return as_ids(graph, PROGRAM(graph, order, **how), device, keep_on_device)


def verify(graph: Graph, labels: np.ndarray, seed: int | None = None) -> None:
    """Raise WrongAnswerError unless no vertex has a reason to change its label."""
    from scipy import sparse

    community = groups(graph, labels)
    if graph.num_vertices:
        tails, heads = edge_ends(graph.undirected())
        shape = graph.num_vertices, graph.num_vertices
        votes = sparse.csr_array((np.ones(len(tails)), (tails, community[heads])), shape)
        own = np.bincount(tails, community[tails] == community[heads], graph.num_vertices)
        most = votes.max(axis=1).toarray().ravel()
        expect(graph, own == most, "no label is more common among a vertex's neighbours")


describe(label_propagation, verify=verify, program=PROGRAM, column="community", gives="labels")
