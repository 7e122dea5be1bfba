"""The critical path: the longest chain of jobs that depend on each other.

However many jobs run at once, the run cannot be shorter than that chain.
"""

from bisect import bisect_right

import pandas as pd

# A job may seem to start this long before its predecessor ends.
_CLOCK_SLACK_S = 0.5


def critical_path(jobs: pd.DataFrame) -> tuple[pd.DataFrame, bool]:
    """Return one run's critical jobs, oldest first, and whether they were inferred from times."""
    has_dependencies = (jobs.origin == "monitor").all() and (jobs.session != "").all()
    has_dependencies &= jobs.parents.notna().all()
    places = _longest_chain(jobs) if has_dependencies else _back_to_back(jobs)
    return jobs.iloc[places[::-1]], not has_dependencies


def _longest_chain(jobs: pd.DataFrame) -> list[int]:
    """Return the chain's row numbers, last first. A retry depends on the attempt before it."""
    place_of: dict[object, int] = {}
    lengths: list[float] = []
    before: list[int | None] = []
    columns = jobs[["run_id", "parents", "rule", "wildcards", "wall_s"]]
    for place, (run_id, parents, *job, wall_s) in enumerate(columns.itertuples(index=False)):
        known = [place_of[key] for key in (*parents.split(), tuple(job)) if key in place_of]
        before.append(longest := max(known, key=lengths.__getitem__, default=None))
        lengths.append(wall_s + (0 if longest is None else lengths[longest]))
        place_of[run_id] = place_of[tuple(job)] = place
    chain = [max(range(len(lengths)), key=lengths.__getitem__)]
    while (earlier := before[chain[-1]]) is not None:
        chain.append(earlier)
    return chain


def _back_to_back(jobs: pd.DataFrame) -> list[int]:
    """Guess the chain, last first: before each job, the one of another rule that ended last."""
    starts = (jobs.started_at - jobs.started_at.min()).dt.total_seconds().tolist()
    ends = [start + wall_s for start, wall_s in zip(starts, jobs.wall_s, strict=True)]
    by_end, rules = sorted(range(len(ends)), key=ends.__getitem__), jobs.rule.tolist()
    rank = len(by_end) - 1
    chain, seen = [], set()
    while rank >= 0:
        place = by_end[rank]
        rank -= 1
        if rules[place] not in seen:
            chain.append(place)
            seen.add(rules[place])
            ended = bisect_right(by_end, starts[place] + _CLOCK_SLACK_S, key=ends.__getitem__)
            rank = min(rank, ended - 1)
    return chain
