"""The struct that stands for an operator's function. walk.cuh and vertex_map.cuh list its parts."""

from collections.abc import Iterable, Mapping

from phasefit.graph.cuda.rendering import DIRECT, FunctionRenderer, PriorityRenderer, kind_of
from phasefit.graph.operators import nodes
from phasefit.graph.operators.nodes import SET, Combiner, EdgeMap, Routine, VertexMap, identity
from phasefit.graph.operators.translation import Translation
from phasefit.translate import c_type
from phasefit.translate.cuda_source import indent

_AT_VERTEX = "const Job& job, long long vertex_"
_AT_EDGE = "const Job& job, long long sender_, long long vertex_, double weight_"


def asks_parents(operator: EdgeMap) -> bool:
    """Whether a pull first tries each vertex's likeliest parent, of whose edge it knows nothing."""
    is_simple = operator.test is not None and nodes.WEIGHT.name not in operator.function.reads()
    return operator.settles and is_simple and not operator.reverse and not operator.everyone


def of_combiner(program: Translation, op: str, combiner: Combiner) -> list[str]:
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
    parts = {send.array: send for send in operator.sends if send.gathered}
    renderer, reads = FunctionRenderer(program, list(parts)), operator.function.reads()
    fields, merges, shuffles, writes = [], [], [], []
    for number, (array, send) in enumerate(parts.items()):
        kind, part, value = kind_of(send.op), f"part{number}", c_type(send.value.dtype)
        place = f"{renderer.name(array)}[vertex_]"
        # A shuffle moves at least four bytes.
        moved = value if send.value.dtype.itemsize >= 4 else "int"
        fields.append(f"{value} {part};")
        merges.append(
            f"hold<{kind}>(a.held, {number}, a.{part}, b.{part}, b.held >> {number} & 1);"
        )
        shuffles.append(f"message.{part} = move(({moved})message.{part});")
        write = f"counts |= update<{kind}>(&{place}, message.{part}, exclusive);"
        if send.op == SET:
            write = f"{place} = message.{part}; counts = true;"
        writes.append(f"if (message.held >> {number} & 1) {{ {write} }}")
    members = [
        f"struct Message {{ unsigned held; {' '.join(fields)} }};",
        *_method(
            f"void carry({_AT_EDGE}, long long edge_, bool live, Message& message)",
            renderer.body(operator.function),
        ),
        *_method(
            "Message merge(Message a, Message b)", [*merges, "a.held |= b.held;", "return a;"]
        ),
        "template <class Move>",
        *_method(
            "Message shuffled(Message message, Move move)",
            ["message.held = move(message.held);", *shuffles, "return message;"],
        ),
        *_method(
            f"bool apply({_AT_VERTEX}, Message message, bool exclusive)",
            [f"bool counts = message.held >> {DIRECT};", *writes, "return counts;"],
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
        "STRAIGHT": operator.test is not None,
        "WEIGHS": nodes.WEIGHT.name in reads,
        "NUMBERS_EDGES": nodes.EDGE.name in reads,
        "ASKS_PARENTS": asks_parents(operator),
    }
    return _struct(name, traits, members)


def _struct(head: str, traits: Mapping[str, bool], members: Iterable[str]) -> list[str]:
    constants = [f"static constexpr bool {name} = {int(flag)};" for name, flag in traits.items()]
    return [f"struct {head} {{", *indent([*constants, *members]), "};"]


def _method(head: str, body: Iterable[str]) -> list[str]:
    return [f"static DEVICE {head} {{", *indent(body), "}"]


def _returning(head: str, renderer: FunctionRenderer, routine: Routine | None) -> list[str]:
    """A method with one result, which is 1 if there is no such routine."""
    if routine is None:
        return _method(head, ["return 1;"])
    renderer.failure_value = "0"
    body = [*renderer.body(routine), f"return {renderer.expression(routine.results[0])};"]
    renderer.failure_value = ""
    return _method(head, body)
