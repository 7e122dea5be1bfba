"""Where kernels run: choosing a device, compiling for it, caching and launching."""

import platform
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from phasefit.errors import DeviceError, InputError

if TYPE_CHECKING:
    from phasefit.device.base import Gpu

DEVICES = ("auto", "cpu", "cuda")

# The GPU, or the reason why there is none. It is None until `gpu()` is first called.
_found: "Gpu | str | None" = None


def gpu() -> "Gpu":
    """Return the process's GPU. Raises DeviceError if none works."""
    global _found
    if _found is None:
        from phasefit.device.card import Card

        try:
            _found = Card()
        except DeviceError as error:
            _found = str(error)
    if isinstance(_found, str):
        raise DeviceError(_found)
    return _found


def gpu_in_use() -> "Gpu | None":
    """Return the GPU if it has already been opened, and otherwise None."""
    return None if isinstance(_found, str) else _found


def resolve(device: str) -> Literal["cpu", "cuda"]:
    """Turn a `device` argument into "cpu" or "cuda". Only "auto" falls back to the CPU."""
    if device not in DEVICES:
        raise InputError(f"device must be 'auto', 'cpu' or 'cuda', not {device!r}")
    if device == "cpu":
        return "cpu"
    try:
        gpu()
    except DeviceError:
        if device == "cuda":
            raise
        return "cpu"
    return "cuda"


def describe(device: str) -> str:
    """Return the card's name or the CPU's model, to be recorded with results."""
    if resolve(device) == "cuda":
        return gpu().properties.name
    cpuinfo = Path("/proc/cpuinfo")
    for line in cpuinfo.read_text().splitlines() if cpuinfo.exists() else ():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()
