import pytest

from benchmarks.harness import slurm as sandbox


@pytest.fixture(scope="session")
def cluster():
    if reason := sandbox.obstacle():
        pytest.skip(reason)
    with sandbox.running() as cluster:
        yield cluster
