import pytest


@pytest.fixture(params=["uncompiled", "compiled"])
def either_way(request, monkeypatch):
    """Small fits compile nothing, so the loops run only if small data is taken for large."""
    if request.param == "compiled":
        monkeypatch.setattr("phasefit.mining.points._UNCOMPILED_VALUES", 0)
        monkeypatch.setattr("phasefit.mining.clusters._FEWEST_ROWS_FOR_LOOPS", 0)


@pytest.fixture(params=["uncompiled", "bounds", "loops"])
def each_kmeans(request, monkeypatch):
    """Each implementation of the passes of k-means. The loops take only narrow, dense rows."""
    if request.param != "uncompiled":
        monkeypatch.setattr("phasefit.mining.clusters._MOST_UNCOMPILED", 0)
        fewest = 0 if request.param == "loops" else 10**9
        monkeypatch.setattr("phasefit.mining.clusters._FEWEST_ROWS_FOR_LOOPS", fewest)


@pytest.fixture
def short_blocks(monkeypatch):
    """Several blocks of rows, and so several threads, even for small data."""
    monkeypatch.setattr("phasefit.mining.points._CACHED_BYTES", 1)
    monkeypatch.setattr("phasefit.mining.products._ROWS_PER_SCATTER", 1)
    monkeypatch.setattr("phasefit.mining.small._PRODUCTS_AT_ONCE", 1)
    monkeypatch.setattr("phasefit.mining.cpu.shares._LEAST_FOR_THREADS", 0)
    monkeypatch.setattr("phasefit.mining.cpu.shares._MOST_AT_ONCE", 100_000)
