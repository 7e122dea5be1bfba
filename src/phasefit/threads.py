"""The one pool of threads, and the number of them that this process may use.

Work given to the pool must release the GIL, as compiled code and NumPy do. The caller always works
too, and takes over what no helper has begun. So calls may nest, and a helper that a busy machine
has not yet run holds nobody up. After a `fork` the child starts a pool of its own.
"""

import math
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any, TypeVar

from phasefit import memory

Item = TypeVar("Item")
Result = TypeVar("Result")

# Snakemake sets the second to a job's threads.
VARIABLES = ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "SLURM_CPUS_PER_TASK")


def count() -> int:
    """The threads that a call may use: the least of `limits`."""
    return min(limits().values())


def limits() -> dict[str, int]:
    """Each limit on the number of threads that is in force, by its name."""
    has_mask = hasattr(os, "sched_getaffinity")
    found = {"the affinity mask": len(os.sched_getaffinity(0)) if has_mask else os.cpu_count() or 1}
    if quota := _quota():
        found["the cgroup's quota"] = quota
    for name in VARIABLES:
        text = os.environ.get(name, "").partition(",")[0].strip()  # OpenMP allows a list.
        if text.isdecimal() and int(text):
            found[name] = int(text)
    # Asking numba would start OpenMP, after which a forked child cannot use it.
    layer = sys.modules.get("numba.np.ufunc.parallel")
    if layer and getattr(layer, "_is_initialized", True):
        found["numba.set_num_threads"] = layer.get_num_threads()
    return found


def in_parallel(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`work` on each item, with the results in order. After an error, no further item is begun."""
    helpers = min(count(), len(items)) - 1 if len(items) > 1 else 0
    if not helpers:
        return [work(item) for item in items]
    results: list[Any] = [None] * len(items)
    turns = iter(range(len(items)))

    def take_turns() -> None:
        try:
            for turn in turns:
                results[turn] = work(items[turn])
        finally:
            deque(turns, maxlen=0)

    _pool.make_room(helpers)
    futures = [_pool.submit(take_turns) for _ in range(helpers)]
    try:
        take_turns()
    finally:
        errors = [future.exception() for future in futures if not future.cancel()]
    for error in filter(None, errors):
        raise error
    return results


def in_slices(work: Callable[[int, int], Result], size: int, least: int = 1 << 17) -> list[Result]:
    """`work(start, stop)` on equal parts of `range(size)`, with the results in order.

    There is a part for each thread, as far as each can have `least` items.
    """
    if size < 2 * least:
        return [work(0, size)]
    parts = min(count(), size // least)
    return in_parallel(lambda k: work(size * k // parts, size * (k + 1) // parts), range(parts))


def ahead(
    work: Callable[[Item], Result], items: Iterable[Item], most_threads: int, backlog: int
) -> Iterator[Result]:
    """`work` on each item of a stream, in order, with `backlog` items for each thread in hand."""
    threads = min(count(), most_threads)
    if threads == 1:
        yield from map(work, items)
        return
    pending: deque[list[Any]] = deque()  # Each item's future, and the item.

    def next_result() -> Result:
        for entry in pending:  # Rather than wait, do what no helper has begun.
            if pending[0][0].done():
                break
            if entry[0].cancel():
                entry[0] = Future()
                _settle(entry[0], partial(work, entry[1]))
        return pending.popleft()[0].result()

    try:
        for number, item in enumerate(items):
            if number == 1:  # A stream of one item needs no helper.
                _pool.make_room(threads - 1)
            pending.append([_pool.submit(partial(work, item)) if number else Future(), item])
            if len(pending) > backlog * threads:
                yield next_result()
        while pending:
            yield next_result()
    finally:
        for future, _ in pending:
            future.cancel()


def lend(jobs: Sequence[Callable[[], None]], recall: Callable[[], bool]) -> None:
    """Give each job a thread until it returns, for compiled code that hands out work by itself.

    When other work needs threads, `recall()` is asked to end the jobs, and says whether it did.
    """
    _pool.lend(jobs, recall)


class _Pool:
    def __init__(self) -> None:
        self._queue: SimpleQueue[tuple[Future[Any], Callable[[], Any]]] = SimpleQueue()
        self._lock, self._size = threading.Lock(), 0
        self._loans: dict[Callable[[], bool], int] = {}

    def submit(self, job: Callable[[], Result]) -> "Future[Result]":
        future: Future[Result] = Future()
        self._queue.put((future, job))
        return future

    def make_room(self, helpers: int) -> None:
        """Have so many threads beside those on loan, ending loans before starting threads."""
        with self._lock:
            for recall in list(self._loans):
                if self._size - sum(self._loans.values()) < helpers and recall():
                    del self._loans[recall]
            with suppress(RuntimeError):  # No thread can be started, so the caller does it all.
                while self._size - sum(self._loans.values()) < helpers:
                    threading.Thread(target=self._serve, name="phasefit", daemon=True).start()
                    self._size += 1

    def lend(self, jobs: Sequence[Callable[[], None]], recall: Callable[[], bool]) -> None:
        self.make_room(len(jobs))
        with self._lock:
            self._loans[recall] = len(jobs)
        for job in jobs:
            self.submit(job)

    def _serve(self) -> None:
        while True:
            _settle(*self._queue.get())


def _settle(future: "Future[Result]", job: Callable[[], Result]) -> None:
    """Do a job unless it has been cancelled, and give its future the outcome."""
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(job())
        except Exception as error:
            future.set_exception(error)


@cache
def _quota() -> int | None:
    """The least CPU quota of this process's cgroups, in whole cores."""
    cores = [*map(_cores_of, memory.cgroup_folders("cpu"))]
    return min(filter(None, cores), default=None)


def _cores_of(folder: Path) -> int | None:
    for names in (("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us")):
        # Without a quota there is no such file, or it holds "max" or -1.
        with suppress(OSError, ValueError):
            quota, period = map(int, " ".join((folder / n).read_text() for n in names).split())
            return math.ceil(quota / period) if quota > 0 else None
    return None


def _start_afresh() -> None:
    global _pool
    _pool = _Pool()


_pool = _Pool()
os.register_at_fork(after_in_child=_start_afresh)
