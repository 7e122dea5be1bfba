"""The whole pipeline, run once, and what it would do after each kind of change."""

import functools
import gzip
import hashlib
import http.server
import shutil
import threading

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import yaml
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from phasefit import history
from phasefit.results.pipeline import SWEEPS, TIMINGS
from tests.pipeline.checkout import SMALL, Checkout

pytestmark = pytest.mark.xdist_group("pipeline")

KARATE = nx.karate_club_graph()
NAME = "Zoë's <B>club & $(touch pwned) 100%"
CENTRES = np.array([[0, 0, 0], [50, 0, 0], [0, 50, 0], [0, 0, 50]])
POINTS = np.random.default_rng(0).normal(size=(2000, 3)) + np.tile(CENTRES, (500, 1))
DRAWN = {"phases": 1, "provenance": 1, "report": 1}


@pytest.fixture(scope="module")
def download(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    content = gzip.compress("".join(f"{u}\t{v}\r\n" for u, v in KARATE.edges).encode())
    (folder / "karate.txt.gz").write_bytes(content)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield {
            "name": NAME,
            "url": f"http://127.0.0.1:{server.server_port}/karate.txt.gz",
            "checksum": f"sha256:{hashlib.sha256(content).hexdigest()}",
            "directed": False,
            "sources": [0, 33],
        }
        server.shutdown()


@pytest.fixture(scope="module")
def finished(tmp_path_factory, download):
    checkout = Checkout(
        tmp_path_factory.mktemp("pipeline"),
        graphs=[download],
        tables=[{"name": "points", "path": "my points.csv", "components": 4}],
    )
    frame = pd.DataFrame(POINTS, columns=["x", "y", "=z"])
    frame.to_csv(checkout.folder / "my points.csv", sep=";", decimal=",", index=False)
    checkout.snakemake("--cores=2")
    return checkout


@pytest.fixture
def changed(finished):
    """The finished checkout, whose config is put back afterwards."""
    before = dict(finished.config)
    yield finished
    finished.config = {}
    finished.configure(**before)


def test_bfs_answers_equal_networkx(finished):
    answer = pd.read_parquet(finished.folder / f"results/answers/graphs/bfs/{NAME}.parquet")
    for source in (0, 33):
        hops = dict(zip(answer.id, answer[f"hops_from_{source}"], strict=True))
        assert hops == nx.single_source_shortest_path_length(KARATE, source)


def test_kmeans_labels_equal_scikit_learn(finished):
    answers = finished.folder / "results/answers/tables/kmeans"
    expected = KMeans(4, random_state=0).fit(POINTS).labels_
    assert adjusted_rand_score(expected, pd.read_parquet(answers / "points.parquet").label) == 1
    assert list(pd.read_csv(answers / "points.csv")) == ["rows", "x", "y", "'=z"]


def test_the_run_uses_the_sweeps_winner(finished):
    sweep = SWEEPS.read(finished.folder / f"results/sweeps/graphs/bfs/{NAME}.parquet")
    run = TIMINGS.read(finished.folder / f"results/runs/graphs/bfs/{NAME}.parquet")
    assert {"auto", "direction=push", "direction=pull"} <= set(sweep.choice)
    assert set(run.choice) == {sweep.groupby("choice").time_s.median().idxmin()}
    assert set(run.work) == {KARATE.number_of_edges()}


def test_the_report_shows_figures_and_provenance_with_names_as_text(finished, download):
    page = (finished.folder / "results/report.html").read_text()
    assert page.count("data:image/png") >= 4
    assert download["checksum"].removeprefix("sha256:") in page
    assert "&lt;B&gt;club" in page and "<B>" not in page
    assert (
        r"\$(touch pwned) 100\%" in (finished.folder / "results/figures/throughput.tex").read_text()
    )
    assert not (finished.folder / "pwned").exists()


def test_every_job_is_in_the_history_with_its_phases(finished):
    runs = history.runs(finished.folder / ".phasefit")
    expected = {"fetch", "prepare_graph", "build_graph", "sweep_graph", "run_mining", "report"}
    assert expected <= set(runs.rule)
    assert (runs.peak_mem_bytes > 10**7).all()
    assert {"read", "schedules", "fit"} <= set(history.phases(finished.folder / ".phasefit").name)


def test_a_second_run_does_nothing(finished):
    assert finished.pending() == {}


def test_forcing_a_rule_reruns_it_and_what_follows(finished):
    expected = {"sweep_graph": 1, "run_graph": 1, "figure": 3, **DRAWN}
    assert finished.pending("-R", "sweep_graph") == expected


def test_a_new_data_set_reruns_only_what_depends_on_it(changed):
    changed.configure(graphs=changed.config["graphs"] + yaml.safe_load(SMALL.read_text())["graphs"])
    expected = {"prepare_graph": 1, "sweep_graph": 1, "run_graph": 1, "figure": 3, **DRAWN}
    assert changed.pending() == expected


def test_a_changed_parameter_reruns_only_what_depends_on_it(changed):
    changed.configure(tables=[changed.config["tables"][0] | {"components": 5}])
    expected = {"build_kmeans": 1, "sweep_kmeans": 1, "run_mining": 1, "figure": 3, **DRAWN}
    assert changed.pending() == expected


def test_copied_results_are_redrawn_to_the_same_bytes_without_a_job(finished, tmp_path):
    laptop = Checkout(tmp_path, **finished.config)
    left_behind = shutil.ignore_patterns("*.pfg", "*.npy", "downloads", "figures", "logs")
    shutil.copytree(finished.folder / "results", tmp_path / "results", ignore=left_behind)
    laptop.snakemake("--cores=2", "figures")
    assert set(history.runs(tmp_path / ".phasefit").rule) == {"figure"}
    for original in (finished.folder / "results/figures").iterdir():
        assert (tmp_path / "results/figures" / original.name).read_bytes() == original.read_bytes()


def test_a_wrong_checksum_and_a_damaged_file_leave_no_output(tmp_path, download):
    (tmp_path / "cut.txt.gz").write_bytes(gzip.compress(b"1 2\n" * 1000)[:-12])
    graphs = [download | {"name": "a", "checksum": "sha256:" + "0" * 64}]
    checkout = Checkout(tmp_path, graphs=[*graphs, {"name": "b", "path": "cut.txt.gz"}])
    targets = [f"results/graphs/{name}.pfg" for name in "ab"]
    printed = checkout.snakemake("--cores=2", "--keep-going", *targets, succeeds=False)
    assert f"has the checksum {download['checksum']}" in printed
    assert "cut.txt.gz is damaged or cut short" in printed
    assert "Traceback" not in printed
    assert {path.suffix for path in tmp_path.glob("results/**/*") if path.is_file()} == {".log"}
