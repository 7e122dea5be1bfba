"""One execution of one loop: finding its analysis and kernel, running it, merging its totals."""

import functools
import warnings
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from phasefit import device
from phasefit.device.arrays import DeviceArray
from phasefit.errors import InputError
from phasefit.reductions import arguments as given
from phasefit.reductions.analysis import Analysis, Draft, Sizes
from phasefit.reductions.loop import Kernel, Loop, RowError
from phasefit.reductions.outline import Site
from phasefit.translate import ir

Options = Mapping[str, Any]


class Variants:
    """The forms of one loop that have been met so far."""

    def __init__(self, site: Site) -> None:
        self.site = site
        self._drafts: dict[Hashable, tuple[Draft, dict[Sizes, Analysis], object]] = {}
        self._kernels: dict[Hashable, Kernel] = {}

    def draft(self, values: Mapping[str, Any]) -> tuple[Draft, dict[Sizes, Analysis]]:
        key = tuple((name, given.signature(value)) for name, value in values.items())
        found = self._drafts.get(key)
        if not found or not all(capture.is_current() for capture in found[0].captures):
            kinds = {name: given.kind(value) for name, value in values.items()}
            # The kinds keep alive those objects whose ids are in the key.
            found = self._drafts[key] = Draft(self.site, kinds), {}, kinds
        return found[:2]

    def kernel(self, loop: Loop, target: str, options: Options) -> Kernel:
        key = loop, target, repr(options)
        if key not in self._kernels:
            self._kernels[key] = _back_end(target)(loop, options)
        return self._kernels[key]


def _back_end(target: str) -> Any:
    if target == "cuda":
        from phasefit.reductions.cuda.kernel import CudaKernel

        return CudaKernel
    from phasefit.reductions.cpu.kernel import CpuKernel

    return CpuKernel


class Call:
    """A loop, with the values that the function's variables have when it is reached."""

    def __init__(self, variants: Variants, rows: range, variables: Mapping[str, Any]) -> None:
        self.variants, self.site, self.variables = variants, variants.site, variables
        self._require_starting_values()
        values = {n: given.adopt(n, variables[n]) for n in self.site.inputs if n in variables}
        draft, analyses = variants.draft(values)
        self.draft = draft
        self.arguments = {inner: values[name] for name, inner in draft.parameters.items()}
        self.arguments |= draft.captured
        self.iterations = rows if rows.step > 0 else rows[::-1]
        sizes = draft.sizes(self.arguments, self.iterations)
        if sizes not in analyses:
            analyses[sizes] = Analysis(draft, sizes)
        self.analysis = analysis = analyses[sizes]
        self.rows = self.iterations if sizes.step == 1 else range(len(rows))
        arrays = {name: self.arguments[name] for name in draft.arrays}
        given.check_writes(arrays, draft.written & arrays.keys(), draft.spelling, draft.where)
        for name in analysis.scalars:
            self.arguments[name] = np.full(1, self.arguments[name], analysis.loop.array(name).dtype)
        for name, (shadow, _) in analysis.shadows.items():
            self.arguments[shadow] = self.arguments[name].astype(ir.FLOAT)

    def _require_starting_values(self) -> None:
        for name in self.site.carried:
            if name not in self.variables:
                where = self.site.source.at(self.site.first_reads[name])
                raise where.refuse(
                    f"`{name}` may be read here with a value that an earlier iteration left",
                    "Set it in every iteration before it is used; to accumulate it, set it "
                    "before the loop.",
                )

    def kernel(self, target: str, options: Options) -> Kernel:
        return self.variants.kernel(self.analysis.loop, target, options)

    def totals(self, target: str, options: Options) -> dict[str, np.ndarray]:
        """Run the loop. Its reduction objects are not yet touched."""
        if target == "cpu":
            for name in self.draft.arrays:
                if isinstance(self.arguments[name], DeviceArray):
                    spelt = self.draft.spelling[name]
                    raise InputError(
                        f"`{spelt}` is on the GPU. Use device='cuda', or copy it back."
                    )
        try:
            return self.kernel(target, options).run(self.arguments, self.rows)
        except RowError as error:
            row = self.iterations[error.row - self.rows.start]
            raise _failure(error.check, f" in iteration {row}") from None

    def finish(
        self, totals: Mapping[str, np.ndarray], ran_elsewhere: bool = False
    ) -> tuple[Any, ...]:
        """Merge totals into the reduction objects, and give the carried variables' new values."""
        analysis = self.analysis
        for name, (shadow, check) in analysis.shadows.items():
            size = analysis.totals[shadow].combine(self.arguments[shadow], totals[shadow])
            if not abs(size[0]) < 2.0**63:
                raise _failure(check, f", over all of `{analysis.spelling[name]}`")
        for name, total in totals.items():
            self._merge(name, total)
        value_of = self._result if self.rows or ran_elsewhere else self.variables.__getitem__
        return tuple(map(value_of, self.site.carried))

    def _merge(self, name: str, total: np.ndarray) -> None:
        stored, rule = self.arguments[name], self.analysis.totals[name]
        array = device.gpu().download(stored) if isinstance(stored, DeviceArray) else stored
        if array.dtype.kind in "iu" and array.dtype != total.dtype:
            array[...] = rule.combine(array, total, out=total)
            if (array != total).any():
                message = f"`{self.analysis.spelling[name]}` overflowed {array.dtype}"
                warnings.warn(message, RuntimeWarning, stacklevel=5)
        else:
            rule.combine(array, total, out=array)
        if isinstance(stored, DeviceArray):
            device.gpu().upload(array, stored)

    def _result(self, name: str) -> Any:
        inner = self.draft.parameters.get(name)
        if inner not in self.analysis.scalars:
            return self.variables[name]
        value = self.arguments[inner][0]
        return value.item() if inner in self.draft.weak else value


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
