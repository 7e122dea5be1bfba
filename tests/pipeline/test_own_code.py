"""A user's programs, reductions and functions go through the rules as ours do."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from phasefit import registry, user_code
from phasefit.cli import graph as command
from phasefit.errors import InputError
from phasefit.graph import Graph
from phasefit.results.pipeline import ABLATIONS, SWEEPS, TIMINGS
from phasefit.results.tuner import TRACE
from phasefit.study import graphs, inputs, mining
from tests.pipeline.checkout import ROOT

pytestmark = pytest.mark.usefixtures("quiet_machine", "experiment")

MODULE = """
import numpy as np
import phasefit
from phasefit import graph
from mine import bottleneck

reach = graph.Search(
    name="reach", dtype="int32", start=lambda v, is_source: 0 if is_source else 99,
    active=lambda hops: hops < 99,
    emit=lambda hops, weight: hops + 1, combine=min,
)

def degrees(g, scale=1):
    return dict(zip(g.ids, scale * g.outgoing.degrees))

def fickle(g, source, device="cpu", schedule=None):
    return bottleneck(g, source, device=device, schedule=schedule) + ("pull" in (schedule or ""))

def wrong(g):
    return np.zeros(g.num_vertices)

def needy(g, k):
    return k

@phasefit.reduction
def histogram(values, width, counts):
    for i in range(values.shape[0]):
        counts[int(values[i] / width)] += 1

def means(matrix):
    return matrix.mean(axis=0), matrix.sum(axis=1)

phasefit.describe(fickle, program=bottleneck)
phasefit.describe(wrong, verify=lambda g, answer: answer == 1)
phasefit.describe(degrees, work=lambda g, answer, scale: scale)
phasefit.describe(
    histogram,
    arguments=lambda matrix, bins: {"values": matrix[:, 0], "counts": np.zeros(bins, np.int64)},
)
"""
SETTINGS = {"dataset": "d", "repeats": 1, "thread_counts": [1]}
ON_GRAPH = SETTINGS | {"sources": ["a"]}


@pytest.fixture(autouse=True)
def modules(experiment):
    shutil.copy(ROOT / "config/example/mine.py", experiment)
    (experiment / "theirs.py").write_text(MODULE)
    Graph.from_edges(list("aabc"), list("bccd"), weights=[5, 2, 4, 9]).save("g.pfg")


def on_graph(algorithm, baselines=(), **options):
    settings = ON_GRAPH | {"algorithm": algorithm, "options": options}
    graphs.build(algorithm, "cpu", "built")
    graphs.sweep("g.pfg", "swept", device="cpu", swept=["direction"], trials=1, **settings)
    graphs.run("g.pfg", "swept", "times", "answer", baselines=baselines, **settings)
    return pd.read_parquet("answer").drop(columns="id").to_dict("list")


def on_table(algorithm, matrix, **options):
    pd.DataFrame(matrix, columns=["x", "=y"]).to_csv("my t.csv", sep=";", decimal=",", index=False)
    inputs.prepare_table({"name": "d", "path": "my t.csv"}, ["my t.csv"], "t.npy", "facts")
    task = {"algorithm": algorithm, "options": options, "settings": {"components": 2}}
    sweep = "swept" if registry.is_users(algorithm) else None
    if sweep:
        mining.build("t.npy", "built", device="cpu", **task)
        mining.sweep("t.npy", sweep, device="cpu", trials=2, **task, **SETTINGS)
    outputs = "times", "answer.parquet", "summary"
    mining.run("t.npy", "facts", sweep, *outputs, device="cpu", **task, **SETTINGS)
    return pd.read_parquet("answer.parquet"), pd.read_csv("summary")


def test_the_example_program_is_swept_run_ablated_and_traced():
    heap = {"name": "heap", "function": "mine:by_heap", "format": "networkx"}
    assert on_graph("mine:bottleneck", [heap]) == {"width_from_a": [np.inf, 5, 4, 4]}
    assert {"auto", "direction=push", "direction=pull"} <= set(SWEEPS.read("swept").choice)
    runs = TIMINGS.read("times").set_index("system")
    assert runs.agrees["heap"] and set(runs.label) == {"widest path"}
    task = {"algorithm": "mine:bottleneck", "options": {}, "device": "cpu"}
    graphs.ablate("g.pfg", "ablated", **task, **ON_GRAPH)
    assert {"direction", "frontier", "fusion"} <= set(ABLATIONS.read("ablated").without)
    graphs.trace("g.pfg", "trace", dataset="d", sources=["a"], **task)
    assert TRACE.read("trace").active_vertices[0] == 1


def test_a_template_runs():
    assert on_graph("theirs:reach") == {"value_from_a": [0, 1, 1, 2]}


def test_a_plain_function_gets_its_options_and_counts_its_work():
    assert on_graph("theirs:degrees", scale=10) == {"value": [20, 10, 10, 0]}
    assert TIMINGS.read("times").work.tolist() == [10]


@pytest.mark.parametrize(
    ("algorithm", "options", "message"),
    [
        ("theirs:fickle", {}, "one answer under auto and another under direction=pull"),
        ("theirs:wrong", {}, "theirs:wrong is wrong under auto"),
        ("theirs:needy", {}, "'k'. Give it under the data set's `options`"),
        ("theirs:degrees", {"scael": 1}, "no option 'scael'. It has scale"),
        ("theirs:degres", {}, "does not define 'degres'. Did you mean 'degrees'"),
    ],
)
def test_a_wrong_answer_or_call_is_refused(algorithm, options, message):
    with pytest.raises((AssertionError, InputError), match=message):
        on_graph(algorithm, **options)


def test_a_reduction_is_tuned_and_starts_each_run_from_fresh_arrays():
    matrix = np.random.default_rng(0).random((500, 2))
    _, summary = on_table("theirs:histogram", matrix, bins=4, width=0.25)
    assert summary.value.tolist() == np.histogram(matrix[:, 0], 4, (0, 1))[0].tolist()
    assert SWEEPS.read("swept").choice.nunique() == 2


def test_a_function_of_a_table_keeps_its_rows_and_its_totals():
    answer, summary = on_table("theirs:means", [[1, 2.5], [3, 4.5], [5, 8]])
    assert answer.value_1.tolist() == [3.5, 7.5, 13] and summary.value.tolist() == [3, 5]


def test_one_of_ours_takes_the_tables_components_and_its_column_names():
    _, summary = on_table("pca", np.random.default_rng(0).random((50, 2)))
    assert list(summary) == ["variance", "share", "x", "'=y"] and len(summary) == 2


def test_a_digest_follows_the_modules_that_one_imports(experiment):
    before = user_code.digests("theirs:degrees")
    assert list(before) == ["mine", "theirs"] and list(user_code.digests("mine:f")) == ["mine"]
    (experiment / "mine.py").write_text("bottleneck = None")
    after = user_code.digests("theirs:degrees")
    assert after["theirs"] == before["theirs"] and after["mine"] != before["mine"]


def test_the_registry_finds_one_of_ours_by_its_source_alone(tmp_path):
    source = "def hits(graph, source, rounds=3, *, device):\n ...\ndescribe(hits, tuned=True)"
    (tmp_path / "hits.py").write_text(source)
    (entry,) = registry._entries(tmp_path / "hits.py", tmp_path)
    assert (entry.name, entry.start, entry.options, entry.tuned) == (
        "hits",
        "source",
        ("rounds",),
        True,
    )


def test_the_command_line_runs_one_too(capsys):
    command.graph("theirs:degrees", Path("g.pfg"), further=["scale=2"])
    assert capsys.readouterr().out.split() == ["id,value", "a,4", "b,2", "c,2", "d,0"]
