"""The placement rules, their figures, and the config's hugepage switch."""

import pandas as pd
import pytest

from phasefit.placement import studies
from phasefit.report import figures
from phasefit.results.placement import TRANSFERS
from phasefit.study.environment import for_rules
from tests.pipeline.checkout import Checkout
from tests.placement.programs import reports

pytestmark = pytest.mark.xdist_group("placement pipeline")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    pytest.importorskip("mpi4py")
    if studies.has_adapter():
        pytest.skip("this machine has an adapter, and these tests expect its stand-in")
    folder = tmp_path_factory.mktemp("placement")
    environment = {"PHASEFIT_HUGEPAGES_REPORT": str(folder / "placed")}
    environment["OMPI_MCA_mpi_yield_when_idle"] = "1"
    settings = {"transports": ["tcp", "network"], "quick": True}
    checkout = Checkout(
        folder, environment, studies=["placement"], placement=settings, hugepages=["time_mess*"]
    )
    checkout.snakemake("--cores=2", "results/figures/pages.png")
    return folder


def test_each_measurement_names_its_transport(folder):
    numbers = pd.read_csv(folder / "results/figures/pages.csv")
    named = dict(zip(numbers.measure, numbers.transport, strict=True))
    assert named["registration (µs)"] == "io_uring (stand-in for an adapter)"
    assert "TCP within a node" in named["bandwidth (GB/s)"]
    assert (numbers.value > 0).all()


@pytest.mark.parametrize(
    ("name", "column", "values"),
    [
        ("offsets", "offset_bytes", {0, 4064}),
        ("pieces", "method", {"scatter-gather", "packed", "separate"}),
    ],
)
def test_figures_are_drawn_from_the_tables_alone(folder, tmp_path, name, column, values):
    sources = sorted((folder / "results/placement").rglob("*.parquet"))
    draw = figures.FIGURES[name]
    assert set(draw(sources, [tmp_path / "all.png"])[column]) == values
    assert list(draw([folder / "results/placement/adapter.parquet"], [])) == ["not run"]


def test_hugepages_that_were_not_given_are_not_drawn_as_such(folder, tmp_path):
    rows = TRANSFERS.read(folder / "results/placement/adapter.parquet").assign(huge_fraction=0.0)
    TRANSFERS.write(tmp_path / "denied.parquet", rows)
    numbers = figures.FIGURES["pages"]([tmp_path / "denied.parquet"], [])
    assert set(numbers.pages) == {"small pages", "hugepages asked for, not given"}


def test_the_switch_reaches_the_rules_that_it_names(folder):
    assert any(placed["program"].startswith("python") for placed in reports(folder / "placed"))

    rules = pd.DataFrame({"name": ["run_graph", "report"]}).itertuples
    variables = for_rules(["run_*"], rules())
    assert "LD_PRELOAD" in variables("run_graph") and "LD_PRELOAD" not in variables("report")
    with pytest.raises(SystemExit, match="'rnu_graph' matches none of run_graph, report"):
        for_rules(["rnu_graph"], rules())
