"""A choice's integers by name: `state.choice[DIRECTION] == PULL`."""

from phasefit.graph.schedule.patterns import CANDIDATES, PER_ITERATION


def _positions(names: tuple[str, ...], wanted: str) -> map:
    return map(names.index, wanted.split())


PATTERN_COUNT = len(PER_ITERATION)
DIRECTION, FUSION, FRONTIER, BALANCE, DUPLICATES, STEPPING = _positions(
    PER_ITERATION, "direction fusion frontier balance duplicates stepping"
)

_CPU = CANDIDATES["cpu"]
PUSH, PULL = _positions(_CPU["direction"], "push pull")
PARALLEL, SERIAL = _positions(_CPU["fusion"], "parallel serial")
QUEUE, BITMAP = _positions(_CPU["frontier"], "queue bitmap")
(STATIC,) = _positions(_CPU["balance"], "static")
BY_CLAIM, UNCHECKED = _positions(_CPU["duplicates"], "claim none")
KEEP, WIDEN, NARROW, ADAPT = _positions(_CPU["stepping"], "keep widen narrow adapt")
