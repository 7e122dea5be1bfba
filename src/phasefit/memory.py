"""Finds how much memory this process may use, and refuses work that needs more."""

import os
import resource
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from phasefit.errors import InputError

_CGROUPS, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def require(size_bytes: float, what: str) -> None:
    """Raise InputError if `size_bytes` is past the limit. `what` starts the error's sentence."""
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


def cgroup_folders(controller: str) -> Iterator[Path]:
    """The folders of this process's cgroups and their ancestors.

    Under cgroups version 1, those of the named controller, such as "memory" or "cpu".
    """
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            relative = Path(group.lstrip("/"))
            yield from (_CGROUPS / controllers / each for each in (relative, *relative.parents))


def _cgroup_limits() -> Iterator[int]:
    for folder in cgroup_folders("memory"):
        for name in ("memory.max", "memory.limit_in_bytes"):
            # An unlimited group holds "max", or has no such file.
            with suppress(OSError, ValueError):
                yield int((folder / name).read_text())
