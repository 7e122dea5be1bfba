"""Decides what follows a failed attempt, so that fitting never fails a job that would have passed.

Further attempts come in this order:

1. A job that had less than it declares gets the declared amount. This attempt is *free*: it costs
   none of the user's retries.
2. The user's retries follow, with what they declare.
3. A job that was killed with all that it declares gets twice as much, in further free attempts.

So a job that declares 2,000 MB times its attempt, has two retries and needs 20,000 MB is tried with
its fitted amount, and then with 2,000, 4,000, 6,000, 12,000 and 24,000 MB.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

from phasefit.snakemake.jobs import Amounts
from phasefit.snakemake.resource_requests import Request, RetryState

# The amount to blame for each kind of kill.
RAN_OUT_OF = {"out_of_memory": "mem_mb", "timeout": "runtime"}
# A request is raised above the declaration at most this often, each time by this factor.
_MOST_RAISES, _RISE = 5, 2


@dataclass(frozen=True)
class Failure:
    """Why an attempt failed. `cause` is a status of the history, "refused" or "unknown".

    It is `suspicious` where a smaller reservation could have brought it about without any kill, as
    when a JVM takes its heap's size from the limit.
    """

    cause: str
    suspicious: bool = False


@dataclass(frozen=True)
class Decision:
    """A `free` attempt costs none of the user's retries and leaves `attempt` as it is."""

    free: bool = False
    message: str = ""


def decide(
    request: Request,
    failure: Failure,
    retry_state: RetryState,
    ceiling: Callable[[str], int | None],
) -> Decision:
    """Record the failure in `retry_state`, and return whether a free attempt follows.

    `ceiling` gives the most that may be requested of an amount.
    """
    task, lowered = request.task, request.lowered
    name = RAN_OUT_OF.get(failure.cause)
    is_first = not retry_state.restored
    retry_state.had_declared |= not lowered
    for amount in RAN_OUT_OF.values():
        if (had := getattr(request.amounts, amount) or 0) > (getattr(task.declared, amount) or had):
            retry_state.least[amount] = had
    # Fewer threads make a job slower.
    blamed = lowered & ({name, "threads"} if name == "runtime" else {name})
    retry_state.restored |= blamed if blamed and is_first else {*Amounts._fields}

    if failure.cause == "refused" and request.amounts != task.declared and not retry_state.refused:
        retry_state.refused = True
        # After a raise, the declared amounts are known not to do.
        return Decision(not retry_state.raises, "" if retry_state.raises else _again("was refused"))
    if blamed:
        return Decision(True, _again(f"ran out of its fitted {' or '.join(sorted(blamed))}"))
    if lowered and failure.cause == "unknown":
        return Decision(True, _again("was ended from outside"))
    has_retries = task.attempt <= task.retries
    if name:
        return _after_a_kill(request, name, retry_state, ceiling, has_retries)
    if failure.suspicious and not (has_retries or retry_state.had_declared):
        return Decision(True, _again("failed with less than it declares"))
    return Decision()


def _again(what: str) -> str:
    return f"{what}, and runs again as declared"


def _after_a_kill(
    request: Request,
    name: str,
    retry_state: RetryState,
    ceiling: Callable[[str], int | None],
    has_retries: bool,
) -> Decision:
    """Decide for a task that ran out of the amount `name` with all that it declares, or more."""
    task, had = request.task, getattr(request.amounts, name)
    what = f"ran out of {name}{f' at {had}' if had else ''}"
    if all(name in job.fixed for job in task.jobs):
        return Decision(False, f"{what}, which stays as it is: {task.jobs[0].fixed[name]}")
    if has_retries and name not in retry_state.least:
        return Decision()
    if retry_state.refused or (had and had >= (ceiling(name) or math.inf)):
        return Decision(False, f"{what}, and the limit allows no more")
    if had:
        retry_state.least[name] = had * _RISE
    # On this machine, with no budget, a larger number reserves nothing more.
    most = 1 if task.place == "local" and not ceiling(name) else _MOST_RAISES
    if not has_retries and retry_state.raises >= most:
        return Decision(False, what)
    retry_state.raises += not has_retries
    return Decision(not has_retries, f"{what}, and runs again with more")
