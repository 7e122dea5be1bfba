"""Small graphs are parsed and built by NumPy, with the same results as the compiled kernels."""

import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from phasefit.datasets.delimited import integers
from phasefit.datasets.delimited.text import Block
from phasefit.device import lazy
from phasefit.errors import InputError
from phasefit.graph import Graph

CLOSE = st.integers(-3, 9)
FAR = CLOSE | st.sampled_from([2**31, 2**63 - 1, -(2**63)])
WEIGHTS = st.sampled_from([0.0, -1.0, 2.0, 0.25, 2.0**-40, 1e308])


def on_both(work):
    """What `work` returns or refuses with NumPy, and then with the kernels."""

    def outcome():
        try:
            return work()
        except InputError as error:
            return str(error)

    compiled = outcome()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lazy, "SMALL_GRAPH_EDGES", 10**6)
        patch.delitem(sys.modules, "phasefit.device.cpu", raising=False)
        plain = outcome()
        assert "phasefit.device.cpu" not in sys.modules
    return plain, compiled


def contents(graph):
    arrays = graph.ids, *graph.outgoing.arrays.values(), *graph.incoming.arrays.values()
    return graph.num_edges, [(array.dtype, array.tolist()) for array in arrays]


@settings(max_examples=150)
@given(
    st.one_of(*(st.lists(st.tuples(ids, ids, WEIGHTS), max_size=12) for ids in (CLOSE, FAR))),
    st.booleans(),
    st.booleans(),
    st.sampled_from(["min", "max", "sum", "count"]),
    st.none() | st.lists(FAR, max_size=3),
)
def test_any_edges_give_the_same_rows(triples, directed, weighted, parallel, further_ids):
    sources, targets, weights = ([triple[part] for triple in triples] for part in range(3))
    ids = None if further_ids is None else sources + targets[1:] + further_ids

    def build():
        options = {"directed": directed, "parallel": parallel, "ids": ids}
        graph = Graph.from_edges(sources, targets, weights if weighted else None, **options)
        return contents(graph), contents(graph.undirected(parallel))

    plain, compiled = on_both(build)
    assert plain == compiled


def test_dense_ids_with_gaps_give_the_same_rows():
    ends = 3 * np.random.default_rng(0).integers(0, 5000, (2, 140_000), np.int32)
    plain, compiled = on_both(lambda: contents(Graph.from_edges(*ends, directed=False)))
    assert plain == compiled


PIECES = [
    "7",
    "042",
    "-5",
    "2147483647",
    "2147483648",
    "9" * 18,
    " ",
    " ",
    "\t",
    ",",
    "\n",
    "-",
    ".",
]


@settings(max_examples=400)
@given(st.lists(st.sampled_from(PIECES), max_size=7), st.sampled_from(" \t,"))
def test_any_text_gives_the_same_numbers(pieces, separator):
    data = "".join([*pieces, "\n"]).encode()

    def scan():
        found = integers.scan(Block(data, 1, data.count(b"\n")), separator)
        return found and [(array.dtype, array.tolist()) for array in found]

    plain, compiled = on_both(scan)
    assert plain == compiled
