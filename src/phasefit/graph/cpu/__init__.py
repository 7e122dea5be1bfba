"""The CPU back end. `driver` is the loop, `kinds` the iterations, and `run` their Python side."""

from phasefit.graph.cpu.run import CpuRun as start
from phasefit.graph.cpu.run import build

__all__ = ["build", "start"]
