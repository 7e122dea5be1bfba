"""Assembles a loop's three kernels.

`begin` sets the totals to their identities. `reduce` goes through rows and leaves a partial result
for each block, and `combine` adds those to the totals. The last two run for each chunk of rows.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path

from phasefit.device import nvrtc
from phasefit.reductions.cuda.owners import SiteRenderer
from phasefit.reductions.cuda.plan import OWNED, PER_THREAD, Accumulator, Home, Plan, pitch
from phasefit.reductions.cuda.rows import RowRenderer, operator
from phasefit.translate import c_type, ir
from phasefit.translate.render import indent

NO_FAILURE = 2**63 - 1
# The registers in which a thread may keep patches from one tile to the next.
_KEPT_BYTES = 256


class Source:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.loop = plan, plan.loop
        self.rows = RowRenderer(plan)
        self.name = self.rows.name
        self.accumulators = list(plan.accumulators.values())
        self.by_block = [each for each in self.accumulators if each.home != Home.ATOMIC_GLOBAL]
        self.per_thread = [each for each in self.accumulators if each.home in PER_THREAD]
        waiting = [(site, node.flag) for node in plan.handovers for site in node.sites]
        self.sites: list[SiteRenderer] = []
        for number, (site, flag) in enumerate(waiting):
            spare = _KEPT_BYTES - sum(earlier.kept_bytes for earlier in self.sites)
            self.sites.append(SiteRenderer(self.rows, site, flag, f"site{number}", spare))

    def text(self) -> str:
        plan = self.plan
        lines = [
            f"constexpr int THREADS = {plan.threads};",
            f"constexpr int TILE = {plan.tile_rows};",
            self.rows.header,
            nvrtc.read_source(Path(__file__).with_name("reduce.cuh")),
            '#line 1 "generated.cu"',
            *(f"// {line}" for line in plan.describe()),
            *(line for site in self.sites for line in site.table()),
            *self._begin(),
            *self._reduce(),
            *self._combine(),
        ]
        return "\n".join(lines) + "\n"

    def _begin(self) -> list[str]:
        parameters, body = (
            ["int64_t* failure"],
            [f"rd::fill_grid<int64_t>(failure, 1, {NO_FAILURE});"],
        )
        for each in self.accumulators:
            name = self.name(each.name)
            parameters += [f"{c_type(each.wide)}* {name}", f"int64_t {name}size"]
            body += [f"rd::fill_grid({name}, {name}size, {self.rows.identity(each, each.wide)});"]
        return _kernel("begin", parameters, body)

    def _combine(self) -> list[str]:
        parameters, body = ["int blocks"], []
        for each in self.by_block:
            name, wide = self.name(each.name), c_type(each.wide)
            parameters += [f"{wide}* {name}", f"const {wide}* {name}partials"]
            rest = f"{self.rows.identity(each, each.wide)}, {operator(each)}"
            body += [f"rd::combine_blocks<{each.size}>({name}, {name}partials, blocks, {rest});"]
        return _kernel("combine", parameters, body)

    def _reduce(self) -> list[str]:
        """Row r of `count` has the counter `start + r`, and `done` rows came before."""
        parameters = [
            "int64_t count",
            "int64_t start",
            "int64_t done",
            "int64_t* failure",
        ]
        parameters += [
            part for name in self.loop.function.parameters for part in self._parameter(name)
        ]
        body = [
            *self._shared_inputs(),
            *(line for each in self.by_block for line in self._open(each)),
            *(line for site in self.sites for line in site.registers()),
            "const int64_t stride = int64_t(gridDim.x) * TILE;",
            "int64_t first = int64_t(blockIdx.x) * TILE;",
            *self._fetch("first"),
            "__syncthreads();",
            "for (int tiles = 1; first < count; first += stride, tiles++) {",
            *indent(self._tile()),
            "}",
            "__syncthreads();",
            *(line for each in self.by_block for line in self._close(each)),
        ]
        return _kernel("reduce", parameters, body)

    def _parameter(self, name: str) -> list[str]:
        first, *extents = self.rows.parameter(name)
        if each := self.plan.accumulators.get(name):
            suffix = "partials" if each in self.by_block else ""
            first = f"{c_type(each.wide)}* __restrict__ {self.name(name)}{suffix}"
        elif isinstance(self.loop.function.types[name], ir.Array):
            first = "const " * (name not in self.loop.outputs) + first.replace(
                "* ", "* __restrict__ "
            )
        return [first, *extents]

    def _shared_inputs(self) -> Iterator[str]:
        plan = self.plan
        for array in plan.shared_parameters:
            name, size = self.name(array), self.loop.size(array)
            yield f"__shared__ __align__(16) {self._type(array)} {name}shared[{size}];"
            yield f"rd::copy({name}shared, {name}, {size});"
        for array in plan.staged:
            name, kind, width = self.name(array), self._type(array), plan.width(array)
            ahead = str(plan.prefetches).lower()
            yield f"__shared__ {kind} {name}tile[TILE * {pitch(width)}];"
            yield f"rd::Stage<{kind}, {width}, {pitch(width)}, TILE, {ahead}> {name}stage;"
        for node in plan.handovers:
            if node.flag:
                yield f"__shared__ bool {node.flag}[TILE];"
            for saved, value in node.values.items():
                yield f"__shared__ {c_type(value.dtype)} {self.name(saved)}[TILE];"
            for saved, array in node.arrays.items():
                length = pitch(self.loop.size(array) or 0)
                yield f"__shared__ {self._type(array)} {self.name(saved)}[TILE * {length}];"

    def _open(self, each: Accumulator) -> Iterator[str]:
        """Declare the copy that rows update, under the object's own name."""
        name, size = self.name(each.name), each.size
        dtype = each.wide if each.home in OWNED else each.partial
        kind, identity = c_type(dtype), self.rows.identity(each, dtype)
        if each.home == Home.REGISTERS:
            yield f"{kind} {name}[{size}];"
        elif each.home == Home.COLUMNS:
            yield f"__shared__ {kind} {name}columns[{size} * THREADS];"
            yield f"{kind}* const {name} = {name}columns + threadIdx.x;"
        elif each.home == Home.OWNED_GLOBAL:
            yield f"{kind}* const {name} = {self._block_partial(each)};"
        else:
            yield f"__shared__ {kind} {name}[{size}];"
        if each.home in PER_THREAD:
            slots = f"{size} * rd::WARPS"
            yield f"rd::reset<{self._layout(each)}>({name}, {identity});"
            yield f"__shared__ {c_type(each.wide)} {name}by_warp[{slots}];"
            yield f"rd::fill({name}by_warp, {slots}, {self.rows.identity(each, each.wide)});"
        else:
            yield f"rd::fill({name}, {size}, {identity});"

    def _close(self, each: Accumulator) -> Iterator[str]:
        name, target = self.name(each.name), self._block_partial(each)
        if each in self.per_thread:
            yield f"rd::combine_warps<{each.size}>({target}, {name}by_warp, {operator(each)});"
        elif each.home != Home.OWNED_GLOBAL:
            yield f"rd::copy({target}, {name}, {each.size});"

    def _tile(self) -> Iterator[str]:
        plan = self.plan
        yield "const int rows = rd::rows_from<TILE>(first, count);"
        yield "const bool last = first + stride >= count;"
        if plan.staged:
            yield from (f"{name}stage.commit({name}tile);" for name in map(self.name, plan.staged))
            yield "__syncthreads();"
            yield from self._fetch("first + stride")
        yield "const auto visit = [&](int row) {"
        yield from indent(f"{node.flag}[row] = false;" for node in plan.handovers if node.flag)
        yield from indent(self.rows.declarations(plan.body))
        yield from indent(["do {", *indent(self.rows.block(plan.body)), "} while (false);"])
        yield "};"
        hoist = str(plan.parameters_fit_registers).lower()
        yield f"rd::for_my_rows<TILE, {hoist}>(rows, visit);"
        # Two sites of one object may give an element different owners.
        updated = set(plan.accumulators)
        for site in self.sites:
            if site.accumulator.name in updated:
                updated.clear()
                yield "__syncthreads();"
            updated.add(site.accumulator.name)
            yield from site.lines()
        for each in self.per_thread:
            due = self.rows.drain_due(each, plan.rows_per_thread)
            yield f"if ({due}) {self._drain(each)}"
        if plan.staged or self.sites:
            yield "__syncthreads();"

    def _fetch(self, first: str) -> Iterator[str]:
        for name in map(self.name, self.plan.staged):
            yield f"{name}stage.fetch({name}, {first}, rd::rows_from<TILE>({first}, count));"

    def _drain(self, each: Accumulator) -> str:
        name, identity = self.name(each.name), self.rows.identity(each, each.partial)
        return (
            f"rd::drain<{self._layout(each)}>({name}, {identity}, {name}by_warp, {operator(each)});"
        )

    def _layout(self, each: Accumulator) -> str:
        return f"{each.size}, {'THREADS' if each.home == Home.COLUMNS else 1}"

    def _block_partial(self, each: Accumulator) -> str:
        return f"{self.name(each.name)}partials + int64_t(blockIdx.x) * {each.size}"

    def _type(self, array: str) -> str:
        return c_type(self.loop.array(array).dtype)


def _kernel(name: str, parameters: Iterable[str], body: Iterable[str]) -> list[str]:
    # Without the second bound, the assembler spills registers to make room for more blocks.
    head = f'extern "C" __global__ void __launch_bounds__(THREADS, 1) {name}('
    return ["", head, "        " + ",\n        ".join(parameters) + ") {", *indent(body), "}"]
