"""Predicts what a job will need from its rule's earlier runs."""

from phasefit.reserve.fits import Fits
from phasefit.reserve.memory import MemoryModel
from phasefit.reserve.plans import Declared, Estimate, Kill, Plan, Steps

__all__ = ["Declared", "Estimate", "Fits", "Kill", "MemoryModel", "Plan", "Steps"]
