"""The study's figures, tables and macros, from tables whose numbers are known."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import stats

from phasefit.errors import InputError
from phasefit.report import figures, macros
from phasefit.results import graphs, measuring, mining, pipeline, reductions


@pytest.fixture
def drawn(tmp_path):
    def draw(name, schema, files, **settings):
        for file, columns in files.items():
            (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
            schema.write(tmp_path / file, pd.DataFrame(columns))
        outputs = {kind: tmp_path / f"{name}.{kind}" for kind in ("png", "pdf", "csv", "tex")}
        figures.draw(name, [tmp_path / file for file in files], **outputs, **settings)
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


def timed(times_s, **labels):
    row = {"algorithm": "bfs", "dataset": "g", "system": "phasefit", "threads": 1, "work": 10**6}
    return [row | labels | {"repeat": k, "time_s": time_s} for k, time_s in enumerate(times_s)]


def test_a_speed_up_has_students_interval_and_its_macros(drawn, tmp_path):
    ours, theirs = np.array([1, 2, 1.5, 1.2]), np.array([3, 7, 4, 4.1])
    rows = timed(ours, dataset="r99 & $x") + timed(theirs, dataset="r99 & $x", system="peer")
    (row,) = drawn("speedups", pipeline.TIMINGS, {"a": rows}).itertuples()
    logs = np.log(theirs / ours)
    assert row.speed_up == pytest.approx(stats.gmean(theirs / ours))
    interval = stats.ttest_1samp(logs, 0).confidence_interval()
    assert [row.low, row.high] == pytest.approx(np.exp(interval))
    assert r"r99 \& \$x" in (tmp_path / "speedups.tex").read_text()
    macros.write(tmp_path / "numbers.tex", [tmp_path / "speedups.csv"])
    macro = rf"\newcommand{{\speedupBfsRNineNineXOverPeerLow}}{{{row.low:.3g}}}"
    assert macro in (tmp_path / "numbers.tex").read_text()


def test_a_mean_pools_neither_unlike_processors_nor_wrong_answers(drawn):
    cases = [("a", "zen", 2, True), ("b", "zen", 8, True), ("c", "xeon", 99, True)]
    rows = []
    for dataset, processor, time_s, agrees in [*cases, ("d", "zen", 99, False)]:
        where = {"dataset": dataset, "processor": processor}
        rows += timed([1.0], **where) + timed([time_s], **where, system="peer", agrees=agrees)
    numbers = drawn("speedups", pipeline.TIMINGS, {"a": rows})
    means = numbers[numbers.dataset == "geometric mean"]
    assert means.processor.tolist() == ["zen"] and means.speed_up.tolist() == [pytest.approx(4)]


def test_scaling_is_strong_on_one_size_and_weak_across_them(drawn):
    rows = []
    for size in (100, 200, 400):
        for threads, speed in {1: 1, 2: 1.6}.items():
            sized = {"dataset": f"g-{size}", "series": "g", "size": size, "work": size}
            rows += timed([size / speed] * 2, threads=threads, **sized)
    numbers = drawn("scaling", pipeline.TIMINGS, {"a": rows}).query("threads == 2")
    assert numbers.query("study == 'strong'").speed_up.tolist() == pytest.approx([1.6] * 3)
    (weak,) = numbers.query("study == 'weak'").itertuples()
    assert (weak.dataset, weak.efficiency) == ("g-200", pytest.approx(0.8))


def test_an_ablation_is_set_against_the_autotuner(drawn):
    rows = timed([1, 2.0]) + timed([3, 6.0], without="direction")
    numbers = drawn("ablation", pipeline.ABLATIONS, {"a": rows})
    assert numbers.slowdown.tolist() == pytest.approx([3])


def test_thirty_sweeps_fit_the_configs_page_and_print_without_json(drawn, tmp_path):
    rows = []
    for dataset in range(30):
        for unroll, time_s in {1: 2.0, 4: 1.0}.items():
            rows += timed([time_s], dataset=f"t{dataset}", choice=f'{{"unroll": {unroll}, "a": 1}}')
    look = {"column_in": 3, "height_in": 4, "font": "serif"}
    drawn("kmeans_options", pipeline.SWEEPS, {"a": rows}, look=look)
    width, height = Image.open(tmp_path / "kmeans_options.png").size
    assert width == 600 and height <= 800
    assert b"DejaVuSerif" in (tmp_path / "kmeans_options.pdf").read_bytes()
    assert r"bfs & t29 & 0.5 & 1 & unroll=4 \\" in (tmp_path / "kmeans_options.tex").read_text()


def test_a_font_that_is_not_installed_is_refused(drawn):
    with pytest.raises(InputError, match="'Nonesuch' is not installed"):
        drawn("algorithms", pipeline.TIMINGS, {"a": timed([1.0])}, look={"font": "Nonesuch"})
