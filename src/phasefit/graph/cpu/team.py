"""The helper threads, which spin between a run's steps and sleep between runs.

A task is cut into one share for each thread, and a helper finds its share in its mailbox. The first
thread takes back any offer that still stands when its own share is done, so a helper that is asleep
or that a busy machine has put aside, holds nobody up. A step then costs under a microsecond.
Helpers touch nothing but their mailboxes unless they take an offer.
"""

import ctypes
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

from numba import types

from phasefit import threads
from phasefit.graph.cpu.compiling import address, inline, routine
from phasefit.graph.cpu.machine import (
    call,
    compare_and_swap,
    exchange,
    field,
    load_acquire,
    pause,
    store_release,
    typed,
)
from phasefit.graph.cpu.records import LINE_BYTES, MAILBOX, STATE, WORKER, Mailbox, State, Worker

_WORKER, _WORKER_BYTES, _MAILBOX, _STATE = WORKER.type, WORKER.size, MAILBOX.type, STATE.type
_FREE, _OFFERED, _TAKEN, _ASLEEP, _DISMISSED = range(5)
_SPINS_BEFORE_YIELD, _SPINS_BEFORE_SLEEP, _SPINS_FOR_WAKING = 1000, 30_000, 100_000
_SPINS_PER_YIELD = 20

# Python's own portable locks, which do not need the interpreter's lock.
_acquire: Any = types.ExternalFunction(
    "PyThread_acquire_lock", types.int32(types.int64, types.int32)
)
_release = types.ExternalFunction("PyThread_release_lock", types.void(types.int64))
_yield_core = types.ExternalFunction("sched_yield", types.int32())

_idle_teams: dict[int, list["_Team"]] = defaultdict(list)
os.register_at_fork(after_in_child=_idle_teams.clear)


@contextmanager
def mailboxes(worker_count: int) -> Iterator[int]:
    """The address of a team's mailboxes, for the caller alone."""
    idle = _idle_teams[worker_count]
    try:
        team = idle.pop()
    except IndexError:
        team = _Team(worker_count)
    try:
        yield team.mailboxes
    finally:
        idle.append(team)


class _Team:
    """Helpers on loan from the pool. They stay between runs, until other work needs them.

    The worker of a helper that has not arrived falls to the first thread, like any untaken offer.
    """

    def __init__(self, worker_count: int) -> None:
        self._worker_count = worker_count
        self._memory = ctypes.create_string_buffer((worker_count + 1) * LINE_BYTES)
        self.mailboxes = (
            ctypes.addressof(self._memory) + -ctypes.addressof(self._memory) % LINE_BYTES
        )
        self._places = [self.mailboxes + index * LINE_BYTES for index in range(1, worker_count)]
        for mailbox in map(MAILBOX.struct.from_address, self._places):
            mailbox.wakeup = _python("PyThread_allocate_lock")
            _python("PyThread_acquire_lock", mailbox.wakeup, 1)
        if self._places:
            # Compiled here, so that no helper holds the compiler's lock at a fork or an exit.
            serving = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(address(serve))
            self._dismiss = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(address(dismiss))
            threads.lend([partial(self._serve, serving, at) for at in self._places], self._recall)

    def _serve(self, serving: Any, place: int) -> None:
        serving(place)
        _python("PyThread_free_lock", MAILBOX.struct.from_address(place).wakeup)

    def _recall(self) -> bool:
        try:
            _idle_teams[self._worker_count].remove(self)
        except ValueError:  # It is at work.
            return False
        for place in self._places:
            self._dismiss(place)  # It keeps the GIL, so the wakeup is not freed while it rings.
        return True


@cache
def _prototype(name: str, arguments: int) -> Any:
    return ctypes.PYFUNCTYPE(ctypes.c_void_p, *[ctypes.c_void_p] * arguments)(
        (name, ctypes.pythonapi)
    )


def _python(name: str, *arguments: int) -> Any:
    return _prototype(name, len(arguments))(*arguments)


@inline
def worker_at(state: State, index: int) -> Worker:
    return typed(state.workers + index * _WORKER_BYTES, _WORKER)


@inline
def _mailbox_at(state: State, index: int) -> Mailbox:
    return typed(state.mailboxes + index * LINE_BYTES, _MAILBOX)


@inline
def _take(mailbox: Mailbox) -> bool:
    status = field(mailbox, "status")
    if load_acquire(status, 0) != _OFFERED or not compare_and_swap(status, 0, _OFFERED, _TAKEN):
        return False
    if mailbox.task:
        worker = typed(mailbox.worker, _WORKER)
        call(mailbox.task, typed(worker.state, _STATE), worker)
    store_release(status, 0, _FREE)
    return True


@routine
def serve(mailbox: Mailbox) -> None:
    """Take offers until dismissed."""
    spins = 0
    while load_acquire(field(mailbox, "status"), 0) != _DISMISSED:
        pause()
        spins = 0 if _take(mailbox) else spins + 1
        if spins > _SPINS_BEFORE_YIELD:  # The thread that has work may be waiting for this core.
            _yield_core()
            spins += _SPINS_PER_YIELD
        if spins > _SPINS_BEFORE_SLEEP and compare_and_swap(
            field(mailbox, "status"), 0, _FREE, _ASLEEP
        ):
            _acquire(mailbox.wakeup, 1)
            spins = 0


@routine
def dismiss(mailbox: Mailbox) -> None:
    if exchange(field(mailbox, "status"), 0, _DISMISSED) == _ASLEEP:
        _release(mailbox.wakeup)


@inline
def _offer(state: State, task: int) -> None:
    """Put a task in the mailboxes of the sweep's helpers, and wake those that sleep."""
    state.helpers_awake = 1
    # The plain stores go first, since their cache misses overlap and those of atomics do not.
    for index in range(1, state.width):
        mailbox = _mailbox_at(state, index)
        mailbox.task, mailbox.worker = task, state.workers + index * _WORKER_BYTES
    for index in range(1, state.width):
        mailbox = _mailbox_at(state, index)
        if exchange(field(mailbox, "status"), 0, _OFFERED) == _ASLEEP:
            _release(mailbox.wakeup)


@inline
def _join(state: State) -> None:
    """Do the shares that no helper has taken, and wait for the others."""
    for index in range(1, state.width):
        _take(_mailbox_at(state, index))
    for index in range(1, state.width):
        spins = 0
        while load_acquire(field(_mailbox_at(state, index), "status"), 0) == _TAKEN:
            spins += 1
            pause()
            if spins > _SPINS_BEFORE_YIELD:
                _yield_core()


@routine
def spread(state: State, task: int) -> None:
    """Run a task for each of the first `state.width` workers."""
    _offer(state, task)
    call(task, state, worker_at(state, 0))
    _join(state)


@routine
def wake_helpers(state: State) -> None:
    """Wake the helpers, and give them a moment to answer."""
    state.width = state.worker_count
    _offer(state, 0)
    index = 1
    for _ in range(_SPINS_FOR_WAKING):
        if index == state.worker_count:
            break
        pause()
        index += load_acquire(field(_mailbox_at(state, index), "status"), 0) != _OFFERED
    _join(state)
