"""Refusing, before allocation, what cannot fit in memory."""

import os
import resource
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from phasefit.errors import InputError

_CGROUP_LIMITS = {
    "": (Path("/sys/fs/cgroup"), "memory.max"),
    "memory": (Path("/sys/fs/cgroup/memory"), "memory.limit_in_bytes"),
}


def require(size_bytes: float, what: str) -> None:
    """Raise an error that gives the size needed, unless this process may use that much."""
    if size_bytes > limit_bytes():
        raise InputError(
            f"{what} needs {size_bytes / 2**30:,.1f} GiB of memory, and this process may use "
            f"{limit_bytes() / 2**30:,.1f} GiB. Use a smaller input or a machine with more memory."
        )


@cache
def limit_bytes() -> int:
    """The least of the machine's memory, the address-space limit and the job's cgroup limits."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *_cgroup_limits()]
    address_space, _ = resource.getrlimit(resource.RLIMIT_AS)
    if address_space != resource.RLIM_INFINITY:
        limits.append(address_space)
    return min(limits)


def _cgroup_limits() -> Iterator[int]:
    membership = Path("/proc/self/cgroup")
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controller, group = line.split(":", 2)
        if controller in _CGROUP_LIMITS:
            root, name = _CGROUP_LIMITS[controller]
            relative = Path(group.lstrip("/"))
            for folder in (relative, *relative.parents):
                # An unlimited group holds "max", or has no such file.
                with suppress(OSError, ValueError):
                    yield int((root / folder / name).read_text())
