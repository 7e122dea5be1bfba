"""The patterns of a schedule, each device's candidates, and which of them go together."""

from collections.abc import Mapping
from typing import NamedTuple

from phasefit.graph.schedule.traits import Tunable

# Chosen anew for each iteration. Compiled code holds a choice as one integer per pattern, in this
# order: the candidate's position in CANDIDATES. Where choices conflict, the earlier one stands.
PER_ITERATION = ("direction", "fusion", "frontier", "balance", "duplicates", "writes", "stepping")
PER_RUN = ("method", "layout")

_EVERYWHERE = {
    "method": ("propagate", "link", "sample"),
    "layout": ("plain", "degree", "clustered", "blocked"),
    "direction": ("push", "pull"),
    # The form of the list to work through: in push the senders, in pull the possible receivers.
    "frontier": ("queue", "bitmap", "sorted"),
}
CANDIDATES: dict[str, dict[str, tuple[str, ...]]] = {
    "cpu": _EVERYWHERE
    | {
        "fusion": ("parallel", "serial"),
        "balance": ("dynamic", "static"),
        "duplicates": ("claim", "none"),
        "writes": ("buffered",),
        "stepping": ("keep", "widen", "narrow", "adapt"),
    },
    "cuda": _EVERYWHERE
    | {
        "fusion": ("persistent", "launch", "block"),
        "balance": (
            *("degree", "thread", "virtual4", "virtual8", "virtual16", "virtual32"),
            *("warp", "block", "edges"),
        ),
        "duplicates": ("claim", "bitmap", "none", "match", "hash"),
        "writes": ("warp", "vertex", "block"),
        "stepping": ("keep", "widen", "narrow"),
    },
}

# Choices that change nothing. They are not searched, but schedules may still name them.
IDLE = {"cpu": {("writes", "buffered"), ("layout", "plain")}, "cuda": {("layout", "plain")}}

# Choices that have never been faster than another one, which runs in their place.
ALIASES: dict[str, dict[tuple[str, str], str]] = {
    "cpu": {("balance", "edges"): "dynamic", ("duplicates", "bitmap"): "claim"},
    "cuda": {},
}
_EXACT = ("claim", "bitmap")  # The ways to remove duplicates that leave none.

# Numbers that hold for a whole run, with the values worth trying, the default first.
PARAMETERS: dict[str, dict[str, tuple[int, ...]]] = {
    "cpu": {"chunk": (1024, 64, 256, 4096, 16384)},
    "cuda": {"block_size": (256, 128, 512, 1024)},
}

# A choice that leaves other patterns nothing to decide. Naming them beside it is harmless.
_MOOT = {
    ("method", "link"): ("direction", "frontier", "duplicates", "writes"),
    ("method", "sample"): ("direction", "frontier", "duplicates", "writes"),
    ("direction", "pull"): ("duplicates", "writes"),
    ("fusion", "serial"): ("balance",),
}


class Conflict(NamedTuple):
    """Choices that cannot be made together."""

    choices: Mapping[str, str]
    reason: str


CONFLICTS: dict[str, tuple[Conflict, ...]] = {
    "cpu": (
        Conflict({"direction": "pull", "frontier": "sorted"}, "pull's queue is never out of order"),
    ),
    "cuda": (),
}


def candidates(program: Tunable, device: str) -> dict[str, tuple[str, ...]]:
    """The patterns that apply to a program, with the candidates that it allows."""
    traits = program.traits
    offered = {pattern: CANDIDATES[device][pattern] for pattern in (*PER_RUN, *PER_ITERATION)}
    offered["method"] = traits.methods
    if "dense" not in traits.profiles:
        offered["layout"] = ("plain", "degree", "clustered")
    if not traits.pulls:
        offered["direction"] = ("push",)
    if not traits.tolerant:
        # A vertex that is listed twice would count twice.
        offered["duplicates"] = tuple(each for each in offered["duplicates"] if each in _EXACT)
    applies = {
        "method": traits.methods,
        "layout": traits.renumbers,
        "frontier": traits.has_frontiers,
        "duplicates": traits.collects,
        "writes": traits.collects and len(offered["writes"]) > 1,
        "stepping": "ordered" in traits.profiles,
    }
    return {pattern: names for pattern, names in offered.items() if applies.get(pattern, True)}


def moot(choices: Mapping[str, str]) -> set[str]:
    """The patterns that have no effect beside these choices."""
    return {pattern for choice in choices.items() for pattern in _MOOT.get(choice, ())}


def conflict(choices: Mapping[str, str], device: str) -> Conflict | None:
    """The first rule that these choices break."""
    return next(
        (rule for rule in CONFLICTS[device] if rule.choices.items() <= choices.items()), None
    )
