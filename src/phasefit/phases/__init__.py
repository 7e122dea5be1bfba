"""Splits a run's samples into phases, and aligns the phases of a rule's runs."""

from phasefit.phases.segmentation import segment

__all__ = ["segment"]
