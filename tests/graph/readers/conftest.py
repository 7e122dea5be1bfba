import pytest

from phasefit import graph


@pytest.fixture
def read_text(tmp_path):
    """Read a graph from a file with these contents."""

    def read(contents, name="graph.txt", **options):
        (tmp_path / name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return graph.read(tmp_path / name, **options)

    return read
