"""The innermost loops of the distance kernels, in explicit vectors, for calling from numba.

The centres are packed into *panels*. `panels[p, j]` holds column j of a few centres side by side,
one in each SIMD lane. A row's value is broadcast to all lanes, so rows can be read where they lie,
and a tile of eight rows shares each load from the panel. The sums stay in registers throughout.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from phasefit.translate.llvm import native

intrinsic: Any = extending.intrinsic

TILE_ROWS = 8
REGISTER_BYTES = native.host().vector_bytes
# A tile's sums take half of the registers.
PANEL_BYTES = REGISTER_BYTES * native.host().registers // (2 * TILE_ROWS)
NARROWEST_PANEL_BYTES = min(32, REGISTER_BYTES)

_INDEX, _LANE = ir.IntType(64), ir.IntType(32)
_PAGE_BYTES = 4096
_FUSED = ("contract",)


def _tile(term: Callable[..., Any], prefetches: bool) -> Any:
    """An intrinsic that sums `term(value, centre)` over some columns, for one tile and one panel.

    It takes `matrix[rows[first : first + 8], start:stop]` and `panels[panel]`, of which `used`
    lanes hold centres. The sums go to that panel's columns of `squares[first : first + 8]`, and are
    added to what is there unless `start` is 0. With `prefetches`, the next tile's rows are fetched
    meanwhile, for the processor does not foresee eight short streams.
    """

    @intrinsic
    def tile(
        _: Any,
        matrix: Any,
        rows: Any,
        first: Any,
        start: Any,
        stop: Any,
        panels: Any,
        panel: Any,
        used: Any,
        squares: Any,
    ) -> Any:
        def generate(code: _Code, *arguments: Any) -> None:
            matrix, rows, first, start, stop, panels, panel, used, squares = arguments
            builder = code.builder
            places = [builder.add(first, _INDEX(n)) for n in range(TILE_ROWS)]
            numbers = [builder.load(rows.address(place)) for place in places]
            column = builder.mul(panel, panels.shape[2])
            # Rows of a page or more would push each other out of the cache, and need no help.
            is_short = builder.icmp_signed(
                "<", stop, _INDEX(8 * _PAGE_BYTES // code.dtype.bitwidth)
            )
            fetched = builder.add(first, builder.select(is_short, _INDEX(TILE_ROWS), _INDEX(0)))
            for lanes in code.each_width(used):
                sums = [code.variable(lanes.constant(0)) for _ in places]
                with cgutils.for_range(builder, stop, start) as loop:
                    centres = lanes.load(panels.address(panel, loop.index, _INDEX(0)))
                    if prefetches:  # Each row in turn, eight columns at a time.
                        turn = builder.and_(loop.index, _INDEX(TILE_ROWS - 1))
                        ahead = builder.load(rows.address(builder.add(fetched, turn)))
                        code.prefetch(matrix.address(ahead, loop.index))
                    for number, total in zip(numbers, sums, strict=True):
                        value = lanes.broadcast(matrix.read(number, loop.index))
                        code.add_to(total, term(builder, value, centres))
                with builder.if_then(builder.icmp_signed(">", start, _INDEX(0))):
                    for place, total in zip(places, sums, strict=True):
                        code.add_to(total, lanes.load(squares.address(place, column)))
                for place, total in zip(places, sums, strict=True):
                    lanes.store(builder.load(total), squares.address(place, column))

        kinds = matrix, rows, *[types.intp] * 3, panels, types.intp, types.intp, squares
        return types.none(*kinds), _generator(generate, squares.dtype)

    return tile


def _squared_difference(builder: ir.IRBuilder, value: Any, centres: Any) -> Any:
    difference = builder.fsub(value, centres)
    return builder.fmul(difference, difference, flags=_FUSED)


def _product(builder: ir.IRBuilder, value: Any, centres: Any) -> Any:
    return builder.fmul(value, centres, flags=_FUSED)


tile_of_differences = _tile(_squared_difference, prefetches=True)
tile_of_products = _tile(_product, prefetches=False)


@intrinsic
def sparse_products(
    _: Any,
    values: Any,
    columns: Any,
    start: Any,
    stop: Any,
    panels: Any,
    panel: Any,
    used: Any,
    squares: Any,
    place: Any,
) -> Any:
    """As `tile_of_products` for one sparse row, followed by a 1, into `squares[place]`."""

    def generate(code: _Code, *arguments: Any) -> None:
        values, columns, start, stop, panels, panel, used, squares, place = arguments
        builder = code.builder
        last = builder.sub(panels.shape[1], _INDEX(1))
        for lanes in code.each_width(used):
            total = code.variable(lanes.load(panels.address(panel, last, _INDEX(0))))
            with cgutils.for_range(builder, stop, start) as loop:
                column = builder.sext(builder.load(columns.address(loop.index)), _INDEX)
                centres = lanes.load(panels.address(panel, column, _INDEX(0)))
                value = lanes.broadcast(values.read(loop.index))
                code.add_to(total, _product(builder, value, centres))
            first = builder.mul(panel, panels.shape[2])
            lanes.store(builder.load(total), squares.address(place, first))

    whole = types.intp
    kinds = values, columns, whole, whole, panels, whole, whole, squares, whole
    return types.none(*kinds), _generator(generate, squares.dtype)


@intrinsic
def two_least(_: Any, squares: Any, first: Any, count: Any, found: Any) -> Any:
    """For each row n of the tile at `first`, look through `squares[n, :count]`.

    `found[:, n]` becomes the least value, the next least, and the index of the least. The rows of
    `squares` must be padded with infinity to whole registers, and those of `found` by a register.
    """

    def generate(code: _Code, squares: _Array, first: Any, count: Any, found: _Array) -> None:
        builder, lanes = code.builder, _Lanes(code, REGISTER_BYTES)
        infinity, step = lanes.constant(math.inf), _INDEX(lanes.count)
        places, leaders = [builder.add(first, _INDEX(n)) for n in range(TILE_ROWS)], []
        # First each lane of each row finds its own two least, for as many rows as fit in registers.
        for group in (places[: TILE_ROWS // 2], places[TILE_ROWS // 2 :]):
            starts = [
                (lanes.load(squares.address(n, _INDEX(0))), infinity, lanes.numbers())
                for n in group
            ]
            kept = [[*map(code.variable, start)] for start in starts]
            indices = code.variable(lanes.numbers())
            with cgutils.for_range_slice(builder, step, count, step) as (k, _):
                code.add_to(indices, lanes.constant(lanes.count))
                for n, variables in zip(group, kept, strict=True):
                    new = lanes.load(squares.address(n, k)), None, builder.load(indices)
                    merged = _merged(code, [*map(builder.load, variables)], new)
                    for value, variable in zip(merged, variables, strict=True):
                        builder.store(value, variable)
            leaders += [[*map(builder.load, variables)] for variables in kept]
        # Then neighbouring lanes are merged, two vectors into one, until each row has one lane.
        for _ in range(lanes.count.bit_length() - 1):
            pairs = zip(leaders[::2], leaders[1::2] or leaders, strict=True)
            halves = (zip(*map(lanes.unzip, *pair), strict=True) for pair in pairs)
            leaders = [_merged(code, evens, odds) for evens, odds in halves]
        for n, vectors in enumerate(leaders):
            for kind, vector in enumerate(vectors):
                lanes.store(vector, found.address(_INDEX(kind), places[n * lanes.count]))

    return types.none(squares, types.intp, types.intp, found), _generator(generate, squares.dtype)


def _merged(code: "_Code", one: Sequence[Any], other: Sequence[Any]) -> list[Any]:
    """The least, the next least and the least's index, from two such triples."""
    second = code.minimum(code.if_less(one[0], other[0], other[0], one[0]), one[1])
    second = second if other[1] is None else code.minimum(other[1], second)
    index = code.if_less(other[0], one[0], other[2], one[2])
    return [code.minimum(other[0], one[0]), second, index]


@intrinsic
def add_shortfalls(
    _: Any, squares: Any, rows: Any, count: Any, limits: Any, weights: Any, totals: Any, masks: Any
) -> Any:
    """Compare `squares[:rows, :count]` with each row's limit.

    Where `squares[n, k]` is below `limits[n]`, `weights[n]` times the difference is added to
    `totals[k]`, and bit k is set in `masks[n]`. `squares` and `totals` are padded to whole vectors.
    """

    def generate(code: _Code, *arguments: Any) -> None:
        squares, rows, count, limits, weights, totals, masks = arguments
        builder, lanes = code.builder, _Lanes(code, NARROWEST_PANEL_BYTES)
        with cgutils.for_range_slice(builder, _INDEX(0), count, _INDEX(lanes.count)) as (k, _):
            total = code.variable(lanes.constant(0))
            with cgutils.for_range(builder, rows) as loop:
                n = loop.index
                values, limit = lanes.load(squares.address(n, k)), lanes.broadcast(limits.read(n))
                is_below = builder.fcmp_ordered("<", values, limit)
                shortfall = builder.select(is_below, builder.fsub(limit, values), lanes.constant(0))
                code.add_to(total, _product(builder, lanes.broadcast(weights.read(n)), shortfall))
                bits = builder.zext(builder.bitcast(is_below, ir.IntType(lanes.count)), _INDEX)
                mask = builder.or_(builder.load(masks.address(n)), builder.shl(bits, k))
                builder.store(mask, masks.address(n))
            lanes.store(builder.load(total), totals.address(k))

    kinds = squares, types.intp, types.intp, limits, weights, totals, masks
    return types.none(*kinds), _generator(generate, squares.dtype)


def _generator(generate: Callable[..., Any], dtype: Any) -> Callable[..., Any]:
    """Adapt `generate(code, *arguments)` to numba's protocol for intrinsics."""

    def adapted(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        code = _Code(context, builder, dtype)
        arguments = [
            _Array(code, kind, value) if isinstance(kind, types.Array) else value
            for kind, value in zip(signature.args, values, strict=True)
        ]
        generate(code, *arguments)
        return context.get_dummy_value()

    return adapted


class _Code:
    """The function being generated, whose arithmetic has the type `dtype`."""

    def __init__(self, context: Any, builder: ir.IRBuilder, dtype: Any) -> None:
        self.context, self.builder, self.dtype = context, builder, dtype

    def each_width(self, used: Any) -> Iterator["_Lanes"]:
        """Generate a branch for each width of vector. The narrowest with `used` lanes runs."""
        builder, size = self.builder, NARROWEST_PANEL_BYTES
        end = builder.append_basic_block()
        while size < PANEL_BYTES:
            lanes = _Lanes(self, size)
            with builder.if_then(builder.icmp_signed("<=", used, _INDEX(lanes.count))):
                yield lanes
                builder.branch(end)
            size *= 2
        yield _Lanes(self, size)
        builder.branch(end)
        builder.position_at_end(end)

    def variable(self, value: Any) -> Any:
        return cgutils.alloca_once_value(self.builder, value)

    def add_to(self, variable: Any, value: Any) -> None:
        builder = self.builder
        builder.store(builder.fadd(builder.load(variable), value, flags=_FUSED), variable)

    def prefetch(self, address: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _LANE, _LANE, _LANE])
        function = cgutils.get_or_insert_function(self.builder.module, kind, "llvm.prefetch.p0")
        address = self.builder.bitcast(address, cgutils.voidptr_t)
        self.builder.call(function, [address, _LANE(0), _LANE(3), _LANE(1)])  # To read soon.

    def if_less(self, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
        return self.builder.select(self.builder.fcmp_ordered("<", left, right), then, otherwise)

    def minimum(self, left: Any, right: Any) -> Any:
        return self.if_less(left, right, left, right)


class _Array:
    """A numba array argument, of any layout."""

    def __init__(self, code: _Code, kind: Any, value: Any) -> None:
        self._code, self._kind = code, kind
        self._array = code.context.make_array(kind)(code.context, code.builder, value)
        self.shape = cgutils.unpack_tuple(code.builder, self._array.shape)

    def address(self, *indices: Any) -> Any:
        code = self._code
        return cgutils.get_item_pointer(
            code.context, code.builder, self._kind, self._array, list(indices)
        )

    def read(self, *indices: Any) -> Any:
        """An element, converted to the type of the arithmetic."""
        code = self._code
        value = code.builder.load(self.address(*indices), align=1)
        return code.context.cast(code.builder, value, self._kind.dtype, code.dtype)


class _Lanes:
    """Vectors of `size` bytes."""

    def __init__(self, code: _Code, size: int) -> None:
        self._code, self._builder = code, code.builder
        self.count = 8 * size // code.dtype.bitwidth
        self._type = ir.VectorType(code.context.get_value_type(code.dtype), self.count)

    def constant(self, value: float) -> Any:
        return self._type([float(value)] * self.count)

    def numbers(self) -> Any:
        return self._type([float(lane) for lane in range(self.count)])

    def load(self, address: Any) -> Any:
        return self._builder.load(self._builder.bitcast(address, self._type.as_pointer()), align=1)

    def store(self, vector: Any, address: Any) -> None:
        pointer = self._builder.bitcast(address, self._type.as_pointer())
        self._builder.store(vector, pointer, align=1)

    def broadcast(self, value: Any) -> Any:
        vector = self._builder.insert_element(self._type(ir.Undefined), value, _LANE(0))
        return self._shuffled(vector, vector, [0] * self.count)

    def unzip(self, left: Any, right: Any) -> list[Any]:
        """The even lanes of both vectors, and the odd ones."""
        return [self._shuffled(left, right, [*range(n, 2 * self.count, 2)]) for n in (0, 1)]

    def _shuffled(self, left: Any, right: Any, lanes: list[int]) -> Any:
        return self._builder.shuffle_vector(left, right, ir.VectorType(_LANE, self.count)(lanes))
