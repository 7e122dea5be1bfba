import pytest

from tests.slurm import cluster as sandbox


@pytest.fixture(scope="session")
def cluster():
    if reason := sandbox.obstacle():
        pytest.skip(reason)
    with sandbox.running() as cluster:
        yield cluster
