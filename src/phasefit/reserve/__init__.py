"""Predicts what a job will need from its rule's earlier runs.

A question passes down through these modules:

    fits            keeps every rule's runs, and caches the answers
    rule_fit        selects the runs that apply to the job's code and settings
    drivers         finds the features, such as input size, that each need follows
    reservation     combines the models' answers for one job
    memory          plans memory, as one amount or as steps (shapes, timing)
    resource_model  gives one amount of any resource, allowing for kills and declarations
    bounds          adds a safety margin (tails) to a regression (trends)

`packing` schedules jobs by these plans. `formulas` and `exports` turn them into static profiles.

Three terms recur. A job's *declaration* is what its workflow asks for. A run's *outline* is its use
in 64 equal parts of its run time. A *size* is the job's value of a driver, usually input bytes.

Most constants here were tuned on recorded jobs. After changing one, rerun `benchmarks.reserving`
and `benchmarks.first_run`.
"""

from phasefit.reserve.fits import Fits
from phasefit.reserve.memory import MemoryModel
from phasefit.reserve.plans import Declared, Estimate, Kill, Plan, Steps

__all__ = ["Declared", "Estimate", "Fits", "Kill", "MemoryModel", "Plan", "Steps"]
