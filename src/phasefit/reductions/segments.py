"""Proves that each row writes only its own segment of an array, as in a sparse matrix:

    for i in range(rows):
        for k in range(starts[i], starts[i + 1]):
            data[k] *= scale[i]

Row i touches the indices from B(i) up to B(i + 1), for some expression B that the loop does not
change. Those segments are disjoint if B never decreases. That depends on the data, so each row
checks it for its own two ends before it does anything else. A slice `data[starts[i]:starts[i + 1]]`
has the same form, with the slice's clamping as part of B.
"""

from collections import Counter
from collections.abc import Iterator

from phasefit.reductions.independence import Access, unwrapped
from phasefit.reductions.scopes import located
from phasefit.translate import ir
from phasefit.translate.assumptions import affine, whole
from phasefit.translate.ir import INT, Apply, Const, Expr, Var, predicate

Segment = tuple[Expr, Expr]  # The first index, and the one after the last.


def segment_checks(function: ir.Function, array: str, counter: str, name: str) -> ir.Block:
    """The checks that make an array's rows independent, or none if they do not have segments.

    `counter` is the row's number, and `name` is what messages call the array.
    """
    definitions, found = _definitions(function), {}
    for node, path in located(function.body):
        loops = [outer for outer, _ in path if isinstance(outer, ir.For)]
        for part in (node, *ir.subexpressions(node)):
            if isinstance(part, Access) and part.array == array:
                index = unwrapped(ir.substitute(part.indices[0], definitions))
                found[_segment(index, loops, definitions)] = node.where
    (segment, where), *others = found.items()
    if others or segment is None:
        return ()
    (first, end), row = segment, Var(INT, counter)
    written = {ir.target(node) for node in ir.walk(function.body)}
    following = ir.substitute(first, {row: whole("add", row, ir.integer(1))})
    if ir.reads(first) & written or _normalised(following) != _normalised(end):
        return ()
    ordered = predicate("less_equal", ir.integer(0), first), predicate("less_equal", first, end)
    problem = f"the segments of `{name}` must have starts that rise from 0, or rows could collide"
    return (
        *(
            ir.Check(where, test, IndexError, f"a segment of `{name}` has no start or no end")
            for test in dict.fromkeys([*_index_tests(first), *_index_tests(end)])
        ),
        ir.Check(where, predicate("bitwise_and", *ordered), ValueError, problem),
    )


def _definitions(function: ir.Function) -> dict[Expr, Expr]:
    """The value of each integer that is assigned in one place only, in terms of the others."""
    steps = list(ir.walk(function.body))
    writes = Counter([*map(ir.target, steps), *function.parameters])
    found: dict[Expr, Expr] = {}
    for node in steps:
        if isinstance(node, ir.Assign) and writes[node.name] == 1 and node.value.dtype.kind in "iu":
            found[Var(node.value.dtype, node.name)] = ir.substitute(node.value, found)
    return found


def _segment(index: Expr, loops: list[ir.For], definitions: dict[Expr, Expr]) -> Segment | None:
    """The range that an index sweeps, if it is a loop's counter or a slice's start plus one."""
    for loop in loops:
        position = Var(INT, loop.counter)
        start, stop = (ir.substitute(each, definitions) for each in (loop.start, loop.stop))
        if index == position and loop.step > 0:
            return start, stop
        match index, start, stop:
            case (
                Apply(_, "add", (first, offset)),
                Const(value=0),
                Apply(_, "max", (Apply(_, "subtract", (end, origin)), Const(value=0))),
            ) if (first, offset) == (origin, position) and loop.step > 0:
                return first, end
    return None


def _normalised(value: Expr) -> Expr:
    """An expression whose loads have their indices in one form, so that `i + 1 - 1` equals `i`."""
    if not isinstance(value, ir.Load):
        return ir.map_operands(value, _normalised)
    indices = []
    for terms, offset in (affine(unwrapped(index)) for index in value.indices):
        ordered = sorted(terms.items(), key=repr)
        products = (whole("multiply", _normalised(term), ir.integer(n)) for term, n in ordered)
        indices.append(whole("add", ir.integer(offset), *products))
    return ir.Load(value.dtype, value.array, tuple(indices))


def _index_tests(value: Expr) -> Iterator[Expr]:
    """The bounds checks of the loads in an expression, innermost first."""
    for operand in ir.operands(value):
        yield from _index_tests(operand)
    if isinstance(value, ir.Load):
        for axis, index in enumerate(value.indices):
            yield predicate("within", unwrapped(index), ir.Extent(INT, value.array, axis))
