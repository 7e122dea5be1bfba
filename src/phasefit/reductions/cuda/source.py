"""Assembles the CUDA C++ of a loop's kernels. They run in this order:

1. `begin` sets the totals to their identities.
2. `reduce` goes through the rows, and leaves a partial result for each block.
3. In a plan with a second pass, `sum0`, `sum1` and so on each apply one deferred update.
4. `combine` adds the partial results to the totals.
5. `merge` adds the totals to the reduction objects that are on the card.
"""

from collections.abc import Hashable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from phasefit.device import nvrtc
from phasefit.reductions.cuda.options import RESIDENT_THREADS, WARP
from phasefit.reductions.cuda.owners import SECOND_PASS_THREADS, BlockOwners, GridOwners
from phasefit.reductions.cuda.plan import PER_BLOCK, PER_THREAD, Accumulator, Plan, Storage, pitch
from phasefit.reductions.cuda.rows import RowRenderer, operator
from phasefit.reductions.cuda.run import NO_FAILURE
from phasefit.translate import c_type, ir
from phasefit.translate.cuda_source import indent

# The limit on static shared memory. Any more must be dynamic, and requested at the launch.
_STATIC_BYTES = 48 << 10
_ALIGNMENT = 16


class Parameter(NamedTuple):
    """A kernel's parameter, and the key under which the host finds its value."""

    declaration: str
    key: Hashable


# A launch takes `count` rows, whose counters begin at `start`. Earlier launches took `done` rows.
_CHUNK = [Parameter(f"int64_t {name}", ("chunk", name)) for name in ("count", "start", "done")]
_STATUS = Parameter("int64_t* status", ("status", ""))


class Source:
    """The kernels for a plan. `text` is the CUDA C++, and `parameters` lists each kernel's.

    A parameter's key is the name of one of the loop's arguments, or a pair of a role and a name.
    The array `status` has a word for the first failed check, and then an overflow flag for each
    object.
    """

    def __init__(self, plan: Plan) -> None:
        self.plan, self.loop = plan, plan.loop
        self.rows = RowRenderer(plan)
        self.name = self.rows.name
        self.accumulators = list(plan.accumulators.values())
        self.by_block = [each for each in self.accumulators if each.storage in PER_BLOCK]
        self.copied = [each for each in self.accumulators if each.storage != Storage.ATOMIC_GLOBAL]
        self.block_owners: list[BlockOwners] = []
        self.grid_owners: list[GridOwners] = []
        self._find_owners()
        self.parameters: dict[str, list[Parameter]] = {}
        self.dynamic_shared_bytes = 0
        self.text = "\n".join(self._lines()) + "\n"

    @property
    def reserved_registers(self) -> float:
        """The registers that a thread holds from one tile to the next."""
        own = (
            each.bytes(each.partial) for each in self.by_block if each.storage == Storage.REGISTERS
        )
        patches = (owners.kept_bytes for owners in self.block_owners)
        return self.plan.prefetched_words + (sum(own) + sum(patches)) / 4

    def _find_owners(self) -> None:
        plan, later = self.plan, RowRenderer(self.plan, second_pass=True)
        updates = [(deferred, node.flag) for node in plan.saves for deferred in node.updates]
        spare = plan.budget.patch_bytes
        for number, (deferred, flag) in enumerate(updates):
            if plan.second_pass:
                self.grid_owners.append(GridOwners(later, deferred, flag, f"sum{number}"))
            else:
                self.block_owners.append(
                    BlockOwners(self.rows, deferred, flag, f"update{number}", spare)
                )
                spare -= self.block_owners[-1].kept_bytes

    def _lines(self) -> Iterator[str]:
        plan = self.plan
        yield f"constexpr int THREADS = {plan.threads};"
        yield f"constexpr int TILE = {plan.tile_rows};"
        yield self.rows.header
        yield nvrtc.read_source(Path(__file__).with_name("reduce.cuh"))
        yield '#line 1 "generated.cu"'
        yield from (f"// {line}" for line in plan.describe())
        yield from (line for owners in self.block_owners for line in owners.table())
        yield from self._begin()
        yield from self._reduce()
        for owners in self.grid_owners:
            yield from self._second_pass(owners)
        yield from self._combine()
        yield from self._merge()

    def _begin(self) -> list[str]:
        parameters = [_STATUS]
        body = [
            f"rd::fill_grid<int64_t>(status, 1, {NO_FAILURE});",
            f"rd::fill_grid<int64_t>(status + 1, {len(self.accumulators)}, 0);",
        ]
        for each in self.accumulators:
            name, identity = self.name(each.name), self.rows.identity(each, each.wide)
            parameters += self._total(each)
            body.append(f"rd::fill_grid({name}, {name}size, {identity});")
            if each.storage == Storage.SECOND_PASS:
                parameters += self._partials(each)
                body.append(
                    f"rd::fill_grid({name}partials, {name}copies * {name}size, {identity});"
                )
        return self._kernel("begin", parameters, body)

    def _combine(self) -> list[str]:
        parameters, body = [], []
        for each in self.copied:
            name, size = self.name(each.name), each.bytes(np.dtype(np.uint8))
            parameters += [*self._total(each), *self._partials(each)]
            lanes = WARP if size <= 512 else 8 if size <= 8192 else 1
            arguments = f"{name}, {name}size, {name}partials, {name}copies"
            rest = f"{self.rows.identity(each, each.wide)}, {operator(each)}"
            body.append(f"rd::combine_copies<{lanes}>({arguments}, {rest});")
        return self._kernel("combine", parameters, body)

    def _merge(self) -> list[str]:
        parameters, body = [_STATUS], []
        for word, each in enumerate(self.accumulators, start=1):
            name = self.name(each.name)
            stored = Parameter(f"{self._type(each.name)}* {name}stored", each.name)
            parameters += [stored, *self._total(each)]
            rest = f"status + {word}, {operator(each)}"
            body.append(f"rd::merge({name}stored, {name}, {name}size, {rest});")
        return self._kernel("merge", parameters, body)

    def _total(self, each: Accumulator) -> list[Parameter]:
        name = self.name(each.name)
        return [
            Parameter(f"{c_type(each.wide)}* {name}", ("total", each.name)),
            Parameter(f"int64_t {name}size", ("size", each.name)),
        ]

    def _partials(self, each: Accumulator) -> list[Parameter]:
        name = self.name(each.name)
        return [
            Parameter(f"{c_type(each.wide)}* __restrict__ {name}partials", ("partials", each.name)),
            Parameter(f"int {name}copies", ("copies", each.name)),
        ]

    def _second_pass(self, owners: GridOwners) -> list[str]:
        shape = [
            Parameter("unsigned owners", ("owners", owners.label)),
            Parameter("int rows_each", ("rows each", owners.label)),
            Parameter("int64_t size", ("size", owners.accumulator.name)),
        ]
        parameters = [*_CHUNK, *shape, *self._arguments(), *self._saved_parameters("const ")]
        return self._kernel(owners.label, parameters, owners.lines(), SECOND_PASS_THREADS)

    def _reduce(self) -> list[str]:
        plan, parameters = self.plan, [*_CHUNK, _STATUS, *self._arguments()]
        parameters += self._saved_parameters("") if plan.second_pass else []
        for array in plan.transposed:
            declaration = f"{self._type(array)}* __restrict__ {self.name(array)}scratch"
            parameters.append(Parameter(declaration, ("scratch", array)))
        body = [
            *self._shared_memory(),
            *self._inputs(),
            *(line for each in self.by_block for line in self._open(each)),
            *(line for owners in self.block_owners for line in owners.registers()),
            "const int64_t stride = int64_t(gridDim.x) * TILE;",
            "int64_t first = int64_t(blockIdx.x) * TILE;",
            *self._fetch("first"),
            "__syncthreads();",
            "for (int tiles = 1; first < count; first += stride, tiles++) {",
            *indent(self._tile()),
            "}",
            "__syncthreads();",
            *(self._close(each) for each in self.by_block),
        ]
        return self._kernel("reduce", parameters, body)

    def _arguments(self) -> Iterator[Parameter]:
        """Yield the loop's own parameters. A reduction object is replaced by its sums' buffer."""
        for name in self.loop.function.parameters:
            first, *extents = self.rows.parameter(name)
            kind, each = self.loop.function.types[name], self.plan.accumulators.get(name)
            if each:
                yield self._partials(each)[0] if each in self.copied else self._total(each)[0]
            elif isinstance(kind, ir.Array):
                qualifier = "" if name in self.loop.outputs else "const "
                yield Parameter(qualifier + first.replace("* ", "* __restrict__ "), name)
            else:
                yield Parameter(first, name)
            shape = kind.shape if isinstance(kind, ir.Array) else ()
            axes = [axis for axis, size in enumerate(shape) if size is None]
            yield from map(Parameter, extents, [(f"extent {axis}", name) for axis in axes])

    def _saved_parameters(self, qualifier: str) -> list[Parameter]:
        return [
            Parameter(
                f"{qualifier}{c_type(dtype)}* __restrict__ {self.name(name)}", ("saved", name)
            )
            for name, (dtype, _) in self.plan.saved_operands().items()
        ]

    def _shared_arrays(self) -> Iterator[tuple[str, np.dtype, int]]:
        """Yield the name, type and length of every array in a block's shared memory."""
        plan, warps = self.plan, self.plan.threads // WARP
        for array in plan.shared_parameters:
            yield f"{self.name(array)}shared", self._dtype(array), self.loop.size(array) or 0
        for array in plan.staged:
            length = plan.tile_rows * pitch(plan.width(array))
            yield f"{self.name(array)}tile", self._dtype(array), length
        for array in plan.transposed:
            length = plan.threads * pitch(plan.strip(array))
            yield f"{self.name(array)}strips", self._dtype(array), length
        for saved, (dtype, length) in () if plan.second_pass else plan.saved_operands().items():
            yield self.name(saved), dtype, plan.tile_rows * length
        for each in self.by_block:
            name, size = self.name(each.name), each.size or 0
            if each.storage == Storage.THREAD_SHARED:
                yield f"{name}columns", each.partial, size * plan.threads
            if each.storage in PER_THREAD:
                yield f"{name}by_warp", each.wide, size * warps
            else:
                yield name, _summed_in(each), size

    def _shared_memory(self) -> Iterator[str]:
        """Declare the shared arrays.

        They are static as far as they fit, because the compiler then knows that they do not alias.
        """
        static_bytes = 0
        for name, dtype, length in sorted(self._shared_arrays(), key=lambda array: array[2]):
            kind, size = c_type(dtype), -(-length * dtype.itemsize // _ALIGNMENT) * _ALIGNMENT
            if static_bytes + size <= _STATIC_BYTES:
                static_bytes += size
                yield f"__shared__ __align__({_ALIGNMENT}) {kind} {name}[{length}];"
                continue
            if not self.dynamic_shared_bytes:
                yield f"extern __shared__ __align__({_ALIGNMENT}) unsigned char opted_in[];"
            place = f"opted_in + {self.dynamic_shared_bytes}"
            yield f"{kind}* const {name} = reinterpret_cast<{kind}*>({place});"
            self.dynamic_shared_bytes += size

    def _inputs(self) -> Iterator[str]:
        plan = self.plan
        for array in plan.shared_parameters:
            name = self.name(array)
            yield f"rd::copy({name}shared, {name}, {self.loop.size(array)});"
        for array in plan.staged:
            name, kind, width = self.name(array), self._type(array), plan.width(array)
            ahead = str(plan.prefetched_words > 0).lower()
            yield f"rd::Stage<{kind}, {width}, {pitch(width)}, TILE, {ahead}> {name}stage;"
        for array in plan.transposed:
            name, width = self.name(array), plan.width(array)
            yield f"{self._type(array)}* const {name}mine = rd::my_row<{width}>({name}scratch);"

    def _open(self, each: Accumulator) -> Iterator[str]:
        """Initialise the copy of an object that rows update, under the object's own name."""
        name, size, dtype = self.name(each.name), each.size, _summed_in(each)
        kind, identity = c_type(dtype), self.rows.identity(each, dtype)
        if each.storage == Storage.REGISTERS:
            yield f"{kind} {name}[{size}];"
        elif each.storage == Storage.THREAD_SHARED:
            yield f"{kind}* const {name} = {name}columns + threadIdx.x;"
        if each.storage in PER_THREAD:
            wide_identity = self.rows.identity(each, each.wide)
            yield f"rd::reset<{self._layout(each)}>({name}, {identity});"
            yield f"rd::fill({name}by_warp, {size} * rd::WARPS, {wide_identity});"
        else:
            yield f"rd::fill({name}, {size}, {identity});"

    def _close(self, each: Accumulator) -> str:
        """Return the statement that writes the block's partial result to global memory."""
        name = self.name(each.name)
        target = f"{name}partials + int64_t(blockIdx.x) * {each.size}"
        if each.storage in PER_THREAD:
            return f"rd::combine_warps<{each.size}>({target}, {name}by_warp, {operator(each)});"
        return f"rd::copy({target}, {name}, {each.size});"

    def _tile(self) -> Iterator[str]:
        """Yield the code for one tile: load the rows, run them, and apply the deferred updates."""
        plan, body = self.plan, self.plan.tiling.function.body
        yield "const int rows = rd::rows_from<TILE>(first, count);"
        yield "const bool last = first + stride >= count;"
        for array in plan.transposed:
            name, shape = self.name(array), f"{plan.width(array)}, {plan.strip(array)}"
            yield f"rd::transpose<{shape}>({name}mine, {name}strips, {name}, first, rows);"
        if plan.staged:
            yield from (f"{name}stage.commit({name}tile);" for name in map(self.name, plan.staged))
            yield "__syncthreads();"
            yield from self._fetch("first + stride")
        yield "const auto visit = [&](int row) {"
        yield from indent(f"{self.rows.saved(n.flag)} = false;" for n in plan.saves if n.flag)
        yield from indent(self.rows.declarations(body))
        yield from indent(["do {", *indent(self.rows.block(body)), "} while (false);"])
        yield "};"
        hoist = str(plan.parameters_fit_registers).lower()
        yield f"rd::for_my_rows<TILE, {hoist}>(rows, visit);"
        # Two updates of one object may give an element different owners, so a barrier parts them.
        updated = set(plan.accumulators)
        for owners in self.block_owners:
            if owners.accumulator.name in updated:
                updated.clear()
                yield "__syncthreads();"
            updated.add(owners.accumulator.name)
            yield from owners.lines()
        for each in self.by_block:
            if each.storage in PER_THREAD:
                yield f"if ({self.rows.flush_due(each, plan.rows_per_thread)}) {self._flush(each)}"
        if plan.staged or self.block_owners:
            yield "__syncthreads();"

    def _fetch(self, first: str) -> Iterator[str]:
        for name in map(self.name, self.plan.staged):
            yield f"{name}stage.fetch({name}, {first}, rd::rows_from<TILE>({first}, count));"

    def _flush(self, each: Accumulator) -> str:
        name, identity = self.name(each.name), self.rows.identity(each, each.partial)
        return (
            f"rd::flush<{self._layout(each)}>({name}, {identity}, {name}by_warp, {operator(each)});"
        )

    def _layout(self, each: Accumulator) -> str:
        return f"{each.size}, {'THREADS' if each.storage == Storage.THREAD_SHARED else 1}"

    def _dtype(self, array: str) -> np.dtype:
        return self.loop.array(array).dtype

    def _type(self, array: str) -> str:
        return c_type(self._dtype(array))

    def _kernel(
        self, name: str, parameters: list[Parameter], body: Iterable[str], threads: int = 0
    ) -> list[str]:
        self.parameters[name], threads = parameters, threads or self.plan.threads
        # The second bound limits the registers. Without one, ptxas spills to fit more blocks.
        blocks = RESIDENT_THREADS // threads if self.plan.budget.capped else 1
        head = f'extern "C" __global__ void __launch_bounds__({threads}, {blocks}) {name}('
        declarations = ",\n        ".join(each.declaration for each in parameters)
        return ["", head, f"        {declarations}) {{", *indent(body), "}"]


def _summed_in(each: Accumulator) -> np.dtype:
    return each.wide if each.storage == Storage.OWNED_SHARED else each.partial
