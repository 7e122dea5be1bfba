"""Runs a job on the CPU.

The whole run happens in compiled code, which returns to Python only to have a missing kernel
compiled, to report progress or an error, or when the tuner asks for a few iterations at a time.
"""

import ctypes
import functools
from typing import Any, NamedTuple

import numpy as np

from phasefit import progress
from phasefit.graph.backend import TRACE_RECORD, Job
from phasefit.graph.cpu import driver, interrupts, pool, team, vertex_operators
from phasefit.graph.cpu.choices import DIRECTION, PATTERN_COUNT
from phasefit.graph.cpu.compiling import Compiled, address
from phasefit.graph.cpu.kernels import Kernels, Shape
from phasefit.graph.cpu.workspace import SHARED_ROUTINES, address_of, routine_for
from phasefit.graph.operators.nodes import EdgeMap
from phasefit.graph.programs import Program
from phasefit.graph.schedule.features import THREADS
from phasefit.graph.schedule.patterns import CANDIDATES

_DIRECTIONS = CANDIDATES["cpu"]["direction"]
_TRACE_BATCH = 4096


class _Snapshot(NamedTuple):
    arrays: list[np.ndarray]


class CpuRun:
    """See `backend.Run`."""

    def __init__(self, job: Job) -> None:
        self._job, code = job, job.code
        serial = job.policy.fixed.get("fusion") == "serial"
        self._space = space = pool.take(job, 1 if serial else int(job.features.item(THREADS)))
        self._state = space.state
        space.attach(job)

        # The arrays that are not the workspace's: arguments, and results that are made in place.
        arrays: dict[str, np.ndarray] = {}
        self._arrays = arrays
        for name, given in job.inputs.items():
            arrays[name] = given.copy() if name in code.written or name in code.results else given
        for name in space.direct_results:
            arrays[name] = np.empty(job.shape(name), code.arrays[name].dtype)
        for name, array in arrays.items():
            space.frame[code.slots[name]] = address_of(array)

    @property
    def finished(self) -> bool:
        self._drive(0)
        return bool(self._state.finished)

    def finish(self) -> None:
        state = self._state
        if not state.finished:  # A short run is over before a progress bar could be set up.
            state.budget = -1
            self._enter(driver.drive)
        if state.failure or not state.finished:
            with progress.if_slow(self._job.code.name):
                self._attend()
                self._drive(-1)

    def advance(self, iterations: int, choice: np.ndarray | None = None) -> np.ndarray:
        state, parts = self._state, [np.empty(0, TRACE_RECORD)]
        script = state.script, state.script_length
        if choice is not None:
            choice = np.ascontiguousarray(choice, np.int32)
            state.script, state.script_length = address_of(choice), 1
        try:
            while iterations > 0 and not state.finished:
                trace = np.empty(min(iterations, _TRACE_BATCH), TRACE_RECORD)
                state.trace, state.tracing, state.traced = address_of(trace), 1, 0
                self._drive(len(trace))
                parts.append(trace[: state.traced])
                iterations -= len(trace)
        finally:
            state.tracing = 0
            state.script, state.script_length = script
        return np.concatenate(parts, dtype=TRACE_RECORD)

    def snapshot(self) -> _Snapshot:
        return _Snapshot([array.copy() for array in self._changing()])

    def restore(self, snapshot: object) -> None:
        assert isinstance(snapshot, _Snapshot)
        for array, saved in zip(self._changing(), snapshot.arrays, strict=True):
            array[:] = saved

    def result(self) -> Any:
        self.finish()
        job, space, arrays = self._job, self._space, self._arrays
        if job.layout.rank is not None or job.code.swapped:
            names = job.code.arrays.keys() & job.code.results
            arrays = {name: self._returned(name) for name in names}
        answer = job.answer(space.frame, arrays)
        del self._space, self._state  # They now belong to the next run.
        pool.give_back(job, space)
        return answer

    result_on_device = result

    def _returned(self, name: str) -> np.ndarray:
        """An array's last contents, in the graph's order and in memory that the caller may keep."""
        job, state = self._job, self._state
        place = self._space.frame[job.code.slots[name]]
        reorders = job.layout.rank is not None and job.code.arrays[name].scope == "vertex"
        if not reorders and name not in job.code.swapped:
            return self._arrays[name]
        result = np.empty(job.shape(name), job.code.dtype(name))
        if reorders:
            state.source, state.destination = place, address_of(result)
            state.item_bytes = result.strides[0]
            self._enter(vertex_operators.restore_order)
        else:
            ctypes.memmove(address_of(result), place, result.nbytes)
        return result

    def _changing(self) -> list[np.ndarray]:
        written = self._job.code.written
        return [*self._space.changing, *(a for name, a in self._arrays.items() if name in written)]

    def _drive(self, iterations: int) -> None:
        """Run until the end, or until the iteration after so many more."""
        state, operators = self._state, self._job.code.operators
        state.budget = iterations
        while not state.finished:
            self._enter(driver.drive)
            self._attend()
            if not state.finished and not state.budget and operators[state.call - 1].iterates:
                return

    def _enter(self, routine: Compiled) -> None:
        space = self._space
        if space.worker_count == 1:
            _callable(routine)(space.addresses["state"])
            return
        with team.mailboxes(space.worker_count) as self._state.mailboxes:
            _callable(routine)(space.addresses["state"])

    def _attend(self) -> None:
        """Do what compiled code has returned for: raise its error, or load what it lacks."""
        state = self._state
        if state.error_type:
            interrupts.raise_kept(state)
        if state.failure:
            raise self._job.failure(state.failure)
        progress.report(state.iteration, "iterations")
        if state.lacks_kernel:
            state.lacks_kernel, number = 0, state.call - 1
            choice = self._space.parts["choices"].data.cast("i")[number * PATTERN_COUNT :]
            self._space.load_direction(self._job, number, _DIRECTIONS[choice[DIRECTION]])


def build(program: Program) -> None:
    """Compile every routine of this program's schedules, for graphs of the usual types."""
    routines = [driver.drive, team.serve, team.dismiss, *SHARED_ROUTINES.values()]
    routines += [vertex_operators.gather, vertex_operators.restore_order]
    for code in program.usual_variant().methods.values():
        routines += map(routine_for, code.operators)
        weights = (None, np.dtype(np.float32))[: 1 + code.reads_weights]
        for weight in weights:
            kernels = Kernels.of(code, Shape(wide=False, weight=weight))
            for number, operator in enumerate(code.operators):
                if isinstance(operator, EdgeMap):
                    for direction in _DIRECTIONS[: 1 + bool(operator.sends)]:
                        kernels.of_direction(number, direction)
    for routine in routines:
        address(routine)


@functools.cache
def _callable(routine: Compiled) -> Any:
    """ctypes lets go of the interpreter's lock while it runs."""
    return ctypes.CFUNCTYPE(None, ctypes.c_void_p)(address(routine))
