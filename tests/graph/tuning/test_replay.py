"""Training and evaluation on a made-up sweep, in which the right answers are known."""

import numpy as np
import pandas as pd
import pytest

from phasefit.errors import InputError
from phasefit.graph.tuning import evaluation, explain, training
from phasefit.graph.tuning.recordings import Decision
from phasefit.results import tuner
from phasefit.tune import trees

PUSH, PULL = "direction=push", "direction=pull"


def graph_rows(family, layouts=(1, 2), pull_s=10):
    """Three stages in which push takes 1, 100 and 1 s. The best run takes 12 s."""
    shared = dict.fromkeys(tuner.FEATURES, 0.0) | {"graph": family, "family": family, "depth": 3}
    shared |= {"algorithm": "bfs", "device": "cpu", "device_name": "a CPU", "threads": 2}
    shared |= {"weight": 1.0, "stage": 0}
    for stage, edges in enumerate([1, 100, 1]):
        state = shared | {"scope": "iteration", "stage": stage, "short_pull_gain": edges}
        yield state | {"choice": PUSH, "time_s": edges}
        yield state | {"choice": PULL, "time_s": pull_s}
    for layout, time_s in zip(("plain", "degree"), layouts, strict=True):
        yield shared | {"scope": "layout", "choice": f"layout={layout}", "time_s": time_s}


@pytest.fixture
def sweep():
    odd = graph_rows("real", layouts=(3, 2))
    return pd.DataFrame([*graph_rows("a"), *graph_rows("b"), *odd])


def test_training_learns_the_switch(sweep):
    model = training.train(sweep, leave_out=["real"])
    assert list(trees.rules(model.trees["bfs"]["direction"])) == [
        *("if short_pull_gain <= 10:", f"    {PUSH}", "else:", f"    {PULL}")
    ]
    assert model.trained_on == {"a": 1, "b": 1}


@pytest.mark.parametrize(("layouts", "chosen"), [((1.01, 1), "plain"), ((1.5, 1), "degree")])
def test_the_usual_layout_stands_unless_another_clearly_wins(layouts, chosen):
    sweep = pd.DataFrame([*graph_rows("a", layouts), *graph_rows("b", layouts)])
    tree = training.train(sweep).trees["bfs"]["layout"]
    assert set(trees.predict(tree, dict(sweep))) == {f"layout={chosen}"}


def test_every_policy_replays_to_its_time(sweep):
    times = evaluation.evaluate(sweep).pivot(index="graph", columns="policy", values="time_s")
    assert times.loc["a"].to_dict() == {
        "per-iteration best": 12,
        "tuned": 12,
        "best fixed": 30,
        "best single": 30,
        "push/pull threshold": 102,
        "without direction": 30,
        "without layout": 12,
    }
    assert times.loc["real", "tuned"] == 12 * 3 / 2


def test_a_family_is_scored_by_trees_that_never_saw_it():
    unlike = pd.DataFrame([*graph_rows("a"), *graph_rows("b", pull_s=1000)])
    tuned = evaluation.evaluate(unlike).query("policy == 'tuned'")
    assert tuned["time_s"].tolist() == [102, 1002]


def test_winners_give_each_choices_share_and_cost(sweep):
    pull = explain.winners(sweep).query("graph == 'a' and choice == 'pull'").squeeze()
    assert (pull["share"], pull["slowdown"]) == (10 / 12, 30 / 12)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda sweep: sweep.assign(device_name="the CUDA emulator"), "emulated"),
        (lambda sweep: sweep.assign(threads=sweep.index // 8), "one kind of machine"),
        (lambda sweep: sweep.assign(graph="same"), "same name"),
        (lambda sweep: sweep.drop(index=1), "different candidates"),
    ],
)
def test_an_unfit_sweep_is_refused(sweep, spoil, message):
    with pytest.raises(InputError, match=message):
        training.train(spoil(sweep))


def test_a_choice_that_cannot_be_made_costs_what_its_stand_in_does():
    options = [f"{PUSH},frontier=sorted", f"{PULL},frontier=queue", f"{PULL},frontier=bitmap"]
    decision = Decision(pd.DataFrame({"graph": ["a"]}), options, np.array([[9.0, 5.0, 1.0]]))
    pulling = decision.narrowed(decision.everything, "direction", PULL)
    assert decision.best_by_label(pulling, "frontier").tolist() == [[5, 5, 1]]
