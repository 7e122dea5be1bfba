import pytest


@pytest.fixture
def placement(request):
    """The `device` and `options` of a call, with the GPU at hand where it is asked for."""
    if request.param["device"] == "cuda":
        request.getfixturevalue("gpu")
    return request.param
