"""Spreading a kernel's rows over the threads."""

from collections.abc import Callable
from itertools import pairwise

from phasefit import threads

# Ranges start at multiples of this, so that no two threads write to one block of rows.
BLOCK_ROWS = 64
# In vector instructions. Less work does not repay waking a thread, and more would delay Ctrl-C.
_LEAST_FOR_THREADS, _MOST_AT_ONCE = 400_000, 500_000_000


def run(work: Callable[[int, int, int], None], rows: int, shares: int, cost: float) -> None:
    """Call `work(share, start, stop)` on ranges that cover the rows. `cost` is of all calls.

    A share always gets the same rows, and one thread at a time.
    """
    blocks = -(-rows // BLOCK_ROWS)
    rounds = 1 + int(cost // (shares * _MOST_AT_ONCE))
    parts = shares * rounds
    ranges = [*pairwise(min(rows, n * blocks // parts * BLOCK_ROWS) for n in range(parts + 1))]
    for turn in range(rounds):
        calls = [(share, *ranges[share * rounds + turn]) for share in range(shares)]
        if is_worth_threads(cost):
            threads.in_parallel(lambda call: work(*call), calls)
        else:
            for call in calls:
                work(*call)


def is_worth_threads(cost: float) -> bool:
    return cost >= _LEAST_FOR_THREADS
