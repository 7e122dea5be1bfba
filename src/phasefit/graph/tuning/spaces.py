"""The autotuner's search space: the patterns to decide, and the candidates for each."""

from phasefit.graph.schedule.patterns import PARAMETERS, PER_ITERATION, PER_RUN, candidates, moot
from phasefit.graph.schedule.text import Choices, every_schedule, parse, write
from phasefit.graph.schedule.traits import Tunable

# These patterns have the largest effect on an iteration's time, so they are decided first.
LEADING = ("direction", "fusion")
# A larger space is searched by varying one pattern at a time.
_LARGEST_WHOLE_SPACE = 64


def by_run(program: Tunable, device: str) -> dict[str, list[str]]:
    """Return the patterns that are timed by whole runs, each with its candidates, default first.

    They are the patterns that stay fixed during a run and, in a fixed-point loop, those that change
    the work of later iterations. For stepping, the empty candidate means the adaptive rule.
    """
    offered = candidates(program, device)
    affects_later_work = ("duplicates",) * (
        program.traits.asynchronous and not program.traits.methods
    )
    space = {
        name: [f"{name}={value}" for value in offered[name]]
        for name in (*PER_RUN, *affects_later_work)
        if name in offered
    }
    if device == "cuda":
        space["block_size"] = [f"block_size={size}" for size in PARAMETERS[device]["block_size"]]
    if "stepping" in offered:
        fixed = [value for value in offered["stepping"] if value != "adapt"]
        space["stepping"] = ["", *(f"stepping={value}" for value in fixed)]
    return space


def by_iteration(program: Tunable, device: str) -> list[str]:
    """Return the patterns that are chosen anew for each iteration, the LEADING ones first."""
    offered = candidates(program, device)
    # Components nearly always use the link method, to which some patterns do not apply.
    irrelevant = moot({"method": "link"}) if program.traits.methods else set()
    excluded = irrelevant | set(by_run(program, device))
    return [
        name for name in PER_ITERATION if len(offered.get(name, ())) > 1 and name not in excluded
    ]


def iteration_candidates(program: Tunable, device: str) -> list[str]:
    """Return the schedules to time at each stage.

    Among those with the same `leading` choices, the first has the default of every other pattern.
    """
    patterns = by_iteration(program, device)
    offered = candidates(program, device)
    others = write({name: values[0] for name, values in offered.items() if name not in patterns})
    found: dict[str, Choices] = {}
    for schedule in every_schedule(program, device, others):
        choices = parse(schedule, program, device)
        kept = {name: choices[name] for name in patterns if name in choices}
        found[write(kept)] = kept

    def departures(choices: Choices) -> int:
        return sum(choices[name] != offered[name][0] for name in choices if name not in LEADING)

    whole = len(found) <= _LARGEST_WHOLE_SPACE
    return [schedule for schedule, choices in found.items() if whole or departures(choices) <= 1]


def leading(schedule: str) -> str:
    """Return the part of a schedule that sets the LEADING patterns."""
    return ",".join(item for item in schedule.split(",") if item.partition("=")[0] in LEADING)


def joined(*schedules: str) -> str:
    return ",".join(filter(None, schedules))
