"""Where buffers lie in memory, and how they travel between ranks.

Names resolve on first use, because importing mpi4py starts MPI.
"""

from importlib import import_module

_HOMES = {"Allocator": "buffers", "Message": "messages", "calibrate": "calibration"}

__all__ = [*_HOMES]


def __getattr__(name: str) -> object:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
