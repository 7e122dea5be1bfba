"""One execution of one loop: finding its analysis and kernel, running it, merging its totals."""

import functools
import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from phasefit import device
from phasefit.device.arrays import DeviceArray
from phasefit.errors import InputError
from phasefit.reductions.cuda.run import Run
from phasefit.reductions.loop import Kernel, RowError
from phasefit.reductions.specialisations import LoopCache, Options, Specialisation
from phasefit.translate import ir
from phasefit.translate.pairs import PARTS

if TYPE_CHECKING:
    from phasefit.reductions.cuda.kernel import CudaKernel


class Call:
    """A loop, with the values that the function's variables have when it is reached."""

    def __init__(
        self,
        cache: LoopCache,
        specialisation: Specialisation,
        values: Mapping[str, Any],
        variables: Mapping[str, Any],
    ) -> None:
        self.cache, self.source_loop, self.variables = cache, cache.source_loop, variables
        self._specialisation, self.iterations, self.rows = (
            specialisation,
            specialisation.iterations,
            specialisation.rows,
        )
        self.lowered, self.analysis = lowered, analysis = (
            specialisation.lowered,
            specialisation.analysis,
        )
        self._values = lowered.with_replacements(values)
        self.arguments = lowered.arguments(self._values)
        specialisation.check_writes(self.arguments)
        for name in analysis.scalars:
            self.arguments[name] = np.array([self.arguments[name]], analysis.loop.array(name).dtype)
        for name, (shadow, _) in analysis.shadows.items():
            self.arguments[shadow] = self.arguments[name].astype(ir.FLOAT)
        for follower, _ in analysis.exact.values():
            total = analysis.totals[follower]
            self.arguments[follower] = np.array([total.identity], total.dtype)

    def kernel(self, target: str, options: Options) -> Kernel:
        return self.cache.kernel(self.analysis.loop, target, options)

    def run(self, target: str, options: Options) -> tuple[Any, ...]:
        """Run the loop and update its objects. Returns the carried variables' new values."""
        if target == "cpu":
            return self.finish(self.totals(target, options))
        try:
            run = self._start_on_gpu(options)
            totals = run.totals()
        except RowError as error:
            raise self._in_row(error) from None
        results = self.finish(totals)
        for name in run.merge():
            self._warn_of_overflow(name, stacklevel=5)
        device.gpu().give_back(map(self.arguments.__getitem__, self._specialisation.on_card))
        return results

    def enqueue(self, options: Options) -> tuple[Any, ...]:
        """`run` on the GPU without waiting. The carried variables stay there, as 0-d arrays."""
        gpu = device.gpu()
        if self._specialisation.writes_on_host:
            return self.run("cuda", options)
        for name in self.analysis.scalars:
            self.arguments[name] = gpu.full(1, self.arguments[name][0], self.arguments[name].dtype)
        self._start_on_gpu(options, scalars_on_card=True).merge()
        return tuple(
            gpu.export(self.arguments[inner])[0]
            if (inner := self.lowered.parameters[name]) in self.analysis.scalars
            else self._result(name)
            for name in self.source_loop.carried
        )

    def _start_on_gpu(self, options: Options, scalars_on_card: bool = False) -> Run:
        gpu, known = device.gpu(), self._specialisation.workspaces
        key = gpu, id(gpu.properties), repr(options) if options else "", scalars_on_card
        workspace = known.get(key)
        if workspace is None:
            kernel = cast("CudaKernel", self.kernel("cuda", options))
            workspace = known[key] = kernel.workspace(self.arguments, self.rows)
        return Run(workspace, self.arguments)

    def totals(self, target: str, options: Options) -> dict[str, np.ndarray]:
        """Run the loop. Its reduction objects are not yet touched."""
        if target == "cpu":
            for name in self.lowered.arrays:
                if isinstance(self.arguments[name], DeviceArray):
                    spelt = self.lowered.user_names[name]
                    raise InputError(
                        f"`{spelt}` is on the GPU. Use device='cuda', or copy it back."
                    )
        try:
            return self.kernel(target, options).run(self.arguments, self.rows)
        except RowError as error:
            raise self._in_row(error) from None

    def _in_row(self, error: RowError) -> Exception:
        row = self.iterations[error.row - self.rows.start]
        return _failure(error.check, f" in iteration {row}")

    def finish(
        self, totals: Mapping[str, np.ndarray], ran_elsewhere: bool = False
    ) -> tuple[Any, ...]:
        """Merge totals into the reduction objects, and give the carried variables' new values."""
        analysis = self.analysis
        for name, (shadow, check) in analysis.shadows.items():
            size = analysis.totals[shadow].combine(self.arguments[shadow], totals[shadow])
            if not abs(size[0]) < 2.0**63:
                raise _failure(check, f", over all of `{analysis.user_names[name]}`")
        for name, total in totals.items():
            self._merge(name, total)
        value_of = self._result if self.rows or ran_elsewhere else self.variables.__getitem__
        return tuple(map(value_of, self.source_loop.carried))

    def _merge(self, name: str, total: np.ndarray) -> None:
        stored, rule = self.arguments[name], self.analysis.totals[name]
        array = device.gpu().download(stored) if isinstance(stored, DeviceArray) else stored
        if array.dtype.kind in "iu" and array.dtype != total.dtype:
            array[...] = rule.combine(array, total, out=total)
            if (array != total).any():
                self._warn_of_overflow(name, stacklevel=7)
        else:
            rule.combine(array, total, out=array)
        if isinstance(stored, DeviceArray):
            device.gpu().upload(array, stored)

    def _warn_of_overflow(self, name: str, stacklevel: int) -> None:
        message = f"`{self.analysis.user_names[name]}` overflowed {self.arguments[name].dtype}"
        warnings.warn(message, RuntimeWarning, stacklevel=stacklevel)

    def _result(self, name: str) -> Any:
        lowered, inner = self.lowered, self.lowered.parameters.get(name, "")
        if name in lowered.replaced:
            array = self._values[name]
            return device.gpu().export(array) if isinstance(array, DeviceArray) else array
        if inner in self.analysis.exact:
            return self._exact_extreme(self.variables[name], inner)
        if inner in self.analysis.scalars:
            value = self.arguments[inner][0]
        elif inner in lowered.complex and inner not in self.arguments:
            parts = [np.ravel(self.arguments[f"{inner}.{part}"])[0] for part in PARTS]
            dtype = lowered.function.types[f"{inner}.real"]
            value = np.array(parts, dtype).view(np.result_type(dtype, 1j))[0]
        else:
            return self.variables[name]
        return value.item() if inner in lowered.weak else value

    def _exact_extreme(self, start: Any, inner: str) -> Any:
        follower, kind = self.analysis.exact[inner]
        total, found = self.analysis.totals[follower], self.arguments[follower][0]
        if found == total.identity and self.arguments[inner][0] == start:
            return start
        found = found.item() if kind.weak else kind.dtype.type(found)
        return min(start, found) if total.op == "min" else max(start, found)


def _failure(check: ir.Check, when: str) -> Exception:
    first, *rest = check.message.split(". ", 1)
    text = ". ".join([f"{check.where.file}, line {check.where.line}: {first}{when}", *rest])
    return _input_error(check.error, text)


@functools.cache
def _also_input_error(error: Any) -> type[Exception]:
    """What the plain function raises, as a ValueError too, like all errors about input."""
    if issubclass(InputError, error):
        return InputError
    members = {"__reduce__": lambda self: (_input_error, (error, *self.args))}
    return type(error.__name__, (InputError, error), members)


def _input_error(error: Any, *args: Any) -> Exception:
    return _also_input_error(error)(*args)
