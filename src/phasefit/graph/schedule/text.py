"""Schedules as text, such as "direction=pull,frontier=bitmap": reading, writing and listing."""

from collections.abc import Mapping

from phasefit.errors import InputError
from phasefit.graph.programs import Program
from phasefit.graph.schedule.patterns import CANDIDATES, PARAMETERS, candidates, conflict, moot

Choices = dict[str, str]

_LARGEST_CHUNK = 2**30


def parse(schedule: str, program: Program, device: str) -> Choices:
    """The choices that a schedule names, which may be only some. Refuses an invalid one by name."""
    if not isinstance(schedule, str):
        raise InputError(f"a schedule is text such as 'direction=pull', not {schedule!r}")
    choices: Choices = {}
    for item in filter(str.strip, schedule.lower().split(",")):
        pattern, equals, candidate = (part.strip() for part in item.partition("="))
        if not equals:
            raise InputError(f"schedule: write {pattern!r} as pattern=choice, like direction=pull")
        if choices.setdefault(pattern, candidate) != candidate:
            raise InputError(f"schedule: {pattern} is both {choices[pattern]} and {candidate}")
        if pattern in PARAMETERS[device]:
            _check_number(pattern, candidate, device)
        else:
            _check_candidate(pattern, candidate, program, device)
    if rule := conflict(choices, device):
        clash = " cannot go with ".join(f"{key}={value}" for key, value in rule.choices.items())
        raise InputError(f"schedule: {clash} on {device}, because {rule.reason}")
    return choices


def write(choices: Mapping[str, str]) -> str:
    """The text of these choices, without those that have no effect."""
    idle = moot(choices)
    return ",".join(f"{key}={value}" for key, value in choices.items() if key not in idle)


def every_schedule(program: Program, device: str, within: str = "") -> list[str]:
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


def _check_candidate(pattern: str, candidate: str, program: Program, device: str) -> None:
    offered = candidates(program, device)
    if pattern not in offered:
        problem = (
            f"does not apply to {program.name}" if pattern in CANDIDATES[device] else "is unknown"
        )
        known = ", ".join([*offered, *PARAMETERS[device]])
        raise InputError(f"schedule: {pattern}={candidate} {problem}. On {device} it takes {known}")
    if candidate not in offered[pattern]:
        raise InputError(
            f"schedule: {pattern}={candidate} is not a choice for {program.name} on {device}. "
            f"Choose from {', '.join(offered[pattern])}"
        )


def _check_number(parameter: str, text: str, device: str) -> None:
    if parameter == "chunk":
        if not (text.isdecimal() and 1 <= int(text) <= _LARGEST_CHUNK):
            raise InputError(f"schedule: chunk={text} must be a whole number from 1 to 2^30")
    elif text not in (allowed := [str(value) for value in sorted(PARAMETERS[device][parameter])]):
        raise InputError(f"schedule: {parameter}={text} must be one of {', '.join(allowed)}")
