"""Runs a job on the GPU. The host only launches the kernel and reads the start of its State."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, cast

import numpy as np

from phasefit import progress
from phasefit.device.arrays import DeviceArray
from phasefit.device.base import Gpu, Launch
from phasefit.graph.backend import TRACE_RECORD, Job
from phasefit.graph.cuda import source, trees, workspace
from phasefit.graph.cuda.device_graph import DeviceGraph
from phasefit.graph.schedule.patterns import CANDIDATES, PER_ITERATION

# Values of Phase in state.cuh.
_START, _FINISHED = 0, 2
_STATUS_WORDS = 3  # State begins with the phase, the iteration and a failure, and then the Frame.
_FUSION, _LAUNCH = PER_ITERATION.index("fusion"), CANDIDATES["cuda"]["fusion"].index("launch")

_ITERATIONS_PER_LAUNCH = 2**16  # Between launches, Python can be interrupted.
_TRACE_CHUNK = 1024
_MOST_LAUNCHES_AHEAD = 32
_EDGES_PER_THREAD = 4  # A smaller graph gets fewer blocks, whose barrier is quicker.


class Run:
    """Implements `backend.Run`. The arrays get their initial values in the first launch."""

    def __init__(self, gpu: Gpu, job: Job) -> None:
        self._gpu, self._job = gpu, job
        code, layout = job.code, job.layout
        weights = layout.rows.outgoing.weights if code.reads_weights else None
        self._kernel = gpu.compile(source.of_program(code, getattr(weights, "dtype", None)))["run"]

        nodes = trees.pack_nodes(job.policy.tables)
        self._threads = int(job.choices["block_size"])
        self._shared_bytes = self._threads * source.SHARED_BYTES_PER_THREAD
        self._shared_bytes += nodes.nbytes if len(nodes) <= source.MOST_SHARED_NODES else 0
        vertices, edges = layout.rows.num_vertices, layout.num_edges
        self._blocks = min(
            gpu.resident_blocks(self._kernel, self._threads, self._shared_bytes),
            -(-max(vertices, edges // _EDGES_PER_THREAD, 1) // self._threads),
        )

        on_card, extents = DeviceGraph(gpu, layout, code), workspace.extents(job, self._blocks)
        needed = sum(extent.nbytes for extent in extents.values() if extent)
        gpu.require(needed + on_card.missing_bytes(), f"{code.name} on this graph")
        graph = on_card.arguments()
        self._arrays = {}
        for name, values in job.inputs.items():
            kept = values is layout.rows.ids and name not in {*code.written, *code.results}
            self._arrays[f"array {name}"] = on_card.ids() if kept else gpu.upload(values.ravel())
        for name, extent in extents.items():
            if extent and name not in self._arrays:
                self._arrays[name] = gpu.empty(*extent)

        self._status = np.zeros(source.control_bytes(code) // 8, np.int64)
        self._frame[:] = job.frame()
        for name in code.arrays:
            self._frame[code.slots[name]] = self._arrays[f"array {name}"].address
        gpu.upload(self._status.view(np.uint8), out=self._arrays["control"])

        self._arguments: tuple[object, ...] = (
            *(vertices, edges, *graph, *map(self._arrays.get, extents)),
            *(job.window, gpu.upload(job.features), gpu.upload(nodes)),
        )
        self._tree_sizes = len(nodes), len(job.policy.tables.roots)
        self._script = gpu.upload(trees.pack_choices(job.policy.tables.script))
        self._first_launch = self._prepare(self._script, _ITERATIONS_PER_LAUNCH, None)

    @property
    def finished(self) -> bool:
        if self._phase == _START:
            self._run(self._prepare(self._script, 0, None), 0)
        return self._phase == _FINISHED

    def finish(self) -> None:
        self._run(self._first_launch, _ITERATIONS_PER_LAUNCH)
        while self._phase != _FINISHED:
            progress.report(self._iteration, "iterations")
            end = self._iteration + _ITERATIONS_PER_LAUNCH
            self._run(self._prepare(self._script, end, None), end)

    def advance(self, iterations: int, choice: np.ndarray | None = None) -> np.ndarray:
        gpu, records = self._gpu, [np.empty(0, TRACE_RECORD)]
        script = self._script if choice is None else gpu.upload(trees.pack_choices(choice[None]))
        trace = gpu.empty(min(iterations, _TRACE_CHUNK), TRACE_RECORD)
        last = self._iteration + iterations
        while self._phase != _FINISHED and (first := self._iteration) < last:
            end = min(first + len(trace), last)
            self._run(self._prepare(script, end, trace), end)
            records.append(gpu.download(trace[: self._iteration - first]))
        traced = np.concatenate(records, dtype=TRACE_RECORD)
        if (relaunched := traced["choice"][:, _FUSION] == _LAUNCH).any():
            traced["seconds"][relaunched] += self._launch_s
        return traced

    def snapshot(self) -> object:
        return {name: self._gpu.copy(array) for name, array in self._arrays.items()}, self._status

    def restore(self, snapshot: object) -> None:
        copies, self._status = cast(tuple[Any, np.ndarray], snapshot)
        for name, copy in copies.items():
            self._gpu.copy(copy, out=self._arrays[name])

    def result(self) -> Any:
        return self._answer(self._gpu.download)

    def result_on_device(self) -> Any:
        return self._answer(self._gpu.export)

    def _answer(self, fetch: Callable[[DeviceArray], Any]) -> Any:
        job, arrays = self._job, {}
        if self._phase != _FINISHED:
            self.finish()
        for name in job.code.arrays.keys() & job.code.results:
            array = self._arrays.get(f"restored {name}", self._arrays[f"array {name}"])
            if f"restored {name}" not in self._arrays and name in job.code.swapped:
                places = {self._arrays[f"array {each}"].address: each for each in job.code.swapped}
                last = places[int(self._frame[job.code.slots[name]])]
                array = self._arrays[f"array {last}"] if array.size else array
            arrays[name] = fetch(array.reshape(*job.shape(name)))
        return job.answer(self._frame, arrays)

    @property
    def _phase(self) -> int:
        return int(self._status[0])

    @property
    def _iteration(self) -> int:
        return int(self._status[1])

    @property
    def _frame(self) -> np.ndarray:
        return self._status[_STATUS_WORDS:][: len(self._job.code.slots)]

    @cached_property
    def _launch_s(self) -> float:
        """The seconds that an empty launch takes.

        The kernel's own clock misses this cost, so it is added to the traces that the tuner reads.
        """
        idle = self._prepare(self._script, 0, None)
        return min(self._gpu.time(lambda: self._gpu.submit(idle)) for _ in range(2))

    def _prepare(self, script: DeviceArray, end: int, trace: DeviceArray | None) -> Launch:
        arguments = *self._arguments, script, *self._tree_sizes, len(script)
        timed = trace is not None or self._job.policy.reads_times
        arguments += timed, self._iteration, end, trace
        options: dict[str, Any] = {"shared_bytes": self._shared_bytes, "cooperative": True}
        return self._gpu.prepare(self._kernel, self._blocks, self._threads, *arguments, **options)

    def _run(self, launch: Launch, end: int) -> None:
        """Repeat a launch until the run finishes or reaches iteration `end`.

        The kernel returns early under fusion=launch. A launch with nothing left to do returns at
        once, so the host can queue several before it reads the state, and doubles their number each
        time.
        """
        words = _STATUS_WORDS + len(self._job.code.slots)
        ahead, status = 1, self._arrays["control"].view(np.int64)[:words]
        while self._phase == _START or (self._phase != _FINISHED and self._iteration < end):
            for _ in range(ahead):
                self._gpu.submit(launch)
            self._status = self._gpu.download(status)
            if failure := int(self._status[2]):
                raise self._job.failure(failure)
            ahead = min(2 * ahead, _MOST_LAUNCHES_AHEAD, end - self._iteration)
