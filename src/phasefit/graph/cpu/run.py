"""A job on the CPU: it fills in a state record, and compiles what the driver finds missing."""

import ctypes
import functools
import itertools
from typing import Any, NamedTuple

import numpy as np

from phasefit import progress
from phasefit.graph.backend import TRACE_RECORD, Job
from phasefit.graph.cpu import driver, interrupts, team, vertex_operators
from phasefit.graph.cpu.balance import BALANCERS
from phasefit.graph.cpu.choices import BALANCE, DIRECTION, PATTERN_COUNT
from phasefit.graph.cpu.compiling import Compiled, address
from phasefit.graph.cpu.kernels import Kernels, Shape
from phasefit.graph.cpu.workspace import SHARED_ROUTINES, Workspace, address_of, routine_for
from phasefit.graph.operators.nodes import EdgeMap
from phasefit.graph.programs import Program
from phasefit.graph.schedule.features import THREADS
from phasefit.graph.schedule.patterns import CANDIDATES
from phasefit.graph.schedule.policy import Policy

_DIRECTIONS = CANDIDATES["cpu"]["direction"]
_TRACE_BATCH = 4096


class _Snapshot(NamedTuple):
    arrays: list[np.ndarray]


class CpuRun:
    """See `backend.Run`."""

    def __init__(self, job: Job) -> None:
        self._job, code = job, job.code
        serial = job.policy.fixed.get("fusion") == "serial"
        workers = 1 if serial else int(job.features[THREADS])
        # Runs on other Python threads find the pool empty, and make workspaces of their own.
        key = "cpu", code.name, job.choices.get("method"), workers
        self._pool = job.layout.cache.setdefault(key, [])
        try:
            self._space = self._pool.pop()
        except IndexError:
            self._space = Workspace(job, workers)
        if self._space.code is not code:
            self._space = Workspace(job, workers)
        self._space.reset()
        self._state = state = self._space.state

        # The arrays that are not the workspace's: arguments, and results that are made in place.
        self._arrays = {
            name: job.inputs[name].copy() if name in code.written or name in code.results
            else job.inputs[name]
            for name in job.inputs
        }  # fmt: skip
        frame = job.frame()
        for name in code.arrays:
            if name in self._space.own:
                frame[code.slots[name]] = self._space.addresses[f"array {name}"]
                continue
            if name not in self._arrays:
                self._arrays[name] = np.empty(job.shape(name), code.dtype(name))
            frame[code.slots[name]] = address_of(self._arrays[name])
        self._space.frame[:] = frame

        state.features, state.chunk = address_of(job.features), int(job.choices["chunk"])
        state.first_window = job.window
        for name, value in _table_fields(job.policy).items():
            setattr(state, name, value)

    @property
    def finished(self) -> bool:
        self._drive(0)
        return bool(self._state.finished)

    def finish(self) -> None:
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
        code = self._job.code
        arrays = {name: self._returned(name) for name in code.results if name in code.arrays}
        answer = self._job.answer(self._space.frame, arrays)
        self._pool.append(self._space)
        del self._space, self._state  # They now belong to the next run.
        return answer

    result_on_device = result

    def _returned(self, name: str) -> np.ndarray:
        """An array's last contents, in the graph's order and in memory that the caller may keep."""
        job, state = self._job, self._state
        place = int(self._space.frame[job.code.slots[name]])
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
            if state.error_type:
                interrupts.raise_kept(state)
            if state.failure:
                raise self._job.failure(state.failure)
            progress.report(state.iteration, "iterations")
            if state.finished or not operators[state.call - 1].iterates:
                continue
            if not state.budget:
                return
            self._load_chosen(state.call - 1)

    def _enter(self, routine: Compiled) -> None:
        with team.mailboxes(self._state.worker_count) as self._state.mailboxes:
            _callable(routine)(self._space.addresses["state"])

    def _load_chosen(self, number: int) -> None:
        choice = self._space.parts["choices"].view(np.int32)[number * PATTERN_COUNT :]
        if self._state.lacks_kernel:
            self._state.lacks_kernel = 0
            self._space.load_direction(self._job, number, _DIRECTIONS[choice[DIRECTION]])
            if self._state.parallel:
                self._space.load_balancer(choice[BALANCE])


def build(program: Program) -> None:
    """Compile every routine of this program's schedules, for graphs of the usual types."""
    routines = [driver.drive, team.serve, team.dismiss, *SHARED_ROUTINES.values()]
    routines += [vertex_operators.gather, vertex_operators.restore_order]
    routines += [task for tasks in BALANCERS.values() for task in tasks if task]
    for code in program.usual_variant().methods.values():
        routines += map(routine_for, code.operators)
        weights = (None, np.dtype(np.float32))[: 1 + code.reads_weights]
        raggedness = {False, any(each.dense for each in code.edge_maps)}
        for weight, ragged in itertools.product(weights, raggedness):
            kernels = Kernels.of(code, Shape(wide=False, weight=weight, ragged=ragged))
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


@functools.lru_cache(maxsize=256)
def _table_fields(policy: Policy) -> dict[str, int]:
    tables = policy.tables
    return {name: address_of(array) for name, array in tables._asdict().items()} | {
        "root_count": len(tables.roots),
        "script_length": len(tables.script),
        "timing": policy.reads_times,
        "adapts": policy.adapts and "fusion" not in policy.fixed,
    }
