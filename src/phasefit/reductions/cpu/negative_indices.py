"""Makes an index from data cost one comparison in scalar code, where it would cost five steps.

The IR checks `within(k, n)` and then reads at `wrap(k, n)`. Indices are hardly ever negative, so
this pass tests for 0 <= k < n, as one unsigned comparison, and leaves the rest to a rare branch:

    index = k
    if unsigned(k) >= unsigned(n):
        check within(k, n)
        index = k + n
"""

import functools
import itertools

import numpy as np

from phasefit.translate import ir
from phasefit.translate.assumptions import whole
from phasefit.translate.ir import INT, Apply, Block, Expr

RARELY = "rarely"  # An operator that hands on its condition, and says that it is seldom true.

_UNSIGNED = np.dtype(np.uint64)


def with_rare_wrapping(body: Block) -> Block:
    """The same statements, with each index check in the form above."""
    numbers = itertools.count()

    def rewritten(block: Block, known: dict[Expr, Expr]) -> Block:
        result: list[ir.Stmt] = []
        for original in block:
            changed = set(map(ir.target, ir.walk((original,))))
            after = {wrap: var for wrap, var in known.items() if changed.isdisjoint(ir.reads(wrap))}
            node = ir.map_operands(original, functools.partial(_replaced, known=known))
            match original, node:
                case ir.Check(_, Apply(_, "within", spelt)), ir.Check(where, Apply(_, _, (k, n))):
                    index = after[whole("wrap", *spelt)] = ir.Var(INT, f"index.{next(numbers)}")
                    outside = ir.predicate(
                        "greater_equal", *(ir.Cast(_UNSIGNED, v) for v in (k, n))
                    )
                    wrap = ir.Assign(where, index.name, whole("add", k, n))
                    result.append(ir.Assign(where, index.name, k))
                    result.append(ir.If(where, ir.predicate(RARELY, outside), (node, wrap)))
                case _:
                    result.append(ir.map_blocks(node, functools.partial(rewritten, known=after)))
            known = after
        return tuple(result)

    return rewritten(body, {})


def _replaced(value: Expr, known: dict[Expr, Expr]) -> Expr:
    return known.get(value) or ir.map_operands(value, functools.partial(_replaced, known=known))
