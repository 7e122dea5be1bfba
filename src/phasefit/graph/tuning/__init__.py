"""The autotuner's training: time every candidate on many graphs, and fit trees to the record.

This package runs the algorithms, so nothing that they need may import it. A run finds its trees
through `schedule.models`, which is offered here too, since training ends in `models.install`.
See docs/autotuner.md.
"""

from phasefit.graph.schedule import models

__all__ = ["models"]
