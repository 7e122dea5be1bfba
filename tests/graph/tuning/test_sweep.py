import numpy as np
import pytest

from phasefit import graph
from phasefit.graph import algorithms
from phasefit.graph.algorithms.checks import WrongAnswerError
from phasefit.graph.backend import TRACE_RECORD
from phasefit.graph.cpu.run import CpuRun
from phasefit.graph.schedule import features
from phasefit.graph.schedule.models import Model
from phasefit.graph.tuning import corpus, evaluation, explain, retraining, spaces, sweep, training
from phasefit.graph.tuning.stages import Stage
from phasefit.results import tuner
from tests.graph.engine import programs

QUICK = {"device": "cpu", "repeats": 1}


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweeps")
    return tuner.SWEEP.read(
        *retraining.sweep_corpus(folder, names=["kronecker-00", "stars-01"], **QUICK)
    )


def test_the_corpus_is_large_and_varied():
    assert len(corpus.names()) == len(set(corpus.shuffled())) >= 200
    small = [corpus.build(name) for name in corpus.names(max_edges=5000)]
    assert (
        {built.directed for built in small} == {built.weighted for built in small} == {True, False}
    )
    assert len(corpus.names(per_family=1)) == 10


def test_the_table_has_the_engines_features():
    assert set(features.FEATURES) - set(tuner.FEATURES) == {"threads", "profile", "pull"}


@pytest.mark.parametrize("algorithm", algorithms.ALGORITHMS)
def test_every_candidate_has_a_time_at_every_stage(recorded, algorithm):
    rows = recorded.query("algorithm == @algorithm and scope == 'iteration'")
    candidates = spaces.iteration_candidates(algorithms.program(algorithm), "cpu")
    for _, stage in rows.groupby(["graph", "stage"]):
        assert stage["choice"].tolist() == candidates
        assert np.isfinite(stage["time_s"]).all() and stage["repeats"].max() >= 2


def test_the_stages_of_a_search_are_its_levels(recorded):
    rows = recorded.query("algorithm == 'bfs' and scope == 'iteration'")
    for _, stages in rows.drop_duplicates(["graph", "stage"]).groupby("graph"):
        assert stages["iterations"].sum() == stages["depth"].iloc[0]


def test_a_record_trains_and_explains(recorded, tmp_path):
    assert set(training.train(recorded).trees) == set(algorithms.ALGORITHMS)
    scores = evaluation.evaluate(recorded)
    assert scores["slowdown"].min() == pytest.approx(1)
    tuner.EVALUATION.write(tmp_path / "evaluation", scores)
    tuner.WINNERS.write(tmp_path / "winners", explain.winners(recorded))


def test_a_clear_loser_is_dropped_with_its_group():
    trace = np.zeros(1, [("seconds", "f8"), ("features", "f4", 1)])
    trace["seconds"] = 1.0
    stage = Stage(trace, 1.0, representatives=np.array([0, 0, 2, 2]))
    stage.record(0, 1.0, 1)
    stage.record(2, 50.0, 1)
    assert [stage.iterations_to_time(candidate) for candidate in range(4)] == [1, 1, 0, 0]
    assert (stage.seconds[3], stage.repeats[3]) == (50.0, 0)


@pytest.mark.parametrize(("resumed_on", "expected"), [("stars-00", []), ("stars-01", ["bfs"])])
def test_an_interrupted_sweep_resumes_on_the_same_graph(
    tmp_path, monkeypatch, resumed_on, expected
):
    real, started = sweep._sweep, []

    def interrupted_once(workload, repeats):
        started.append(workload.program.name)
        if len(started) == 2:
            raise KeyboardInterrupt
        return real(workload, repeats)

    monkeypatch.setattr(sweep, "_sweep", interrupted_once)
    output, options = tmp_path / "sweep.parquet", {"algorithms": ["bfs", "pagerank"], **QUICK}
    with pytest.raises(KeyboardInterrupt):
        sweep.sweep_graph(corpus.build("stars-00"), output, "g", **options)
    assert not output.exists()
    sweep.sweep_graph(corpus.build(resumed_on), output, "g", **options)
    assert started[2:] == [*expected, "pagerank"]
    assert set(tuner.SWEEP.read(output)["algorithm"]) == {"bfs", "pagerank"}
    assert list(tmp_path.iterdir()) == [output]


@pytest.mark.parametrize("wrong_from", [0, 30])
def test_a_wrong_answer_stops_the_sweep(tmp_path, monkeypatch, wrong_from):
    real, calls = CpuRun.result, iter(range(10**6))
    monkeypatch.setattr(CpuRun, "result", lambda run: real(run) + (next(calls) >= wrong_from))
    with pytest.raises(WrongAnswerError):
        sweep.sweep_corpus_graph("stars-00", tmp_path / "sweep", algorithms=["bfs"], **QUICK)


def test_negative_weights_leave_out_only_sssp(tmp_path):
    signed = graph.Graph.from_edges([0, 1], [1, 2], [1.0, -1.0])
    sweep.sweep_graph(signed, tmp_path / "sweep", "g", algorithms=["sssp", "pagerank"], **QUICK)
    assert set(tuner.SWEEP.read(tmp_path / "sweep")["algorithm"]) == {"pagerank"}


def test_the_best_schedule_is_one_of_the_fixed_ones():
    best = explain.best_schedule("pagerank", corpus.build("stars-00"), device="cpu")
    schedule, _, chunk = best.partition(",chunk=")
    assert schedule in graph.schedules("pagerank", "cpu") and chunk.isdecimal()


def test_a_users_program_is_raced_swept_and_trained_on(tmp_path):
    mesh, program = corpus.build("stars-00"), programs.within_hops
    best = graph.best_schedule(program, mesh, 0, device="cpu", hops=2)
    assert best.partition(",chunk=")[0] in graph.schedules(program, "cpu")
    both = [program, programs.core_numbers]
    sweep.sweep_graph(mesh, tmp_path / "sweep", "g", "stars", algorithms=both, **QUICK)
    training.train(tuner.SWEEP.read(tmp_path / "sweep")).save(tmp_path / "model.json")
    assert set(Model.load(tmp_path / "model.json").trees) == {"within_hops", "core_numbers"}


@pytest.mark.cuda(seeds=1)
def test_a_gpu_is_swept_by_its_own_clock_and_learns_a_block_size(gpu, tmp_path, monkeypatch):
    monkeypatch.setattr(gpu, "time", lambda run: run() or 1000.0)
    path = graph.Graph.from_edges([0, 1, 2], [1, 2, 3])
    options = {"algorithms": ["connected_components"], "repeats": 1}
    sweep.sweep_graph(path, tmp_path / "sweep", "g", device="cuda", **options)
    rows = tuner.SWEEP.read(tmp_path / "sweep").assign(device_name="a card")
    assert "fusion=block,balance=warp" in set(rows["choice"])
    assert rows.query("scope == 'block_size'")["time_s"].tolist() == [1000.0] * 4

    rows.loc[rows["choice"] == "block_size=512", "time_s"] = 1.0
    trees = training.train(rows).trees["connected_components"]
    assert trees["block_size"] == "block_size=512"


def test_a_slow_first_iteration_does_not_condemn_a_candidate():
    trace = np.zeros(1000, TRACE_RECORD)
    trace["seconds"] = 1e-6
    stage = Stage(trace, 1.0, representatives=np.arange(3))
    for candidate, each_s in ((1, 0.5e-6), (2, 50e-6)):
        for _ in range(3):
            count = stage.iterations_to_time(candidate)
            stage.record(candidate, 30e-6 + count * each_s, count)
    assert stage.repeats.tolist() == [0, 1, 0]
    assert stage.seconds[1:] == pytest.approx([530e-6, 0.05], rel=0.2)
