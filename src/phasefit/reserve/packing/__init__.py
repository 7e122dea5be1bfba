"""Shares a node's memory and cores among jobs by their phases. No clock and no process is here.

`Tracker` turns a job's `Forecast` and its usage so far into a `Demand`, `Queue` starts those whose
demand fits at every moment ahead, and `guard` steps in when a forecast fails. The live scheduler
in `phasefit.snakemake` and the replay of recorded traces both drive these three.
"""

from phasefit.reserve.packing.admission import THREADS_PER_CORE, Budget, Node, Queue
from phasefit.reserve.packing.curves import Curve
from phasefit.reserve.packing.forecast import Demand, Forecast, Usage
from phasefit.reserve.packing.guarding import Verdict, guard
from phasefit.reserve.packing.tracking import Tracker

__all__ = [
    "THREADS_PER_CORE",
    "Budget",
    "Curve",
    "Demand",
    "Forecast",
    "Node",
    "Queue",
    "Tracker",
    "Usage",
    "Verdict",
    "guard",
]
