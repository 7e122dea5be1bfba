"""Where splitting a rule in two, at a phase boundary, would free a reservation."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from phasefit.units import show_byte_hours, show_hours, show_seconds

_WORTHWHILE_SHARE = 0.2


@dataclass(frozen=True)
class Split:
    """Against one job that reserves exactly its peak, on average over the runs."""

    resource: str
    before_phase: int
    saved_per_run: float  # Bytes, cores or GPUs, times seconds.
    share: float

    def describe(self, profile: pd.DataFrame) -> str:
        before, after = (phase_title(profile.iloc[self.before_phase + i]) for i in (-1, 0))
        amount = {
            "memory": show_byte_hours(self.saved_per_run),
            "cores": show_hours(self.saved_per_run, "core"),
            "GPU time": show_hours(self.saved_per_run, "GPU"),
        }[self.resource]
        at = show_seconds(profile.start_s.iloc[self.before_phase])
        return (
            f"Splitting it between {before} and {after}, about {at} in, would save "
            f"{self.share:.0%} of the {self.resource} it must reserve: {amount} a run."
        )


def phase_title(phase: pd.Series) -> str:
    return f'"{phase["name"]}"' if phase["name"] else f"phase {phase.phase + 1} ({phase.label})"


def best_splits(aligned: pd.DataFrame) -> list[Split]:
    """For each resource the boundary that saves most, where that is worth a second job."""

    def matrix(column: str) -> np.ndarray:
        return aligned.pivot(index="run_id", columns="phase", values=column).fillna(0).to_numpy()

    durations = matrix("duration_s")
    if durations.shape[1] < 2:
        return []
    needs = {
        "memory": matrix("peak_mem_bytes"),
        "cores": np.maximum(np.ceil(matrix("cpu_cores") - 0.15), 1),
        "GPU time": (matrix("peak_gpu_mem_bytes") > 0).astype(float),
    }
    total_s, first_s = durations.sum(axis=1), durations.cumsum(axis=1)[:, :-1]
    splits = []
    for resource, need in needs.items():
        whole = np.mean(need.max(axis=1) * total_s)
        first = np.maximum.accumulate(need, axis=1)[:, :-1]
        second = np.maximum.accumulate(need[:, ::-1], axis=1)[:, ::-1][:, 1:]
        saved = whole - np.mean(first * first_s + second * (total_s[:, None] - first_s), axis=0)
        if whole > 0 and saved.max() >= _WORTHWHILE_SHARE * whole:
            splits.append(
                Split(resource, int(saved.argmax()) + 1, saved.max(), saved.max() / whole)
            )
    return splits
