"""However one rank fails, the job ends with an error that says so."""

import pytest

from tests.placement.programs import on_ranks

START = """
import sys
import numpy as np
from mpi4py import MPI
from phasefit.placement import ranks
comm = MPI.COMM_WORLD

def add(fail=False, size=2):
    with ranks.together(comm) as group, ranks.together(comm):
        if fail:
            raise KeyError("planted")
        total = np.ones(size)
        group.combine(total)
        return total[0]
"""


def test_an_error_reaches_every_rank_and_they_can_carry_on():
    code = """
def error_of(**arguments):
    try:
        add(**arguments)
    except Exception as error:
        return str(error)

expected = "planted" if comm.rank == 1 else "rank 1 failed with KeyError"
assert expected in error_of(fail=comm.rank == 1)
assert "out of step" in error_of(size=1 + comm.rank)
assert add() == 3

comm = comm.Split(comm.rank > 0)
assert add() == comm.size
comm.Free()
with ranks.together(MPI.COMM_WORLD) as group:
    flags = np.arange(3) == group.rank
    lowest = np.array([np.nan if group.rank == 1 else 0.0, -group.rank])
    group.combine(flags[::-1], "or"), group.combine(lowest, "min")
    assert flags.all() and np.isnan(lowest[0]) and lowest[1] == -2
MPI.Finalize()
"""
    done = on_ranks(3, START + code)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("before", "failure", "said"),
    [
        ("", "open('/no/such/file')", "FileNotFoundError"),
        ("add()", "sys.exit(0)", "rank 1 exited"),
        ("add()", "MPI.Finalize(); sys.exit(0)", "rank 1 exited"),
        ("add()", "import os; os.kill(os.getpid(), 9)", "signal 9"),
    ],
    ids=["exception before any call", "exit", "finalize", "killed"],
)
def test_a_rank_that_is_gone_ends_the_job(before, failure, said):
    done = on_ranks(2, f"{START}{before}\nif comm.rank == 1:\n    {failure}\nadd()")
    assert done.returncode != 0
    assert said in done.stderr + done.stdout
    assert "time limit" not in done.stderr + done.stdout
