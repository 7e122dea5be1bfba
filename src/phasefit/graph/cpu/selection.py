"""Choosing an iteration's patterns in compiled code: its features, then the policy's trees."""

from numba import float32

from phasefit.graph.cpu.choices import DIRECTION, PATTERN_COUNT, PULL
from phasefit.graph.cpu.compiling import inline, routine
from phasefit.graph.cpu.records import State
from phasefit.graph.schedule.features import FEATURES
from phasefit.graph.schedule.policy import LEAF, OPEN

# A choice stands until this much work is at hand, in vertices and edges, so that choosing costs
# little even where an iteration is one edge.
_WORK_PER_SELECTION = 4096

_FIRST, _PULL = FEATURES.index("iteration"), FEATURES.index("pull")


@inline
def choose_again(state: State) -> None:
    """Have the next iteration choose, however little work there has been."""
    state.work_since_selection = _WORK_PER_SELECTION


@inline
def is_due(state: State) -> bool:
    state.work_since_selection += state.active_vertices + state.active_edges
    return state.work_since_selection >= _WORK_PER_SELECTION


@routine
def measure(state: State) -> None:
    """Fill in the features of the coming iteration."""
    active, active_edges = float32(state.active_vertices), float32(state.active_edges)
    inactive, inactive_edges = float32(state.inactive_vertices), float32(state.inactive_edges)
    one = float32(1)
    per_vertex, per_edge = one / float32(state.vertices), one / float32(max(state.edges, 1))
    window_edges = float32(state.window_edges) + active_edges
    timings = float32(state.timings)
    work, scanned = active + active_edges, inactive + float32(state.vertices) / float32(64)
    probed = min(inactive_edges, inactive * (inactive_edges + active_edges) / (active_edges + one))
    values = (  # In the order of features.OF_ITERATION.
        float32(state.iteration),
        active,
        active_edges,
        active * per_vertex,
        active_edges * per_edge,
        active_edges / max(active, one),
        float32(state.active_degree_max),
        inactive,
        inactive_edges,
        inactive * per_vertex,
        inactive_edges * per_edge,
        inactive_edges / max(inactive, one),
        active_edges / (inactive_edges + one),
        active / float32(max(state.last_active_vertices, 1)),
        window_edges,
        float32(state.waiting.end - state.waiting.base) / (window_edges + one),
        float32(state.returning),
        float32(state.filter_ns) * timings / float32(state.filter_total_ns + 1),
        float32(state.expand_ns) * timings / float32(state.expand_total_ns + 1),
        work,
        float32(state.active_degree_max) / (active_edges + one),
        work / (scanned + inactive_edges),
        work / (scanned + probed),
        float32(0),
    )
    features = state.features
    for offset, value in enumerate(values):
        features[_FIRST + offset] = value


@routine
def select(state: State) -> None:
    """Set `state.choice`, as `policy.Tables` describes."""
    choice, features = state.choice, state.features
    if state.script_length:
        rows, row = state.script, state.iteration % state.script_length
    else:
        measure(state)
        for pattern in range(PATTERN_COUNT):
            choice[pattern] = OPEN
        for tree in range(state.root_count):
            node = state.roots[tree]
            while state.feature[node] != LEAF:
                low = features[state.feature[node]] <= state.threshold[node]
                node = state.below[node] if low else state.above[node]
            for pattern in range(PATTERN_COUNT):
                if choice[pattern] == OPEN:
                    choice[pattern] = state.leaves[node * PATTERN_COUNT + pattern]
            features[_PULL] = choice[DIRECTION] == PULL
        rows, row = state.valid, 0
        for pattern in range(PATTERN_COUNT):
            row += max(choice[pattern], 0) * state.strides[pattern]
    for pattern in range(PATTERN_COUNT):
        choice[pattern] = rows[row * PATTERN_COUNT + pattern]
    state.work_since_selection = 0
    # Pull's work does not show in the frontier's size.
    if state.script_length or (choice[DIRECTION] == PULL and not state.returning):
        choose_again(state)
