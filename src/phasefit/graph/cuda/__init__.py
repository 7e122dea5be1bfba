"""The CUDA back end: a program's one kernel holds all schedules and chooses among them."""

import numpy as np

from phasefit import device
from phasefit.graph.backend import Job
from phasefit.graph.cuda import source
from phasefit.graph.cuda.run import Run
from phasefit.graph.programs import Program, Search


def start(job: Job) -> Run:
    return Run(device.gpu(), job)


def build(program: Program) -> None:
    gpu = device.gpu()
    for weight in (None, np.dtype(np.float32)) if source.reads_weights(program) else (None,):
        gpu.compile(source.of_program(program, weight))
    if isinstance(program, Search):
        gpu.compile(source.of_likely_parents())
    if program.spreads_labels:
        gpu.compile(source.of_linking())
