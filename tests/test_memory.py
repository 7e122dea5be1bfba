import subprocess
import sys

import pytest

from phasefit import memory
from phasefit.errors import InputError


def test_what_cannot_fit_is_refused_with_its_size():
    memory.require(2**20, "A little")
    with pytest.raises(InputError, match=r"A lot needs 1,048,576\.0 GiB"):
        memory.require(2**50, "A lot")


def test_a_limit_on_the_address_space_counts():
    program = (
        "import resource; resource.setrlimit(resource.RLIMIT_AS, (2**28, 2**28));"
        "from phasefit import memory; print(memory.limit_bytes())"
    )
    assert int(subprocess.check_output([sys.executable, "-c", program])) == 2**28
