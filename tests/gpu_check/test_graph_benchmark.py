"""The GPU's graph benchmark at toy sizes, with stand-ins for its peers."""

import sys

import numpy as np
import pytest
from scipy import io

from benchmarks import gpu_graphs
from benchmarks.gpu_peers import BINARIES, Peers
from phasefit.graph.algorithms import ALGORITHMS
from phasefit.graph.storage import Graph
from phasefit.results.gpu import GPU_CHECK

pytestmark = pytest.mark.cuda(seeds=1)

PRINTED = {"gunrock": "GPU Elapsed Time : 2.5 (ms)", "gswitch": "Loading\n1.5e+01"}


@pytest.fixture
def peers(tmp_path):
    for peer, names in BINARIES.items():
        for name in names.values():
            (tmp_path / name).write_text(f'#!/bin/sh\necho "$@" > "$0.got"\necho "{PRINTED[peer]}"')
            (tmp_path / name).chmod(0o755)
    return dict.fromkeys(BINARIES, tmp_path)


@pytest.mark.parametrize("shape", gpu_graphs.TOY_SIZES)
def test_the_array_formulations_pass_the_verifiers(gpu, shape):
    from benchmarks import gpu_arrays

    arrays = getattr(gpu_arrays, shape)(7)
    graph = arrays.on_host()
    assert (graph.to_scipy() != graph.to_scipy().T).nnz == 0
    source = int(np.argmax(graph.outgoing.degrees))
    for name, answer, arguments in [
        ("bfs", arrays.bfs(source), [source]),
        ("sssp", arrays.sssp(source), [source]),
        ("pagerank", arrays.pagerank(0.85, 5), [0.85, 0, 5]),
        ("connected_components", arrays.connected_components(), []),
        ("betweenness", arrays.betweenness(source) / 2, [[source]]),
    ]:
        ALGORITHMS[name].verify(graph, gpu_arrays.to_host(answer), *arguments)


def test_only_a_card_gets_times_and_only_right_answers_get_rows(gpu, tmp_path, monkeypatch):
    from benchmarks.gpu_arrays import ArrayGraph

    output = tmp_path / "rows.parquet"
    monkeypatch.setattr(sys, "argv", ["", "--quick", "--sources=1", f"--output={output}"])
    monkeypatch.setattr(ArrayGraph, "sssp", ArrayGraph.bfs)
    with pytest.raises(SystemExit, match=r"Wrong answers in sssp kronecker-6$"):
        gpu_graphs.main()
    rows = GPU_CHECK.read(output).dropna(subset="implementation")
    assert {case.split()[0] for case in rows.case} == set(ALGORITHMS) - {"sssp"}
    assert (rows.time_s.notna() == gpu.properties.is_card).all()


def test_peers_get_the_same_graph_and_source(peers, tmp_path):
    graph = Graph.from_edges([2, 3], [3, 4], [7.0, 9.0], 6, directed=False)
    file = tmp_path / "graph.mtx"
    times = dict(Peers(peers, graph, file).times("sssp", 3))
    assert times == {"gunrock": 0.0025, "gswitch": 0.015}
    assert (io.mmread(file) != graph.to_scipy()).nnz == 0
    assert "--src 3,3" in (tmp_path / "sssp.got").read_text()
    assert "--with-weight --src=1" in (tmp_path / "SSSP.got").read_text()
