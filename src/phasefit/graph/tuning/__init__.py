"""Trains the autotuner: times every candidate on many graphs, and fits trees to those times.

    corpus       the generated graphs to train on
    spaces       the decisions to make, and the candidates for each
    workload     runs one program on one graph under any schedule, and checks its answers
    stages       times every candidate at every stage of a run
    sweep        writes all of one graph's timings to a table
    recordings   reads such tables as matrices of costs
    training     fits a decision tree for each pattern
    evaluation   scores the trees on families of graphs that they were not trained on
    explain      tells which choice wins where

This package runs the algorithms, so nothing that they need may import it. A run finds its trees
through `schedule.models`, which is exported here too because training ends with `models.install`.
See docs/autotuner.md.
"""

from phasefit.graph.schedule import models

__all__ = ["models"]
