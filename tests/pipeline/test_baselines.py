"""Baselines get the same data, sources and threads, and their answers are compared with ours."""

import os
import shlex
import sys

import networkx as nx
import numpy as np
import pytest

from phasefit import graph, registry
from phasefit.errors import InputError
from phasefit.study import answers
from phasefit.study.baselines import Baselines
from phasefit.study.baselines.forms import Forms
from phasefit.study.cases import Case

pytestmark = pytest.mark.usefixtures("quiet_machine", "experiment")

STARTS = {"bfs": {"source": 10}, "sssp": {"source": 10}, "betweenness": {"sources": [10]}}
ARGUMENTS = STARTS | {"pagerank": {"tol": 1e-9, "max_iter": 200}}
EVERYWHERE = {"bfs", "sssp", "connected_components", "strong_components"}
IN_BOTH = EVERYWHERE | {"pagerank", "betweenness", "core_numbers", "clustering"}
COMPARED = {
    "scipy": EVERYWHERE,
    "igraph": IN_BOTH,
    "networkx": IN_BOTH | {"triangles", "closeness"},
}


def network(directed):
    """Les Misérables, with ids that are not positions, and a pair out of reach."""
    edges = nx.convert_node_labels_to_integers(nx.les_miserables_graph()).edges(data="weight")
    u, v, weight = np.array([*edges, (80, 81, 2)]).T
    return graph.Graph.from_edges(10 * u, 10 * v, weights=weight, directed=directed)


def contenders(entry, name, data, kind="graphs", **arguments):
    case = Case(registry.find(name, kind), data, "cpu", arguments, work=1)
    with Baselines([entry], data, "times") as baselines:
        return [(each.labels["agrees"], each.time()) for each in baselines.contenders(case, [1])]


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("library", COMPARED)
def test_a_shipped_library_agrees_with_ours(library, directed):
    pytest.importorskip(library)
    data, verdicts = network(directed), {}
    for name in COMPARED[library]:
        for agrees, _ in contenders({"name": library}, name, data, **ARGUMENTS.get(name, {})):
            verdicts[name] = agrees
    left_out = {"triangles"} | ({"clustering"} if library == "igraph" else set())
    assert verdicts == dict.fromkeys(COMPARED[library] - (left_out if directed else set()), True)


@pytest.mark.skipif("PHASEFIT_GAP" not in os.environ, reason="PHASEFIT_GAP names GAP's folder")
@pytest.mark.parametrize("directed", [False, True])
def test_gap_reads_our_files_and_reaches_the_same_vertices(directed):
    entry, data = {"name": "gap", "folder": os.environ["PHASEFIT_GAP"]}, network(directed)
    for name in registry.TUNED:
        ((agrees, time_s),) = contenders(entry, name, data, **STARTS.get(name, {}))
        assert time_s > 0 and agrees is (None if name in ("pagerank", "betweenness") else True)
    assert len(contenders(entry, "triangles", data)) == (not directed)


@pytest.mark.parametrize(("reached", "verdict"), [(77, True), (76, False)])
def test_gap_is_compared_with_a_users_version_of_its_algorithm(experiment, reached, verdict):
    (experiment / "mine.py").write_text("from phasefit.graph import bfs as search\n")
    program = experiment / "bfs"
    program.write_text(
        f"#!/bin/sh\necho 'Trial Time: 2\nTrial Time: 1\nBFS Tree has {reached} nodes'\n"
    )
    program.chmod(0o755)
    entry = {"name": "gap", "folder": experiment, "like": "bfs"}
    assert contenders(entry, "mine:search", network(False), source=10) == [(verdict, 1)]


def test_scikit_learn_is_compared_where_the_answer_has_no_random_start():
    matrix = np.random.default_rng(0).normal(size=(200, 3)) * [1, 2, 3]
    for name, verdict in {"pca": True, "kmeans": None}.items():
        ((agrees, _),) = contenders({"name": "scikit-learn"}, name, matrix, "tables", components=2)
        assert agrees is verdict


@pytest.mark.parametrize(
    ("body", "verdict"),
    [
        ("csgraph.dijkstra(matrix, indices=source)", True),
        ("csgraph.dijkstra(matrix, indices=source, unweighted=True)", False),
        ("{10: 0.0}", False),
        ("None", None),
    ],
)
def test_a_function_is_told_from_a_wrong_one(experiment, body, verdict):
    source = f"from scipy.sparse import csgraph\ndef f(matrix, source): return {body}"
    (experiment / "peer.py").write_text(source)
    entry = {"name": "peer", "function": "peer:f", "format": "scipy"}
    assert contenders(entry, "sssp", network(False), source=10)[0][0] is verdict


def test_a_command_gets_its_file_source_and_threads(experiment):
    (experiment / "peer.py").write_text(
        "import os, sys\n"
        "file, source, threads, answer, note = sys.argv[1:]\n"
        "assert (source, threads, note) == ('2', os.environ['OMP_NUM_THREADS'], '; touch x')\n"
        "assert open(file).readline() == 'p sp 3 2\\n'\n"
        "open(answer, 'w').write('-1\\n0\\n1\\n')\n"
        "print('read in 9 ms, took 2.5 ms')\n"
    )
    words = "-S peer.py {file} {source} {threads} {answer} '; touch x'"
    command = f"{shlex.quote(sys.executable)} {words}"
    entry = {
        "name": "c",
        "command": command,
        "time": r"took (\S+)",
        "unit": "ms",
        "format": "dimacs",
    }
    chain = graph.Graph.from_edges([5, 6], [6, 7])
    assert contenders(entry, "bfs", chain, source=6) == [(True, 0.0025)]
    with pytest.raises(InputError, match=r"gave no number for `none \(.\)`. It printed:\nread in"):
        contenders(entry | {"time": "none (.)"}, "bfs", chain, source=6)


@pytest.mark.parametrize("format", ["weighted_edgelist", "mtx", "metis", "dimacs"])
def test_a_file_holds_the_graph(experiment, format):
    data = network(directed=False)
    written = Forms(data, experiment).file(format)
    assert (graph.read(written).to_scipy() != data.to_scipy()).nnz == 0


def test_labels_agree_by_their_grouping_and_floats_to_half_their_digits():
    assert answers.agree([7, 7, 3], np.array([0, 0, 2]), labels=True)
    assert not answers.agree([7, 3, 3], np.array([0, 0, 2]), labels=True)
    assert answers.agree((np.array([1 + 1e-12, np.inf]), 3), (np.array([1, np.inf]), 3))
    assert not answers.agree(np.array([1.0001, np.inf]), np.array([1, np.inf]))
