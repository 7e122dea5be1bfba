"""Lets code name its own phases: `with phasefit.phase("load"): ...`."""

import json
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

# The monitor sets this to the file that collects the marks of the job it watches.
MARKS_VARIABLE = "PHASEFIT_MARKS"


@contextmanager
def phase(name: str) -> Iterator[None]:
    """Name a stretch of a monitored job, as a `with` block or a decorator.

    Outside a monitored job it does nothing. Where blocks nest, the innermost name holds.
    """
    mark = {"name": str(name), "id": os.urandom(6).hex()}
    _append(mark | {"start": time.time()})
    try:
        yield
    finally:
        _append(mark | {"end": time.time()})


def _append(mark: Mapping[str, object]) -> None:
    if path := os.environ.get(MARKS_VARIABLE):
        # A mark is never worth failing the job for. The leading newline ends a torn line.
        with suppress(OSError), open(path, "ab", buffering=0) as marks:  # noqa: PTH123
            marks.write(f"\n{json.dumps(mark)}\n".encode())
