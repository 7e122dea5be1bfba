"""Where buffers lie in memory, and how they travel between MPI ranks.

    hugepages, preload/                the library that puts a program's large buffers in hugepages
    buffers, messages, calibration     aligned buffers, and sending several as one message
    ranks                              collective steps that survive one rank's failure
    studies, cases, pingpong,          the pipeline's measurements of all this, over MPI,
    registration, adapter/             io_uring and libibverbs

The public names load on first use, because importing mpi4py starts MPI.
"""

from importlib import import_module

_MODULES = {"Allocator": "buffers", "Message": "messages", "calibrate": "calibration"}

__all__ = [*_MODULES]


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    except ModuleNotFoundError as error:
        if error.name == "mpi4py":
            error.msg = f"{name} needs mpi4py. Install phasefit[mpi], and an MPI library."
            error.args = (error.msg,)
        raise
