"""A translated program: the translator's statements, and one more for each operator call."""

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

# A set is the number of the buffer that holds it. The driver leaves a call's operands in these.
EVERYONE = ir.integer(-1)
INPUT, RECEIVERS, OUTPUT = (Var(INT, f"call_{name}") for name in ("input", "receivers", "output"))
RESERVED = (INPUT, RECEIVERS, OUTPUT, NUM_VERTICES, NUM_EDGES, DIRECTED)

# The read-only arrays that a back end supplies, and the types as which they are read.
SET_SIZES, LEVEL_COUNTS, ORDER = "set_sizes", "level_counts", "order"
SUPPLIED = dict.fromkeys((SET_SIZES, LEVEL_COUNTS, ORDER), INT) | {
    f"{side}_{part}": FLOAT if part == "weights" else INT
    for side in ("out", "in")
    for part in ("offsets", "degrees", "neighbors", "weights")
}

SET, UNITE = "set", "unite"  # Kinds of write, beside the translator's operators and Combiners.
IDEMPOTENT = ("min", "max", "bitwise_or", "bitwise_and")


@dataclass(frozen=True)
class Storage(ir.Array):
    """An array that outlives an operator call."""

    # "vertex", "edge", "forest", "vertices" (a list of them), "table" (any other array),
    # "supplied", or "private": the memory behind `g.table()`, which an Allocate empties.
    scope: str
    width: int = 1


class Routine(NamedTuple):
    """An operator's function, with every helper inlined. It may read the driver's variables."""

    body: Block
    results: tuple[Expr, ...] = ()

    def statements(self) -> Iterator[ir.Stmt]:
        """Every statement, and then a Return of the results."""
        yield from ir.walk(self.body)
        yield ir.Return(ir.Location("", 0), self.results)

    def loads(self) -> Iterator[tuple[ir.Stmt, ir.Load]]:
        for statement in self.statements():
            for part in ir.subexpressions(statement):
                if isinstance(part, ir.Load):
                    yield statement, part

    def writes(self) -> list[ir.Store | ir.Accumulate]:
        """Those to arrays that the routine has not allocated itself."""
        statements = list(ir.walk(self.body))
        local = {node.array for node in statements if isinstance(node, ir.Allocate)}
        return [
            node
            for node in statements
            if isinstance(node, ir.Store | ir.Accumulate) and node.array not in local
        ]

    def reads(self) -> set[str]:
        return set().union(*map(ir.reads, self.statements()))


class Combiner(NamedTuple):
    """A program's own kind of update: `routine` combines two variables."""

    old: Var
    value: Var
    routine: Routine
    idempotent: bool


@dataclass(frozen=True)
class Send(ir.Accumulate):
    """An edge function's write at its receiver, which may put the receiver in the result."""

    own: bool = True  # All of the call's writes to this array are Sends.
    by_change: bool = False  # It counts only if it changes the value.

    @property
    def gathered(self) -> bool:
        """Whether a pull can keep the value in a register until the receiver's row ends."""
        return self.own and self.indices == (VERTEX,)


@dataclass(frozen=True)
class Swap(ir.Stmt):
    first: str
    second: str


@dataclass(frozen=True)
class Call(ir.Stmt):
    """The driver stops here, and goes on when the back end has run this operator."""

    number: int


@dataclass(frozen=True)
class Operator(ir.Stmt):
    operand: Expr  # A set, unless a subclass says otherwise.
    output: str | None = None  # The variable that gets the resulting set.

    @property
    def everyone(self) -> bool:
        return self.operand == EVERYONE

    @property
    def iterates(self) -> bool:
        """Whether a call counts as an iteration, for which the tuner chooses."""
        return False

    @property
    def stack(self) -> int | None:
        """The stack of levels that it changes."""
        return getattr(self, "levels", getattr(self, "visited", None))

    def routines(self) -> list[Routine]:
        return [value for value in vars(self).values() if isinstance(value, Routine)]

    def rewritten(self, change: Callable[[Routine], Routine]) -> "Operator":
        parts = {name: value for name, value in vars(self).items() if isinstance(value, Routine)}
        return replace(self, **{name: change(part) for name, part in parts.items()})  # type: ignore[arg-type]


@dataclass(frozen=True)
class Single(Operator):
    """The set of one vertex, which is the operand."""


@dataclass(frozen=True, kw_only=True)
class OnLevels(Operator):
    levels: int
    action: str  # "clear", "push" or "pop".


@dataclass(frozen=True, kw_only=True)
class VertexMap(Operator):
    """Map, filter (with an `output`) or reduce (into `totals`)."""

    function: Routine
    reduction: str = ""
    totals: tuple[Var, ...] = ()
    counted: bool = False  # The operand is a count instead, and INDEX runs up to it.
    heavy: bool = False  # It loops over edges.

    @property
    def iterates(self) -> bool:
        return self.heavy


@dataclass(frozen=True, kw_only=True)
class EdgeMap(Operator):
    function: Routine
    reverse: bool = False
    to: Expr | None = None
    visited: int | None = None
    priority: Routine | None = None
    goal: Routine | None = None  # The priority of one vertex. Those beyond it need not be released.

    # The rest is derived.
    guard: Routine | None = None  # Of VERTEX: where it is false, the function does nothing.
    # Where the function is straight-line code with conditional Sends: whether it would do anything.
    test: Routine | None = None
    settles: bool = False  # After one edge has written to a receiver, the others change nothing.
    idempotent: bool = False  # An edge may be taken twice.
    tolerant: bool = False  # The result may hold a vertex twice.
    asynchronous: bool = False  # The states on the way to the end depend on the schedule.
    # A map over the receivers that follows at once, and that a pull may do as each row ends.
    then: VertexMap | None = None
    # Arrays that have this value before and after the two, so that such a pull never stores them.
    transient: Mapping[str, Expr] = field(default_factory=dict)

    @property
    def iterates(self) -> bool:
        return True

    @property
    def sends(self) -> list[Send]:
        return [node for node in self.function.writes() if isinstance(node, Send)]

    @property
    def dense(self) -> bool:
        """Whether every edge of the graph is taken."""
        return self.everyone and self.to is None and self.visited is None

    @property
    def is_sum(self) -> bool:
        """Whether all that an edge does is to add one term at its receiver, without a branch."""
        return self.test is not None and [send.op for send in self.sends] == ["add"]

    @property
    def narrows(self) -> bool:
        """Whether a vertex that has been in a frontier is unlikely to receive again."""
        return self.visited is not None or (self.settles and self.guard is not None)

    def routines(self) -> list[Routine]:
        return super().routines() + (self.then.routines() if self.then else [])


def identity(op: str, dtype: np.dtype) -> ir.Const:
    """The value that changes nothing under "add", "min" or "max"."""
    if op == "add":
        return ir.Const(dtype, dtype.type(0).item())
    if dtype.kind == "f":
        return ir.Const(dtype, np.inf if op == "min" else -np.inf)
    return ir.Const(dtype, int(np.iinfo(dtype).max if op == "min" else np.iinfo(dtype).min))


def rewrite(block: Block, change: Callable[[ir.Stmt], Block]) -> Block:
    """A block with each statement replaced by any number of others, inner ones first."""
    return tuple(
        new
        for node in block
        for new in change(ir.map_blocks(node, lambda inner: rewrite(inner, change)))
    )


def operators_in(block: Block) -> list[Operator]:
    return [node for node in ir.walk(block) if isinstance(node, Operator)]
