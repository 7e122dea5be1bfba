"""Schedules as text, such as "direction=pull,frontier=bitmap": reading, writing and listing."""

from collections.abc import Mapping, Sequence

from phasefit.errors import InputError
from phasefit.graph.schedule.patterns import (
    ALIASES,
    CANDIDATES,
    IDLE,
    PARAMETERS,
    candidates,
    conflict,
    moot,
)
from phasefit.graph.schedule.traits import Tunable

Choices = dict[str, str]

_LARGEST_CHUNK = 2**30


def parse(schedule: str, program: Tunable, device: str) -> Choices:
    """The choices that a schedule names, which may be only some. Refuses an invalid one by name."""
    offered = candidates(program, device)
    choices = {
        pattern: candidate
        for pattern, candidate in _items(schedule, device).items()
        if pattern in offered or (pattern, candidate) not in IDLE[device]
    }
    _check(choices, offered, program.traits.name, device)
    return choices


def parse_for_any(schedule: str, device: str) -> Choices:
    """The same for a leaf of a tree, which may serve any program."""
    choices = _items(schedule, device)
    _check(choices, CANDIDATES[device], "any program", device)
    return choices


def write(choices: Mapping[str, str]) -> str:
    """The text of these choices, without those that have no effect."""
    idle = moot(choices)
    return ",".join(f"{key}={value}" for key, value in choices.items() if key not in idle)


def every_schedule(program: Tunable, device: str, within: str = "") -> list[str]:
    """Each distinct fixed schedule that agrees with the partial schedule `within`."""
    fixed = parse(within, program, device)
    found: list[Choices] = [{}]
    for pattern, offered in candidates(program, device).items():
        options = (fixed[pattern],) if pattern in fixed else offered
        found = [
            choices | extension
            for choices in found
            for extension in ([{}] if pattern in moot(choices) else [{pattern: o} for o in options])
            if not conflict(choices | extension, device)
        ]
    return [write(choices) for choices in found]


def _items(schedule: str, device: str) -> Choices:
    if not isinstance(schedule, str):
        raise InputError(f"a schedule is text such as 'direction=pull', not {schedule!r}")
    choices: Choices = {}
    for item in filter(str.strip, schedule.lower().split(",")):
        pattern, equals, candidate = (part.strip() for part in item.partition("="))
        if not equals:
            raise InputError(f"schedule: write {pattern!r} as pattern=choice, like direction=pull")
        candidate = ALIASES[device].get((pattern, candidate), candidate)
        if choices.setdefault(pattern, candidate) != candidate:
            raise InputError(f"schedule: {pattern} is both {choices[pattern]} and {candidate}")
    return choices


def _check(choices: Choices, offered: Mapping[str, Sequence[str]], name: str, device: str) -> None:
    for pattern, candidate in choices.items():
        if pattern in PARAMETERS[device]:
            _check_number(pattern, candidate, device)
        elif pattern not in offered:
            problem = f"does not apply to {name}" if pattern in CANDIDATES[device] else "is unknown"
            known = ", ".join([*offered, *PARAMETERS[device]])
            raise InputError(
                f"schedule: {pattern}={candidate} {problem}. On {device} it takes {known}"
            )
        elif candidate not in offered[pattern]:
            raise InputError(
                f"schedule: {pattern}={candidate} is not a choice for {name} on {device}. "
                f"Choose from {', '.join(offered[pattern])}"
            )
    if rule := conflict(choices, device):
        clash = " cannot go with ".join(f"{key}={value}" for key, value in rule.choices.items())
        raise InputError(f"schedule: {clash} on {device}, because {rule.reason}")


def _check_number(parameter: str, text: str, device: str) -> None:
    if parameter == "chunk":
        if not (text.isdecimal() and 1 <= int(text) <= _LARGEST_CHUNK):
            raise InputError(f"schedule: chunk={text} must be a whole number from 1 to 2^30")
    elif text not in (allowed := [str(value) for value in sorted(PARAMETERS[device][parameter])]):
        raise InputError(f"schedule: {parameter}={text} must be one of {', '.join(allowed)}")
