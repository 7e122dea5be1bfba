"""Runs a program: turns a graph, arguments and a schedule into a job for a back end.

Usually the graph is measured, and the autotuner's trees choose a method, a layout and each
iteration's schedule from those features. That takes about 0.1 ms plus a pass over the vertices,
which is more than a small graph's whole run. So such a call is *untuned*: it goes to the serial
back end, which needs no schedule.
"""

import functools
import math
import time
import weakref
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from phasefit import device as devices
from phasefit import progress
from phasefit.device import lazy
from phasefit.errors import InputError
from phasefit.graph import layouts, preparation, tracing
from phasefit.graph.backend import Job, backend, check_length
from phasefit.graph.operators.translation import VERTEX, Translation
from phasefit.graph.schedule import features, models
from phasefit.graph.schedule.policy import Policy, Split, Tree, by_profile
from phasefit.graph.schedule.rules import rules_of_thumb
from phasefit.graph.schedule.traits import PROFILES, Traits
from phasefit.graph.serial import handover
from phasefit.graph.storage import Graph
from phasefit.threads import count as thread_count

if TYPE_CHECKING:
    from phasefit.graph.programs import Program, Variant

# None: the autotuner chooses. Text: it chooses the rest. A list: one per iteration, over and over.
Schedule = str | Sequence[str] | Policy | None

# The first window holds about this many edges of a typical frontier vertex.
_EDGES_PER_WINDOW = 8
_HUB_DEGREE = 512  # Windows narrower than for this degree save no more work.
# A call is untuned up to this many vertices and stored edges, times the searches that it makes.
_MOST_UNTUNED = 50_000
# The schedule that the serial back end follows.
_SERIAL_CHOICES = {"fusion=serial", "direction=push", "layout=plain"}
_DEGREE_MEAN, _DEGREE_SKEW = map(features.FEATURES.index, ("degree_mean", "degree_skew"))
# Where a program can do without incoming edges, its reversed calls are dense or have `to`.
_PUSH_UNLESS_DENSE = {
    name: [f"direction={'pull' if name == 'dense' else 'push'}"] for name in PROFILES
}
_ALONG_OUTGOING = Split("returning", 0.5, by_profile(_PUSH_UNLESS_DENSE)[0], "direction=pull")

_compiled: "weakref.WeakSet[Translation]" = weakref.WeakSet()


def call(
    program: "Program",
    graph: Graph,
    /,
    *args: Any,
    device: str = "auto",
    schedule: Schedule = None,
    keep_on_device: bool = False,
    **named: Any,
) -> Any:
    """Run a program and return its answer. With `keep_on_device`, a GPU's arrays stay there."""
    device = devices.resolve(device)
    variant, arguments = program.bind(checked(graph), args, named)
    edges = len(graph.outgoing.neighbors)
    is_small = edges < lazy.SMALL_GRAPH_EDGES and device == "cpu" and not tracing.is_on()
    if is_small and schedule is None:
        searches = _searches(variant, arguments) if variant.searched else 1
        if (len(graph.ids) + edges) * searches <= _MOST_UNTUNED:
            return variant.serial(graph, arguments)
    with progress.if_slow(program.name):
        if is_small and _may_start_serially(schedule, code := variant.serial.code):
            with suppress(handover.OutOfTimeError), handover.timing(code) as check:
                return variant.serial(graph, arguments, check)
        job = _tuned_job(program, graph, variant, arguments, device, schedule)
        running = backend(device).start(job)
        began = time.perf_counter()
        tracing.finish(running, job)
    if job.code in _compiled:  # Otherwise the time may be the compiler's.
        preparation.note_run(graph, time.perf_counter() - began)
    _compiled.add(job.code)
    return running.result_on_device() if keep_on_device else running.result()


def may_skip_tuning(device: str, schedule: Schedule) -> bool:
    """Whether a call is on the CPU, and its caller neither gives a schedule nor watches it."""
    return schedule is None and devices.resolve(device) == "cpu" and not tracing.is_on()


def call_untuned(program: "Program", graph: Graph, *args: Any) -> Any:
    """Run a program on one CPU thread, for a call that will visit little of a graph of any size."""
    variant, arguments = program.bind(graph, args, {})
    if not (graph.directed and variant.serial.is_compiled):  # Or the time may be the compiler's.
        return variant.serial(graph, arguments)
    began = time.perf_counter()
    answer = variant.serial(graph, arguments)
    preparation.note_run(graph, time.perf_counter() - began)
    return answer


def plan(
    program: "Program",
    graph: Graph,
    /,
    *args: Any,
    device: str = "auto",
    schedule: Schedule = None,
    **named: Any,
) -> Job:
    """The tuned job for a call: its checked arguments, and the choices for the whole run."""
    variant, arguments = program.bind(checked(graph), args, named)
    return _tuned_job(program, graph, variant, arguments, devices.resolve(device), schedule)


def prepare(program: "Program", graph: Graph, device: str = "auto") -> None:
    """Build now what the program's runs on this graph would in time find worth building."""
    preparation.expect_many_runs(checked(graph))
    device = devices.resolve(device)
    threads, variant = thread_count() if device == "cpu" else 0, program.usual_variant()
    methods, traits = variant.methods, variant.traits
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


def _may_start_serially(schedule: Schedule, code: Translation) -> bool:
    """Whether a call on a small graph should spare its caller the wait for the CPU runtime."""
    if not isinstance(schedule, str | None):
        return False
    fixed = set() if schedule is None else set(schedule.split(","))
    return fixed <= _SERIAL_CHOICES and not handover.is_due(code, "fusion=serial" in fixed)


def _tuned_job(
    program: "Program",
    graph: Graph,
    variant: "Variant",
    arguments: Mapping[str, Any],
    device: str,
    schedule: Schedule,
) -> Job:
    methods, traits = variant.methods, variant.traits
    threads, searches = thread_count() if device == "cpu" else 0, _searches(variant, arguments)
    frugal = device == "cpu" and not preparation.repays_incoming(graph, searches)
    first = _without_incoming(variant) if frugal else ()
    policy = _policy(traits, device, threads, schedule, first)
    vector = features.of_graph(graph, threads)
    last = graph.cache.get(("choices", program.name))
    if last is None or last[:2] != (policy, threads):
        last = graph.cache["choices", program.name] = (policy, threads, policy.for_run(vector))
    choices = dict(last[2])
    code = methods[choices.get("method", "")]
    layout = _layout(graph, code, policy, choices, searches)
    numbers, inputs = _placed(program, code, layout, arguments)
    window = _first_window(graph, vector) if "ordered" in traits.profiles else math.inf
    return Job(code, layout, numbers, inputs, policy, choices, vector, window)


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


def _searches(variant: "Variant", arguments: Mapping[str, Any]) -> int:
    """How many sources the driver loops over."""
    return sum(len(arguments[parameter]) for parameter in variant.searched)


def _without_incoming(variant: "Variant") -> tuple[Tree, ...]:
    """Trees under which a program reads only outgoing edges, or none if it cannot."""
    method = variant.method_without_incoming
    if method is None:
        return ()
    return (_ALONG_OUTGOING, f"method={method}") if method else (_ALONG_OUTGOING,)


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
    program: "Program", code: Translation, layout: layouts.Layout, arguments: Mapping[str, Any]
) -> tuple[dict[str, float], dict[str, np.ndarray]]:
    """The numbers and the arrays among the arguments, as the layout numbers the vertices."""
    numbers, inputs, rank = {}, {}, layout.rank
    for name, array in code.captured_arrays.items():
        inputs[name] = np.ascontiguousarray(array)
    for parameter, name in code.parameters.items():
        value = arguments[parameter]
        if name not in code.arrays:
            renumbered = rank is not None and program.roles[parameter] == VERTEX
            numbers[name] = int(rank[value]) if renumbered else value  # type: ignore[index]
            continue
        scope = code.arrays[name].scope
        check_length(parameter, value, code.arrays[name], layout.rows)
        if rank is not None and scope in ("vertex", "vertices"):
            value = value[layout.order] if scope == "vertex" else rank[value]
        inputs[name] = value
    return numbers, inputs


def _first_window(graph: Graph, vector: np.ndarray) -> float:
    """The first width of the priority window."""
    if "window" not in graph.cache:
        degree = min(max(vector.item(_DEGREE_MEAN) * vector.item(_DEGREE_SKEW), 1.0), _HUB_DEGREE)
        graph.cache["window"] = features.typical_weight(graph) * _EDGES_PER_WINDOW / degree
    return graph.cache["window"]
