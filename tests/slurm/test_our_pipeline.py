"""The literal `snakemake --profile slurm`, judged by Slurm's own accounts."""

import pytest

from benchmarks.harness.workflows import MB
from phasefit import history
from tests.pipeline.checkout import Checkout

pytestmark = [pytest.mark.slurm, pytest.mark.xdist_group("slurm")]

GRAPH = {
    "name": "l'été, 2 fois",
    "generator": "kronecker",
    "parameters": {"scale": 8},
    "sources": 2,
    "algorithms": ["bfs"],
}


@pytest.fixture(scope="module")
def twice(cluster, tmp_path_factory):
    """The checkout, the allocations of a run with no history, and those of a second run.

    The sandbox's GPUs are empty device files. With a CuPy that is installed but does not load,
    `device: auto` asks for them, and the jobs fall back to the CPU.
    """
    folder = tmp_path_factory.mktemp("pipeline")
    (folder / "stubs").mkdir()
    (folder / "stubs/cupy.py").write_text("raise ImportError('there is no driver')")
    environment = cluster.environment | {"PYTHONPATH": str(folder / "stubs")}
    settings = {"device": "auto", "exclusive": True, "graphs": [GRAPH], "tables": []}
    checkout = Checkout(folder, environment, **settings)
    checkout.snakemake("--profile", "slurm")
    first = cluster.allocations(folder)
    checkout.snakemake("--profile", "slurm", "--forceall")
    return checkout, first, cluster.allocations(folder)[len(first) :]


def test_the_second_run_asks_for_the_fitted_memory(twice):
    checkout, first, second = twice
    assert {allocation.state for allocation in first + second} == {"COMPLETED"}
    assert sorted(a.comment for a in first) == sorted(a.comment for a in second)

    runs = history.runs(checkout.folder / ".phasefit").set_index("slurm_job_id")
    for before in first:
        (after,) = (allocation for allocation in second if allocation.comment == before.comment)
        assert before.mem_mib * MB == runs.declared_mem_bytes[before.id]
        assert after.mem_mib * MB == runs.reserved_mem_bytes[after.id]
        peak_bytes = runs.peak_mem_bytes[before.id]
        assert peak_bytes < after.mem_mib * MB - runs.overhead_bytes[after.id] < 2 * peak_bytes
        assert after.mem_mib < before.mem_mib
        assert after.minutes < before.minutes


def test_only_rules_that_use_a_gpu_ask_for_one(twice):
    _, first, second = twice
    asked = {(a.comment.startswith("rule_prepare"), a.gpus) for a in first + second}
    assert asked == {(True, 0), (False, 1)}


def test_only_timed_jobs_get_a_whole_node(cluster, twice):
    _, first, second = twice
    node_cpus = int(cluster.ask("sinfo", "--noheader", "--format=%c").split()[0])
    for allocation in first + second:
        given = cluster.ask("sacct", "-nPX", "-j", allocation.id, "-o", "AllocCPUS")
        is_timed = allocation.comment.startswith(("rule_sweep", "rule_run", "rule_trace"))
        assert (int(given) == node_cpus) == is_timed, allocation


def test_refitting_leaves_nothing_to_do(twice):
    checkout, _, _ = twice
    assert (checkout.folder / "results/report.html").exists()
    assert "Nothing to be done" in checkout.snakemake("--profile", "slurm")


def test_small_untimed_jobs_share_an_allocation(cluster, tmp_path):
    graphs = [GRAPH | {"name": name} for name in ("one", "other")]
    checkout = Checkout(tmp_path, cluster.environment, graphs=graphs, tables=[])
    checkout.snakemake("--profile", "slurm", "--until", "prepare_graph")
    (shared,) = cluster.allocations(tmp_path)
    assert list(history.runs(tmp_path / ".phasefit").slurm_job_id) == [shared.id] * 2
