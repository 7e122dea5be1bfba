"""Graphs as plain dictionaries of (source id, target id): weight."""


def edges_of(graph, rows=None):
    rows = rows or graph.outgoing
    sources = graph.ids.repeat(rows.degrees).tolist()
    pairs = list(zip(sources, graph.ids[rows.neighbors].tolist(), strict=True))
    assert pairs == sorted(set(pairs))
    weights = [None] * len(pairs) if rows.weights is None else rows.weights.tolist()
    return dict(zip(pairs, weights, strict=True))


def lightest(triples, directed):
    found = {}
    for source, target, weight in triples:
        for pair in [(source, target)] + [(target, source)] * (not directed):
            found[pair] = weight if found.get(pair) is None else min(weight, found[pair])
    return found
