"""Timing, parameter search and decision trees. Nothing here knows what is being tuned."""

from phasefit.tune.spaces import Choice, Space, Trial, best, grid, search
from phasefit.tune.timing import Timing, measure

__all__ = ["Choice", "Space", "Timing", "Trial", "best", "grid", "measure", "search"]
