"""Workspaces that are kept between runs, so that a run neither links one nor faults its pages in.

A workspace belongs to a program, and serves any graph of about the size that it was made for.
Small ones are kept for the whole process, up to `_MOST_BYTES` in all. A large one is kept with the
graph that last used it, and is freed with it. A workspace is out of the pool while a run has it, so
runs on several Python threads each get their own.
"""

from typing import Any

from phasefit import progress
from phasefit.graph.backend import Job
from phasefit.graph.cpu.workspace import Workspace, shape_of

_MOST_BYTES = 64 << 20
_MOST_BYTES_EACH = _MOST_BYTES // 2

_small: dict[Any, list[Workspace]] = {}


def take(job: Job, worker_count: int) -> Workspace:
    """A workspace for the job: a kept one if that is large enough, or else a new one."""
    shape = shape_of(job)
    size_class = len(job.layout.rows.ids).bit_length()
    key = job.code, shape, worker_count, size_class, job.layout.rank is None
    try:
        space = (_small.get(key) or job.layout.cache[_large_key(job)][key]).pop()
        if space.fits(job):
            return space
    except LookupError:
        pass
    with progress.if_slow(job.code.name):
        space = Workspace(job, shape, worker_count, key)
    _make_room(space.nbytes)
    return space


def give_back(job: Job, space: Workspace) -> None:
    """Keep the workspace of a run that has ended well. A failed run leaves its bitmaps dirty."""
    if space.nbytes <= _MOST_BYTES_EACH:
        _small.setdefault(space.key, []).append(space)
        return
    kept = job.layout.cache.setdefault(_large_key(job), {})
    for key in [key for key in kept if key[0] is not job.code]:
        kept.pop(key, None)  # Another variant of the program.
    kept.setdefault(space.key, []).append(space)


def _large_key(job: Job) -> Any:
    return "cpu", job.code.name, job.choices.get("method")


def _make_room(nbytes: int) -> None:
    """Drop the oldest small workspaces until one more of this size fits."""
    if nbytes > _MOST_BYTES_EACH:
        return
    sizes = {key: sum(space.nbytes for space in kept[:]) for key, kept in list(_small.items())}
    excess = sum(sizes.values()) + nbytes - _MOST_BYTES
    for key, size in sizes.items():
        if excess > 0 or not size:
            _small.pop(key, None)
            excess -= size
