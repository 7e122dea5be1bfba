"""Generates a C++ struct for each operator's function, to be used as a template argument.

kernel/traversal.cuh and kernel/vertex_map.cuh list the members that the structs must have.
"""

from collections.abc import Iterable, Mapping

from phasefit.graph.cuda.rendering import DIRECT, FunctionRenderer, PriorityRenderer, kind_of
from phasefit.graph.operators import nodes
from phasefit.graph.operators.nodes import SET, Combiner, EdgeMap, Routine, VertexMap, identity
from phasefit.graph.operators.translation import Translation
from phasefit.translate import c_type
from phasefit.translate.cuda_source import indent

_AT_VERTEX = "const Job& job, long long vertex_"
_AT_EDGE = "const Job& job, long long sender_, long long vertex_, double weight_"


def probes_parents(operator: EdgeMap) -> bool:
    """Return whether a pull may try each vertex's likely parent before it reads the row.

    Only the parent is stored, so the edge function must not need that edge's weight.
    """
    is_simple = operator.test is not None and nodes.WEIGHT.name not in operator.function.reads()
    return operator.settles and is_simple and not operator.reverse and not operator.everyone


def of_combiner(program: Translation, op: str, combiner: Combiner) -> list[str]:
    """Return the struct for a user's combining function. See kernel/updates.cuh."""
    renderer, kind, value = FunctionRenderer(program), kind_of(op), c_type(combiner.old.dtype)
    parameters = ", ".join(
        f"{value} {renderer.var(each)}" for each in (combiner.old, combiner.value)
    )
    method = _returning(f"{value} of({parameters})", renderer, combiner.routine)
    return _struct(f"{kind} : ByCompareAndSwap<{kind}, {int(combiner.idempotent)}>", {}, method)


def of_vertex_map(program: Translation, name: str, operator: VertexMap) -> list[str]:
    renderer, function = FunctionRenderer(program), operator.function
    renderer.failure_value = "false"
    fields, steps, additions = [], [], []
    for number, (total, value) in enumerate(zip(operator.totals, function.results, strict=False)):
        kind, part = c_type(total.dtype), f"totals.part{number}"
        start = renderer.const(identity(operator.reduction, total.dtype))
        fields.append(f"{kind} part{number} = {start};")
        combine = f"{kind_of(operator.reduction)}::of<{kind}>"
        steps.append(f"{part} = {combine}({part}, {renderer.expression(value)});")
        additions.append(f"add_total<Reduction::{operator.reduction.upper()}>({number}, {part});")
    passes = renderer.expression(function.results[0]) if operator.output else "false"
    index = "index_" if operator.counted else "vertex_"
    visit = [*renderer.body(function), *steps, f"return {passes};"]
    members = [
        f"struct Totals {{ {' '.join(fields)} }};",
        *_method(f"bool visit(const Job& job, long long {index}, Totals& totals)", visit),
        *_method("void add(const Totals& totals)", additions),
    ]
    traits = {"EVERYONE": operator.everyone, "COUNTED": operator.counted}
    return _struct(name, traits | {"COLLECTS": bool(operator.output)}, members)


def of_edge_map(program: Translation, name: str, operator: EdgeMap) -> list[str]:
    """Return the struct for an edge function.

    Its message has one part for each array that the function writes only at the receiver.
    """
    parts = {send.array: send for send in operator.sends if send.gathered}
    renderer, reads = FunctionRenderer(program, list(parts)), operator.function.reads()
    fields, merges, shuffles, writes = [], [], [], []
    for number, (array, send) in enumerate(parts.items()):
        kind, part, value = kind_of(send.op), f"part{number}", c_type(send.value.dtype)
        place = f"{renderer.name(array)}[vertex_]"
        # A shuffle moves at least four bytes.
        moved = value if send.value.dtype.itemsize >= 4 else "int"
        fields.append(f"{value} {part};")
        in_b = f"b.present >> {number} & 1"
        merges.append(f"accumulate<{kind}>(a.present, {number}, a.{part}, b.{part}, {in_b});")
        shuffles.append(f"message.{part} = move(({moved})message.{part});")
        write = f"counts |= update<{kind}>(&{place}, message.{part}, exclusive);"
        if send.op == SET:
            write = f"{place} = message.{part}; counts = true;"
        writes.append(f"if (message.present >> {number} & 1) {{ {write} }}")
    members = [
        f"struct Message {{ unsigned present; {' '.join(fields)} }};",
        *_method(
            f"void emit({_AT_EDGE}, long long edge_, bool live, Message& message)",
            renderer.body(operator.function),
        ),
        *_method(
            "Message merge(Message a, Message b)", [*merges, "a.present |= b.present;", "return a;"]
        ),
        "template <class Move>",
        *_method(
            "Message shuffled(Message message, Move move)",
            ["message.present = move(message.present);", *shuffles, "return message;"],
        ),
        *_method(
            f"bool apply({_AT_VERTEX}, Message message, bool exclusive)",
            [f"bool counts = message.present >> {DIRECT};", *writes, "return counts;"],
        ),
        *_returning(f"bool test({_AT_EDGE})", renderer, operator.test),
        *_returning(f"bool guard({_AT_VERTEX})", renderer, operator.guard),
        *_returning(f"double priority({_AT_VERTEX})", PriorityRenderer(program), operator.priority),
    ]
    traits = {
        "EVERYONE": operator.everyone,
        "DENSE": operator.dense,
        "RESTRICTED": operator.to is not None,
        "VISITS": operator.visited is not None,
        "PULLS": bool(operator.sends),
        "COLLECTS": bool(operator.output),
        "SETTLES": operator.settles,
        "IDEMPOTENT": operator.idempotent,
        "PRIORITISED": operator.priority is not None,
        "BRANCH_FREE": operator.test is not None,
        "READS_WEIGHT": nodes.WEIGHT.name in reads,
        "READS_EDGE_INDEX": nodes.EDGE.name in reads,
        "PROBES_PARENTS": probes_parents(operator),
    }
    return _struct(name, traits, members)


def _struct(head: str, traits: Mapping[str, bool], members: Iterable[str]) -> list[str]:
    constants = [f"static constexpr bool {name} = {int(flag)};" for name, flag in traits.items()]
    return [f"struct {head} {{", *indent([*constants, *members]), "};"]


def _method(head: str, body: Iterable[str]) -> list[str]:
    return [f"static DEVICE {head} {{", *indent(body), "}"]


def _returning(head: str, renderer: FunctionRenderer, routine: Routine | None) -> list[str]:
    """Return a method that computes `routine`'s result, or 1 if there is no routine."""
    if routine is None:
        return _method(head, ["return 1;"])
    renderer.failure_value = "0"
    body = [*renderer.body(routine), f"return {renderer.expression(routine.results[0])};"]
    renderer.failure_value = ""
    return _method(head, body)
