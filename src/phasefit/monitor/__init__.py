"""Samples a job's whole process tree into a journal, with the standard library alone.

The owner of a job opens a `Recording`. The process that stays beside the job is `resident`; it
imports this package too, so the owner's names resolve on first use.
"""

from importlib import import_module

_HOMES = {
    "Follower": "follower",
    "Job": "recording",
    "Recording": "recording",
    "new_run_id": "recording",
}

__all__ = [*_HOMES]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from phasefit.monitor.follower import Follower as Follower
    from phasefit.monitor.recording import Job as Job
    from phasefit.monitor.recording import Recording as Recording
    from phasefit.monitor.recording import new_run_id as new_run_id


def __getattr__(name: str) -> object:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
