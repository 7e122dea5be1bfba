"""Schedules jobs on a node by their memory and cores over time, not by their peaks.

Two jobs that each hold 8 GB for a fifth of their time, and 1 GB otherwise, fit in 10 GB if the
second starts once the first has passed its peak.

A `Tracker` turns a job's `Forecast` and its `Usage` so far into its `Demand` from now on. The
`Queue` starts a job whose demand fits beside the others' at every moment ahead. `guard` pauses or
requeues jobs when a forecast fails.

Nothing here reads a clock or touches a process. So the live scheduler in `phasefit.snakemake` and
the simulations in `benchmarks` run the same code.
"""

from phasefit.reserve.packing.admission import THREADS_PER_CORE, Budget, Node, Queue
from phasefit.reserve.packing.curves import Curve
from phasefit.reserve.packing.forecast import Demand, Forecast, Usage
from phasefit.reserve.packing.overload import Intervention, guard
from phasefit.reserve.packing.tracking import Tracker

__all__ = [
    "THREADS_PER_CORE",
    "Budget",
    "Curve",
    "Demand",
    "Forecast",
    "Intervention",
    "Node",
    "Queue",
    "Tracker",
    "Usage",
    "guard",
]
