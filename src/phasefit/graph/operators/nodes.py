"""The IR of a graph program: the translator's statements, and one kind for each operator.

In an edge function `f(u, v)`, `u` is the *sender* and `v` the *receiver*. A back end may *push*, by
looping over the senders' outgoing edges, or *pull*, by looping over each receiver's incoming ones.
A pull needs no atomic operation at the receiver, since one thread handles all of its edges.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from phasefit.translate import ir
from phasefit.translate.ir import BOOL, FLOAT, INT, Block, Expr, Var

# The parameters of an operator's function. In an edge function, VERTEX is the receiver.
SENDER, VERTEX, EDGE, INDEX = (
    Var(INT, name, weak=True) for name in ("sender", "vertex", "edge", "index")
)
WEIGHT = Var(FLOAT, "weight", weak=True)
PARAMETERS = (SENDER, VERTEX, EDGE, INDEX, WEIGHT)

NUM_VERTICES, NUM_EDGES = (Var(INT, name, weak=True) for name in ("num_vertices", "num_edges"))
DIRECTED = Var(BOOL, "directed", weak=True)

# A set's value is the number of the buffer that holds it. The set of all vertices has no buffer.
EVERYONE = ir.integer(-1)
# The variables through which the driver passes an operator's sets to the back end.
INPUT, RECEIVERS, OUTPUT = (Var(INT, f"call_{name}") for name in ("input", "receivers", "output"))
RESERVED = (INPUT, RECEIVERS, OUTPUT, NUM_VERTICES, NUM_EDGES, DIRECTED)

# The read-only arrays that a back end supplies, and the types as which they are read.
SET_SIZES, LEVEL_COUNTS, ORDER = "set_sizes", "level_counts", "order"
SUPPLIED = dict.fromkeys((SET_SIZES, LEVEL_COUNTS, ORDER), INT) | {
    f"{side}_{part}": FLOAT if part == "weights" else INT
    for side in ("out", "in")
    for part in ("offsets", "degrees", "neighbors", "weights")
}

SET, UNITE = "set", "unite"  # Kinds of write: a plain store, and a union in a forest.
IDEMPOTENT = ("min", "max", "bitwise_or", "bitwise_and")


@dataclass(frozen=True)
class Storage(ir.Array):
    """An array that outlives an operator call."""

    # "vertex", "edge"  `width` values for each vertex, or for each stored edge
    # "forest"          the parents of a union-find forest
    # "vertices"        a list of vertices that the caller gives
    # "table"           any other array that the caller gives, or a global one
    # "supplied"        one of SUPPLIED
    # "private"         the memory behind `g.table()`, which an Allocate clears
    scope: str
    width: int = 1


class Routine(NamedTuple):
    """An operator's function, with every helper inlined. It may read the driver's variables."""

    body: Block
    results: tuple[Expr, ...] = ()

    def statements(self) -> Iterator[ir.Stmt]:
        """Yield every statement, nested ones too, and then a Return of the results."""
        yield from ir.walk(self.body)
        yield ir.Return(ir.Location("", 0), self.results)

    def loads(self) -> Iterator[tuple[ir.Stmt, ir.Load]]:
        """Yield each load, with the statement that it is part of."""
        for statement in self.statements():
            for part in ir.subexpressions(statement):
                if isinstance(part, ir.Load):
                    yield statement, part

    def writes(self) -> list[ir.Store | ir.Accumulate]:
        """Return the stores and updates, except those to the routine's own local arrays."""
        statements = list(ir.walk(self.body))
        local = {node.array for node in statements if isinstance(node, ir.Allocate)}
        return [
            node
            for node in statements
            if isinstance(node, ir.Store | ir.Accumulate) and node.array not in local
        ]

    def reads(self) -> set[str]:
        """Return the names of the variables and arrays that it reads."""
        return set().union(*map(ir.reads, self.statements()))


class Combiner(NamedTuple):
    """A user-defined update from `g.combine`. `routine` combines `old` and `value`."""

    old: Var
    value: Var
    routine: Routine
    idempotent: bool


@dataclass(frozen=True)
class Send(ir.Accumulate):
    """An edge function's write at its receiver, which may add the receiver to the call's result."""

    own: bool = True  # The call writes this array only at receivers.
    by_change: bool = False  # The receiver joins the result only if its value changes.

    @property
    def gathered(self) -> bool:
        """Whether a pull can keep the value in a register until the receiver's last edge."""
        return self.own and self.indices == (VERTEX,)


@dataclass(frozen=True)
class Swap(ir.Stmt):
    """Exchanges the memory of two arrays."""

    first: str
    second: str


@dataclass(frozen=True)
class Call(ir.Stmt):
    """Suspends the driver until the back end has run the operator with this number."""

    number: int


@dataclass(frozen=True)
class Operator(ir.Stmt):
    """A call of an operator, before `flattening` replaces it by a Call."""

    operand: Expr  # A set, unless a subclass says otherwise.
    output: str | None = None  # The variable that gets the resulting set.

    @property
    def everyone(self) -> bool:
        """Whether it runs on the set of all vertices."""
        return self.operand == EVERYONE

    @property
    def iterates(self) -> bool:
        """Whether a call is an iteration: it walks edges, so the autotuner schedules it."""
        return False

    @property
    def stack(self) -> int | None:
        """The number of the stack of levels that it changes, if any."""
        return getattr(self, "levels", getattr(self, "visited", None))

    def routines(self) -> list[Routine]:
        return [value for value in vars(self).values() if isinstance(value, Routine)]

    def rewritten(self, change: Callable[[Routine], Routine]) -> "Operator":
        """Return a copy with `change` applied to each of its own routines."""
        parts = {name: value for name, value in vars(self).items() if isinstance(value, Routine)}
        return replace(self, **{name: change(part) for name, part in parts.items()})  # type: ignore[arg-type]


@dataclass(frozen=True)
class Single(Operator):
    """Makes the set of one vertex, which is the operand."""


@dataclass(frozen=True, kw_only=True)
class OnLevels(Operator):
    """Clears a stack of levels, pushes the operand on it, or pops a set from it."""

    levels: int
    action: str  # "clear", "push" or "pop".


@dataclass(frozen=True, kw_only=True)
class VertexMap(Operator):
    """Calls a function on each vertex, as a map, a filter (`output`) or a reduction (`totals`)."""

    function: Routine
    reduction: str = ""
    totals: tuple[Var, ...] = ()
    counted: bool = False  # The operand is a number n, and INDEX runs over range(n).
    heavy: bool = False  # The function loops over its vertex's edges.

    @property
    def iterates(self) -> bool:
        return self.heavy


@dataclass(frozen=True, kw_only=True)
class EdgeMap(Operator):
    """Calls a function on each edge that leaves the operand. The options are `g.edge_map`'s."""

    function: Routine
    reverse: bool = False
    to: Expr | None = None
    visited: int | None = None
    priority: Routine | None = None
    goal: Routine | None = None  # Gives the goal's priority. Vertices with a higher one may wait.

    # Set by `races`.
    settles: bool = False  # After one edge has written to a receiver, the others change nothing.
    idempotent: bool = False  # Calling the function twice on an edge does no harm.
    # Set by `driver_passes`.
    tolerant: bool = False  # The result may hold a vertex twice.
    asynchronous: bool = False  # Senders may send their newest values, in a loop to a fixed point.
    # Set by `predication`.
    guard: Routine | None = None  # A condition on VERTEX. If false, the function does nothing.
    test: Routine | None = None  # Tells, without a branch, whether an edge would have an effect.
    # Set by `fusion`.
    then: VertexMap | None = None  # The vertex map over the receivers that was fused with it.
    # The arrays that hold a constant before and after the pair, so a fused pull never stores them.
    transient: Mapping[str, Expr] = field(default_factory=dict)

    @property
    def iterates(self) -> bool:
        return True

    @property
    def sends(self) -> list[Send]:
        return [node for node in self.function.writes() if isinstance(node, Send)]

    @property
    def dense(self) -> bool:
        """Whether it visits every edge of the graph."""
        return self.everyone and self.to is None and self.visited is None

    @property
    def is_sum(self) -> bool:
        """Whether all that an edge does is to add one term at its receiver, without a branch."""
        return self.test is not None and [send.op for send in self.sends] == ["add"]

    @property
    def narrows(self) -> bool:
        """Whether past frontiers are unlikely to receive again, so the unvisited set shrinks."""
        return self.visited is not None or (self.settles and self.guard is not None)

    def routines(self) -> list[Routine]:
        return super().routines() + (self.then.routines() if self.then else [])


def identity(op: str, dtype: np.dtype) -> ir.Const:
    """Return the identity element of "add", "min" or "max" for a type."""
    if op == "add":
        return ir.Const(dtype, dtype.type(0).item())
    if dtype.kind == "f":
        return ir.Const(dtype, np.inf if op == "min" else -np.inf)
    return ir.Const(dtype, int(np.iinfo(dtype).max if op == "min" else np.iinfo(dtype).min))


def rewrite(block: Block, change: Callable[[ir.Stmt], Block]) -> Block:
    """Replace each statement by the statements that `change` returns for it, inner ones first."""
    return tuple(
        new
        for node in block
        for new in change(ir.map_blocks(node, lambda inner: rewrite(inner, change)))
    )


def operators_in(block: Block) -> list[Operator]:
    return [node for node in ir.walk(block) if isinstance(node, Operator)]
