"""LLVM IR to machine code, through the disk cache, with the LLVM that numba brings."""

import ctypes
import functools
import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from phasefit.device import cache

if TYPE_CHECKING:
    from llvmlite.binding import ModuleRef, TargetMachine


@functools.cache
def _llvm() -> Any:
    """llvmlite's binding. Loading it is slow, so that waits until some code is needed."""
    from llvmlite import binding

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding


@dataclass(frozen=True)
class Target:
    triple: str
    cpu: str
    features: str

    @property
    def vector_bytes(self) -> int:
        features = self.features.split(",")
        return 64 if "+avx512f" in features else 32 if "+avx" in features else 16

    @property
    def registers(self) -> int:
        return 16 if self.triple.startswith("x86") and self.vector_bytes < 64 else 32

    def machine(self) -> "TargetMachine":
        return (
            _llvm()
            .Target.from_triple(self.triple)
            .create_target_machine(
                self.cpu, self.features, opt=3, reloc="pic", codemodel="jitdefault", jit=True
            )
        )


@functools.cache
def host() -> Target:
    """This CPU, or the one that NUMBA_CPU_NAME and NUMBA_CPU_FEATURES describe."""
    llvm, name = _llvm(), os.environ.get("NUMBA_CPU_NAME", "")
    features = os.environ.get("NUMBA_CPU_FEATURES", "" if name.lower() == "generic" else None)
    features = llvm.get_host_cpu_features().flatten() if features is None else features
    name = name or llvm.get_host_cpu_name()
    return Target(llvm.get_process_triple(), name, features)


def optimise(source: str, machine: "TargetMachine") -> "ModuleRef":
    llvm = _llvm()
    module = llvm.parse_assembly(source, llvm.create_context())
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    tuning.slp_vectorization = tuning.loop_vectorization = True
    builder = llvm.create_pass_builder(machine, tuning)
    builder.getModulePassManager().run(module, builder)
    return module


def machine_code(source: str, target: Target) -> bytes:
    def build() -> bytes:
        machine = target.machine()
        return machine.emit_object(optimise(source, machine))

    return cache.remember(f"loops/{cache.digest(source, target, _llvm().llvm_version_info)}", build)


class Program:
    """Loaded code, which lasts as long as this object."""

    def __init__(self, source: str, target: Target) -> None:
        llvm = _llvm()
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target.machine())
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(machine_code(source, target)))
        self._engine.finalize_object()
        self._run = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(
            self._engine.get_function_address("run")
        )

    def address(self, function: str) -> int:
        return self._engine.get_function_address(function)

    def run(self, frame: int) -> None:
        """The GIL is released meanwhile."""
        self._run(frame)
