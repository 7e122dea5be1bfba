"""Records each iteration of a run: its features, the schedule that was chosen, and its time."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

from phasefit.graph.backend import Job, Run
from phasefit.graph.schedule.features import FEATURES
from phasefit.graph.schedule.text import write
from phasefit.graph.schedule.traits import PROFILES

if TYPE_CHECKING:
    import pandas as pd

_traces: ContextVar["list[pd.DataFrame] | None"] = ContextVar("traces", default=None)


@contextmanager
def traced() -> Iterator["list[pd.DataFrame]"]:
    """Yield a list that gains a table for each run inside the block, with a row per iteration.

    An iteration is a call of an operator that walks edges. The columns are `schedule`, `time_s`,
    the features, and the call's `line` in the source.
    """
    tables: list[pd.DataFrame] = []
    token = _traces.set(tables)
    try:
        yield tables
    finally:
        _traces.reset(token)


def is_on() -> bool:
    return _traces.get() is not None


def finish(run: Run, job: Job) -> None:
    """Run to the end. Inside `traced`, also add the run's table to the list."""
    tables = _traces.get()
    if tables is None:
        run.finish()
        return
    import pandas as pd

    records = run.advance(2**31 - 1)
    table = pd.DataFrame(records["features"], columns=list(FEATURES))
    schedules = [write(job.choices | job.policy.decode(row)) for row in records["choice"]]
    table.insert(0, "schedule", pd.Series(schedules, dtype=str))
    table.insert(1, "time_s", records["seconds"])
    lines = [job.code.operators[number].where.line for number in records["operator"]]
    profiles = pd.Series([PROFILES[int(number)] for number in table["profile"]], dtype=str)
    tables.append(table.assign(iteration=range(len(table)), profile=profiles, line=lines))
