"""Running a program: from a graph, arguments and a schedule to a job for a back end."""

import functools
import time
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from phasefit import device as devices
from phasefit import progress
from phasefit.errors import InputError
from phasefit.graph import layouts, preparation, tracing
from phasefit.graph.backend import Job, backend
from phasefit.graph.operators.translation import VERTEX, Translation
from phasefit.graph.programs import Program
from phasefit.graph.schedule import features, models
from phasefit.graph.schedule.policy import Policy, Split, Tree, by_profile
from phasefit.graph.schedule.rules import rules_of_thumb
from phasefit.graph.schedule.traits import PROFILES, Traits
from phasefit.graph.storage import Graph
from phasefit.threads import count as thread_count

# None: the autotuner chooses. Text: it chooses the rest. A list: one per iteration, over and over.
Schedule = str | Sequence[str] | Policy | None

# The first window holds about this many edges of a typical frontier vertex.
_EDGES_PER_WINDOW = 8
_HUB_DEGREE = 512  # Windows narrower than for this degree save no more work.
_WEIGHT_SAMPLE = 4096
# Where a program can do without incoming edges, its reversed calls are dense or have `to`.
_PUSH_UNLESS_DENSE = {
    name: [f"direction={'pull' if name == 'dense' else 'push'}"] for name in PROFILES
}
_ALONG_OUTGOING = Split("returning", 0.5, by_profile(_PUSH_UNLESS_DENSE)[0], "direction=pull")

_compiled: "weakref.WeakSet[Translation]" = weakref.WeakSet()


def call(
    program: Program, graph: Graph, /, *args: Any, keep_on_device: bool = False, **named: Any
) -> Any:
    """Run a program. With `keep_on_device`, a GPU's arrays stay there as CuPy arrays."""
    with progress.if_slow(program.name):
        job = plan(program, graph, *args, **named)
        running = backend(job.policy.device).start(job)
        began = time.perf_counter()
        tracing.finish(running, job)
    if job.code in _compiled:  # Otherwise the time may be the compiler's.
        preparation.note_run(graph, time.perf_counter() - began)
    _compiled.add(job.code)
    return running.result_on_device() if keep_on_device else running.result()


def plan(
    program: Program,
    graph: Graph,
    /,
    *args: Any,
    device: str = "auto",
    schedule: Schedule = None,
    **named: Any,
) -> Job:
    """Check the arguments of a call, and make the choices that hold for the whole of it."""
    device = devices.resolve(device)
    threads = thread_count() if device == "cpu" else 0
    (methods, traits), arguments = program.bind(checked(graph), args, named)
    searches = _searches(next(iter(methods.values())), arguments)
    frugal = device == "cpu" and not preparation.repays_incoming(graph, searches)
    policy = _policy(
        traits, device, threads, schedule, _without_incoming(methods) if frugal else ()
    )
    vector = features.of_graph(graph, threads)
    last = graph.cache.get(("choices", program.name))
    if last is None or last[:2] != (policy, threads):
        last = graph.cache["choices", program.name] = (policy, threads, policy.for_run(vector))
    choices = dict(last[2])
    code = methods[choices.get("method", "")]
    layout = _layout(graph, code, policy, choices, searches)
    numbers, inputs = _placed(program, code, layout, arguments)
    window = _first_window(graph, vector) if "ordered" in traits.profiles else np.inf
    return Job(code, layout, policy, choices, vector, numbers, inputs, window)


def prepare(program: Program, graph: Graph, device: str = "auto") -> None:
    """Build now what the program's runs on this graph would in time find worth building."""
    preparation.expect_many_runs(checked(graph))
    device = devices.resolve(device)
    threads, (methods, traits) = (
        thread_count() if device == "cpu" else 0,
        program.usual_variant(),
    )
    policy = _policy(traits, device, threads, None, ())
    choices = policy.for_run(features.of_graph(graph, threads))
    code = methods[choices.get("method", "")]
    rows = _layout(graph, code, policy, choices, 0).rows
    if code.reads_incoming or any(each.sends or each.reverse for each in code.edge_maps):
        _ = rows.incoming


def checked(graph: object) -> Graph:
    if not isinstance(graph, Graph):
        raise InputError(
            f"expected a Graph, not {type(graph).__name__}. Make one with graph.read or "
            "Graph.from_scipy."
        )
    return graph


def _policy(
    traits: Traits, device: str, threads: int, schedule: Schedule, first: tuple[Tree, ...]
) -> Policy:
    """`first` are trees to ask before the trained ones."""
    if isinstance(schedule, Policy):
        if (schedule.traits.name, schedule.device) != (traits.name, device):
            raise InputError(f"this policy is for {schedule.traits.name} on {schedule.device}")
        return schedule
    trees = (*first, *models.trained_trees(traits, device, threads))
    if isinstance(schedule, list | tuple):
        return Policy(traits, device, "", (*trees, *rules_of_thumb(traits, device)), schedule)
    if not isinstance(schedule, str | None):
        raise InputError(f"a schedule is text such as 'direction=pull', not {schedule!r}")
    return _completing(traits, device, schedule or "", trees)


@functools.lru_cache(maxsize=256)
def _completing(traits: Traits, device: str, fixed: str, trees: tuple[Tree, ...]) -> Policy:
    return Policy(traits, device, fixed, (*trees, *rules_of_thumb(traits, device)), adapts=True)


def _searches(code: Translation, arguments: Mapping[str, Any]) -> int:
    """How many sources the driver loops over."""
    return sum(
        len(arguments[parameter])
        for parameter, name in code.parameters.items()
        if name in code.looped_over
    )


def _without_incoming(methods: Mapping[str, Translation]) -> tuple[Tree, ...]:
    """Trees under which a program reads only outgoing edges, or none if it cannot."""
    for method, code in methods.items():
        if not code.needs_incoming:
            return (_ALONG_OUTGOING, f"method={method}") if method else (_ALONG_OUTGOING,)
    return ()


def _layout(
    graph: Graph, code: Translation, policy: Policy, choices: dict[str, str], searches: int
) -> layouts.Layout:
    """The chosen layout, if the schedule names it or it is worth building."""
    if not (code.renumbers and "layout" in choices and graph.num_vertices):
        return layouts.layout(graph, "symmetric" if code.undirected else "plain")
    if "layout" not in policy.fixed and not preparation.repays_layout(
        graph, choices["layout"], searches
    ):
        choices["layout"] = "plain"
    return layouts.layout(graph, choices["layout"])


def _placed(
    program: Program, code: Translation, layout: layouts.Layout, arguments: Mapping[str, Any]
) -> tuple[dict[str, float], dict[str, np.ndarray]]:
    """The numbers and the arrays among the arguments, as the layout numbers the vertices."""
    numbers, rank = {}, layout.rank
    inputs = {name: np.ascontiguousarray(array) for name, array in code.captured_arrays.items()}
    for parameter, name in code.parameters.items():
        value = arguments[parameter]
        if name not in code.arrays:
            renumbered = rank is not None and program.roles[parameter] == VERTEX
            numbers[name] = int(rank[value]) if renumbered else value  # type: ignore[index]
            continue
        scope = code.arrays[name].scope
        wanted = {"vertex": layout.rows.num_vertices, "edge": layout.num_edges}.get(scope)
        if wanted not in (None, len(value)):
            raise InputError(
                f"{parameter} has {len(value):,} entries, and must have one for each "
                f"{'vertex' if scope == 'vertex' else 'stored edge'}: {wanted:,}"
            )
        if rank is not None and scope in ("vertex", "vertices"):
            value = value[layout.order] if scope == "vertex" else rank[value]
        inputs[name] = value
    return numbers, inputs


def _first_window(graph: Graph, vector: np.ndarray) -> float:
    if "window" not in graph.cache:
        weights = graph.outgoing.weights
        sample = np.ones(0) if weights is None else weights[:: len(weights) // _WEIGHT_SAMPLE + 1]
        sample = np.abs(sample[sample != 0], dtype=np.float64)
        typical = float(np.median(sample)) if len(sample) else 1.0
        mean, skew = (vector[features.FEATURES.index(f"degree_{x}")] for x in ("mean", "skew"))
        graph.cache["window"] = (
            typical * _EDGES_PER_WINDOW / min(max(float(mean * skew), 1.0), _HUB_DEGREE)
        )
    return graph.cache["window"]
