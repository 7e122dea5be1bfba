import json
import pickle
import random

import numpy as np
import pytest

from phasefit.errors import FormatError
from phasefit.graph import algorithms, bfs, traced
from phasefit.graph.schedule.features import FEATURES
from phasefit.graph.schedule.models import Machine, Model
from phasefit.graph.schedule.patterns import candidates
from phasefit.graph.tuning import corpus, models
from phasefit.graph.tuning.workload import Workload
from tests.graph.engine import programs

TREE = {
    "feature": "iteration",
    "threshold": 0.5,
    "below": "direction=pull",
    "above": "direction=push",
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PHASEFIT_MODELS", str(tmp_path))
    return tmp_path


def own_model():
    return Model(models.this_machine("cpu"), {"bfs": {"direction": TREE}})


def test_the_shipped_model_covers_every_algorithm_and_saw_no_real_graph():
    found = models.find("cpu")
    assert found.reason.startswith("the shipped model")
    assert set(found.model.trees) == set(algorithms.ALGORITHMS)
    assert set(found.model.trained_on) == {name[:-3] for name in corpus.names()}
    assert sum(found.model.trained_on.values()) >= 135


def test_an_installed_model_steers_the_run_unless_the_user_does():
    path = models.install(own_model())
    assert models.find("cpu").reason == f"your model {path}"
    assert "if iteration <= 0.5:" in Model.load(path).rules()
    mesh = corpus.build("mesh-00")
    with traced() as runs:
        bfs(mesh, 0, device="cpu")
        bfs(mesh, 0, device="cpu", schedule="direction=push")
    steered, pinned = (run["schedule"].str.contains("direction=pull") for run in runs)
    assert steered[0] and not steered[1:].any()
    assert not pinned.any()


def test_another_thread_count_keeps_only_what_carries_over():
    trained, other = (
        str(models.trained_trees(algorithms.program("bfs"), "cpu", n)) for n in (2, 64)
    )
    assert "fusion=" in trained and "direction=" in other
    assert "fusion=" not in other and "balance=" not in other


def test_a_users_calls_are_tuned_by_the_trees_for_their_profiles():
    trees = {
        "betweenness": {"direction": TREE},
        "connected_components": {"balance": "balance=static,fusion=parallel"},
    }
    models.install(Model(models.this_machine("cpu"), trees))
    with traced() as traces:
        programs.core_numbers(corpus.build("mesh-00"), device="cpu")
    first, *rest = traces[0].itertuples()
    assert first.profile == "scattering" and "balance=static" in first.schedule
    assert {(row.profile, row.pull) for row in rest} == {("layered", 0)}
    models.install(
        Model(models.this_machine("cpu"), {"betweenness": {"direction": "direction=pull"}})
    )
    with traced() as traces:
        programs.core_numbers(corpus.build("mesh-00"), device="cpu")
    assert traces[0]["pull"].tolist() == [0] + [1] * len(rest)


def test_a_device_without_a_model_says_so(gpu, caplog):
    assert models.trained_trees(algorithms.program("bfs"), "cuda", 0) == ()
    assert "rules of thumb, because no model" in caplog.text


def test_a_model_of_another_machine_is_refused(folder, monkeypatch):
    Model(Machine("cuda", "Some card", 0), {}).save(folder / "card.json")
    monkeypatch.setenv("PHASEFIT_MODELS", str(folder / "card.json"))
    with pytest.raises(FormatError, match="is a model for Some card, and this is"):
        bfs(corpus.build("stars-00"), 0, device="cpu", schedule="")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda stored: json.dumps(stored)[:-9], "not whole JSON"),
        (lambda stored: pickle.dumps(stored), "not whole JSON"),
        (lambda stored: "[" * 100_000, "not whole JSON"),
        (lambda stored: "[]", "some other JSON"),
        (lambda stored: json.dumps(stored | {"version": 2}), "format 2.*Upgrade"),
        (lambda stored: json.dumps(stored | {"threads": None}), "'threads'"),
        (lambda stored: json.dumps(stored | {"trees": {"bfs": []}}), "tree for each pattern"),
        (lambda stored: json.dumps(stored).replace("bfs", "dfs"), "no algorithm 'dfs'"),
        (lambda stored: json.dumps(stored).replace("pull", "up"), "direction=up"),
        (lambda stored: json.dumps(stored).replace("iteration", "mood"), "feature 'mood'"),
    ],
)
def test_a_damaged_or_foreign_file_is_refused(folder, spoil, message):
    path = folder / "model.json"
    own_model().save(path)
    spoilt = spoil(json.loads(path.read_text()))
    path.write_bytes(spoilt if isinstance(spoilt, bytes) else spoilt.encode())
    with pytest.raises(FormatError, match=f"model.json.*{message}"):
        Model.load(path)


@pytest.mark.parametrize("algorithm", algorithms.ALGORITHMS)
def test_whatever_a_model_chooses_the_answer_is_right(algorithm):
    draw = random.Random(algorithm)

    def random_tree(labels, depth=3):
        if not depth:
            return draw.choice(labels)
        sides = {side: random_tree(labels, depth - 1) for side in ("below", "above")}
        return {"feature": draw.choice(FEATURES), "threshold": 10 ** draw.uniform(-2, 3), **sides}

    offered = candidates(algorithms.program(algorithm), "cpu")
    workloads = [Workload(algorithm, corpus.build(n), "cpu") for n in ("kronecker-09", "grid-06")]
    for _ in range(8):
        by_pattern = {p: random_tree([f"{p}={c}" for c in offered[p]]) for p in offered}
        models.install(Model(models.this_machine("cpu"), {algorithm: by_pattern}))
        for workload in workloads:
            assert np.isfinite(workload.time(workload.plan(None)))  # It checks the answer.
