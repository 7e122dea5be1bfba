"""The CUDA back end of graph programs.

A program compiles into one persistent kernel, which holds every schedule and chooses among them on
the device. Start reading at kernel/engine.cuh. `source` assembles the kernel, and `run` launches
it.
"""

import numpy as np

from phasefit import device
from phasefit.graph.backend import Job
from phasefit.graph.cuda import functions, source
from phasefit.graph.cuda.run import Run
from phasefit.graph.programs import Program


def start(job: Job) -> Run:
    return Run(device.gpu(), job)


def build(program: Program) -> None:
    """Compile into the cache the kernels that runs of `program` usually need."""
    gpu = device.gpu()
    for code in program.usual_variant().methods.values():
        for weight in (None, np.dtype(np.float32))[: 1 + code.reads_weights]:
            gpu.compile(source.of_program(code, weight))
        if any(map(functions.probes_parents, code.edge_maps)):
            gpu.compile(source.of_likely_parents())
