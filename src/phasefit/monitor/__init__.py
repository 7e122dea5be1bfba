"""Samples a job's whole process tree into a journal, with the standard library alone.

    recording   in the process that owns the job: opens the journal and starts the supervisor
    supervisor  a small process that runs the command as its child, or watches the owner
    sampler     its thread, which decides when to read and writes the journal
    meter       one reading, combined from memory, tmpfs, cgroup and totals, which read proc
    follower    reads a journal, in any process

The supervisor imports this package too and must stay small, so the names here load on first use.
"""

from importlib import import_module

_MODULES = {
    "Follower": "follower",
    "Job": "recording",
    "Recording": "recording",
    "new_run_id": "recording",
}

__all__ = [*_MODULES]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from phasefit.monitor.follower import Follower as Follower
    from phasefit.monitor.recording import Job as Job
    from phasefit.monitor.recording import Recording as Recording
    from phasefit.monitor.recording import new_run_id as new_run_id


def __getattr__(name: str) -> object:
    if name in _MODULES:
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
