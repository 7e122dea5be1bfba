"""`comm=` gives the result of one process. across_ranks.py holds the checks."""

import numpy as np
import pytest

from phasefit.errors import InputError
from phasefit.mining import PCA
from tests.placement.programs import HERE, on_ranks


def test_reductions_and_estimators_agree_with_one_process():
    done = on_ranks(3, HERE / "across_ranks.py")
    assert done.returncode == 0, done.stderr
    assert done.stdout.split() == ["reductions", "kmeans", "mixture", "pca"]


def test_what_is_no_communicator_is_refused():
    with pytest.raises(InputError, match="comm must be an mpi4py communicator"):
        PCA(comm="world").fit(np.eye(3))
