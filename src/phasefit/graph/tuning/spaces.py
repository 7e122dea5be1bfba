"""What the autotuner decides, and the candidates for each decision."""

from phasefit.graph.schedule.patterns import PARAMETERS, PER_ITERATION, PER_RUN, candidates, moot
from phasefit.graph.schedule.text import Choices, every_schedule, parse, write
from phasefit.graph.schedule.traits import Tunable

# These set a candidate's time roughly, and the other patterns refine it.
LEADING = ("direction", "fusion")
# A larger space is searched by varying one pattern at a time.
_LARGEST_WHOLE_SPACE = 64


def by_run(program: Tunable, device: str) -> dict[str, list[str]]:
    """The patterns that whole runs must judge, with their candidates, the default first.

    Beside those that hold for a run, these are a fixed-point loop's patterns that change how much
    work later iterations have. The empty candidate leaves stepping to the adaptive rule.
    """
    offered = candidates(program, device)
    lasting = ("duplicates",) * (program.traits.asynchronous and not program.traits.methods)
    space = {
        name: [f"{name}={value}" for value in offered[name]]
        for name in (*PER_RUN, *lasting)
        if name in offered
    }
    if device == "cuda":
        space["block_size"] = [f"block_size={size}" for size in PARAMETERS[device]["block_size"]]
    if "stepping" in offered:
        fixed = [value for value in offered["stepping"] if value != "adapt"]
        space["stepping"] = ["", *(f"stepping={value}" for value in fixed)]
    return space


def by_iteration(program: Tunable, device: str) -> list[str]:
    """The patterns that are chosen anew for each iteration, leading ones first."""
    offered = candidates(program, device)
    # Labels are nearly always linked, where only the mapping of work to threads is left to choose.
    idle = moot({"method": "link"}) if program.traits.methods else set()
    excluded = idle | set(by_run(program, device))
    return [
        name for name in PER_ITERATION if len(offered.get(name, ())) > 1 and name not in excluded
    ]


def iteration_candidates(program: Tunable, device: str) -> list[str]:
    """Schedules of the per-iteration patterns. Each group of `leading` starts with its default."""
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
    return ",".join(item for item in schedule.split(",") if item.partition("=")[0] in LEADING)


def joined(*schedules: str) -> str:
    return ",".join(filter(None, schedules))
