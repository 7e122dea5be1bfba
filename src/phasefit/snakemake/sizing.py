"""Asks the models for a job's memory, run time and threads, in Snakemake's units."""

import math
from dataclasses import dataclass, field

from phasefit.reserve import Declared, Fits
from phasefit.reserve.drivers import UPSTREAM
from phasefit.reserve.reservation import Reservation
from phasefit.snakemake.jobs import MB, Amounts, Job
from phasefit.snakemake.options import Options

# Less than this saves nothing, and a shell with one small tool can need as much on another node.
_MIN_MEM_MB = 100
# For each amount: its name, its attribute of a `Reservation`, and its unit in the models' units.
_ESTIMATES = (("mem_mb", "memory", MB), ("runtime", "time_s", 60), ("threads", "threads", 1))


@dataclass(frozen=True, eq=False)
class Sizing:
    """One job's own needs, without overhead or limits.

    `estimated` names the amounts that come from earlier runs and not from the declaration.
    """

    job: Job
    fitted: Amounts
    reasons: dict[str, str] = field(default_factory=dict)
    estimated: frozenset[str] = frozenset()
    reservation: Reservation | None = None

    @classmethod
    def as_declared(cls, job: Job, reason: str) -> "Sizing":
        reasons = dict.fromkeys(Amounts._fields, reason) | dict(job.fixed)
        return cls(job, job.declared, reasons)


def lacks_input(job: Job) -> bool:
    """Return whether a job cannot be sized yet, because its input does not exist."""
    return job.input_bytes is None and UPSTREAM not in job.features


def size(job: Job, fits: Fits, options: Options) -> Sizing:
    """Return a job's fitted amounts. Those that are fixed or kept stay as declared."""
    if lacks_input(job) and not job.is_preview:
        return Sizing.as_declared(job, "its input does not exist yet")
    declared = job.declared
    reservation = fits.reserve(
        job.key.rule,
        job.input_bytes,
        Declared(
            mem_bytes=declared.mem_mb * MB if declared.mem_mb else None,
            time_s=declared.runtime * 60 if declared.runtime else None,
            threads=max(declared.threads, 1),
        ),
        job.code_hash,
        features=job.features,
        margin=(options.margin or 0) / 100,
    )
    values, reasons, estimated = declared._asdict(), {**job.kept, **job.fixed}, set()
    for name, attribute, unit in _ESTIMATES:
        if name in reasons or (name == "threads" and declared.threads <= 1):
            continue
        estimate = getattr(reservation, attribute)
        reasons[name] = estimate.reason
        if estimate.value is None:
            continue
        # Rounded first: a declared amount must survive the trip through other units.
        value = max(math.ceil(round(estimate.value / unit, 6)), 1)
        if name == "mem_mb" and value < (floor := _floor(declared, options)):
            value, reasons[name] = floor, f"{estimate.reason}; raised to the floor"
        if reservation.runs or value != values[name]:
            values[name] = value
            estimated.add(name)
    return Sizing(job, Amounts(**values), reasons, frozenset(estimated), reservation)


def _floor(declared: Amounts, options: Options) -> int:
    floor = _MIN_MEM_MB if options.min_mem_mb is None else options.min_mem_mb
    return min(floor, declared.mem_mb or floor)
