"""Where buffers lie in memory, and how they travel between ranks.

Names resolve on first use, because importing mpi4py starts MPI.
"""

from importlib import import_module

_HOMES = {"Allocator": "buffers", "Message": "messages", "calibrate": "calibration"}

__all__ = [*_HOMES]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    except ModuleNotFoundError as error:
        if error.name == "mpi4py":
            error.msg = f"{name} needs mpi4py. Install phasefit[mpi], and an MPI library."
            error.args = (error.msg,)
        raise
