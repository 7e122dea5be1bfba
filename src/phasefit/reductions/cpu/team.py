"""Runs a compiled function on several of the pool's threads, without Python between calls.

Each helper thread polls a mailbox. The caller posts the function in every mailbox, runs it itself,
and waits for the helpers that took it. An offer that is still untaken by then is withdrawn, so a
late helper delays nobody. The function must therefore share out its work dynamically.

A helper polls for a millisecond after its last work, so that the loops of successive time steps
find it ready. Then it returns to the pool. team.ll has the protocol.
"""

import contextlib
import ctypes
import functools
import os
from collections import defaultdict
from pathlib import Path
from typing import Any

from phasefit import threads
from phasefit.translate.llvm import native

_WORDS_PER_MAILBOX, _NO_HELPER, _FREE = 16, 0, 1  # See team.ll.
_SPREAD = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_void_p] * 6)

_current_core = ctypes.PyDLL(None).sched_getcpu
_idle_mailboxes: defaultdict[int, list[Any]] = defaultdict(list)
os.register_at_fork(after_in_child=_idle_mailboxes.clear)


def spread(function: int, frames: int, stride: int, helpers: int, watch: int) -> None:
    """Call the function at address `function` on this thread, and offer it to `helpers` others.

    This thread passes it the address `frames`, and helper n passes `frames + n * stride`, counting
    from 1. `watch` is the address of the record in signals.ll. Returns when all calls have ended.
    """
    program, offer = _code()
    try:
        mailboxes = _idle_mailboxes[helpers].pop()
    except IndexError:
        mailboxes = _never_freed((ctypes.c_int64 * (helpers * _WORDS_PER_MAILBOX))())
    while not offer(mailboxes, helpers, function, frames, stride, watch):
        jobs, core = [], _current_core()
        for word in range(0, len(mailboxes), _WORDS_PER_MAILBOX):
            if mailboxes[word] == _NO_HELPER:
                mailboxes[word] = _FREE
                jobs.append(
                    functools.partial(_serve, program, ctypes.addressof(mailboxes) + 8 * word, core)
                )
        threads.lend(jobs, _recall)
    _idle_mailboxes[helpers].append(mailboxes)


def _serve(program: native.Program, mailbox: int, callers_core: int) -> None:
    # On a busy machine Linux wakes a thread on its waker's core, and is slow to move it.
    if _current_core() == callers_core:
        allowed = os.sched_getaffinity(0)
        with contextlib.suppress(OSError):
            os.sched_setaffinity(0, allowed - {callers_core})
            os.sched_setaffinity(0, allowed)
    program.run(mailbox)


def _recall() -> bool:
    """The pool's recall callback. It has nothing to do, since an idle helper returns by itself."""
    return True


@functools.cache
def _code() -> tuple[native.Program, Any]:
    parts = (Path(__file__).with_name(name).read_text() for name in ("signals.ll", "team.ll"))
    program = _never_freed(native.Program("\n".join(parts), native.host()))
    return program, _SPREAD(program.address("spread"))


def _never_freed(thing: Any) -> Any:
    """Return `thing`, and never free it: a helper may still be using it while Python exits."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(thing))
    return thing
