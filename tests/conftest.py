import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

pytest_plugins = ["tests.emulator.plugin"]

# Test processes share cores, where OpenMP threads that spin starve each other.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
# So do OpenBLAS's.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
# A shell's background job ignores interrupts, and so would the programs that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
# A model that the developer has trained must not change what the tests see.
os.environ["PHASEFIT_MODELS"] = str(Path(__file__).with_name("no-models"))
# The tests' graphs are small, and must reach the compiled kernels and the CPU runtime all the same.
os.environ.setdefault("PHASEFIT_SMALL_GRAPH_EDGES", "0")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference_data():
    """The folder of other people's graphs, tables and traces."""
    if "PHASEFIT_REFERENCE_DATA" not in os.environ:
        pytest.skip("PHASEFIT_REFERENCE_DATA does not name the folder of reference data")
    return Path(os.environ["PHASEFIT_REFERENCE_DATA"]).resolve()
