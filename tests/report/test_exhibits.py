"""The figures of the benchmarks and of two experiments, from tables whose numbers are known."""

import pandas as pd
import pytest

from phasefit.report import exhibits
from phasefit.results import graphs, measuring, mining, pipeline, reductions


@pytest.fixture
def drawn(tmp_path):
    def draw(name, schema, files):
        for file, columns in files.items():
            (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
            schema.write(tmp_path / file, pd.DataFrame(columns))
        outputs = {kind: tmp_path / f"figure.{kind}" for kind in ("png", "pdf", "csv", "tex")}
        exhibits.draw(name, [tmp_path / file for file in files], **outputs)
        assert outputs["pdf"].read_bytes().startswith(b"%PDF")
        return pd.read_csv(outputs["csv"])

    return draw


def test_graph_speed_is_the_median_throughput_with_its_spread(drawn):
    runs = {"graph": "g", "algorithm": "bfs", "edges": 8_000_000, "time_s": [1, 2, 8, 4.0]}
    runs["system"] = ["phasefit"] * 3 + ["gap"]
    numbers = drawn("graph_speed", graphs.SPEED, {"a": runs})
    assert numbers[["million_edges_per_s", "low", "high"]].values.tolist() == [[4, 1, 8], [2, 2, 2]]


def test_mining_speed_compares_whole_fits_only(drawn):
    runs = {"case": "c", "repeat": 0, "time_s": [2, 6, 1, 50.0]}
    runs["system"] = ["phasefit", "scikit-learn"] * 2
    runs["measure"] = ["fit", "fit", "iteration", "iteration"]
    assert drawn("mining_speed", mining.SPEED, {"a": runs}).speed_up.tolist() == [3]


def test_reductions_are_set_against_the_generated_code(drawn):
    runs = {"case": "c", "time_s": [2, 1, 8.0]}
    runs["variant"] = ["generated", "hand-written", "without vector lanes"]
    assert drawn("reductions", reductions.PASSES, {"a": runs}).time_ratio.tolist() == [0.5, 4]


def test_waste_adds_up_over_tasks(drawn):
    runs = {"traces": "t", "policy": "phasefit flat", "seed": 0, "task": ["a", "b"]}
    runs |= {"jobs": [10, 40], "wasted_gib_h": [1.5, 2], "killed_attempts": [1, 0]}
    numbers = drawn("reservations", measuring.WASTE, {"a": runs})
    assert numbers[["wasted_gib_h", "kills_per_100_jobs"]].values.tolist() == [[3.5, 2]]


def test_a_comparison_keeps_experiments_apart(drawn, tmp_path):
    files = {
        f"{experiment}/runs/graphs/bfs/g.parquet": {
            "algorithm": "bfs",
            "dataset": "g",
            "time_s": [time_s],
        }
        for experiment, time_s in {"one": 0.5, "two": 0.25}.items()
    }
    numbers = drawn("comparison", pipeline.TIMINGS, files)
    assert numbers.experiment.tolist() == [str(tmp_path / "one"), str(tmp_path / "two")]
    assert numbers.time_ms.tolist() == [500, 250]
