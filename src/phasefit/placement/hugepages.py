"""Running an unmodified program with its large allocations in hugepages."""

import os
import platform
import re
from collections.abc import Mapping
from pathlib import Path

from phasefit.errors import DeviceError, InputError
from phasefit.files import StrPath
from phasefit.placement import native

SOURCES = ("auto", "transparent", "pool")

_NAME = "libphasefit-hugepages.so"
# Without -fno-builtin the compiler may turn an allocator's own code into a call to itself.
_FLAGS = (
    "-shared",
    "-fPIC",
    "-fvisibility=hidden",
    "-fno-builtin",
    "-Wl,-z,initfirst,-z,now",
    "-ldl",
)
_SMALLEST_THRESHOLD = 64 << 10
_LARGEST_SIZE = 1 << 40


def library() -> Path:
    """Return the path of the preload library, which is built if need be."""
    if platform.system() != "Linux" or platform.libc_ver()[0] != "glibc":
        raise DeviceError("the hugepage library needs Linux with glibc")
    return native.build("preload", _NAME, _FLAGS)


def environment(
    *,
    threshold: int | str | None = None,
    cache: int | str | None = None,
    eager: int | str | None = None,
    source: str | None = None,
    report: StrPath | None = None,
    inherited: Mapping[str, str] = os.environ,
) -> dict[str, str]:
    """Return the variables that put a process under the library, to be added to `inherited`.

    Sizes are bytes, or text such as "4M". A setting left out keeps the library's default.
    """
    sizes = {"threshold": threshold, "cache": cache, "eager": eager}
    settings = {name: str(_bytes(name, size)) for name, size in sizes.items() if size is not None}
    if int(settings.get("threshold", _SMALLEST_THRESHOLD)) < _SMALLEST_THRESHOLD:
        raise InputError(f"threshold must be at least 64K, not {threshold}")
    if source is not None:
        if source not in SOURCES:
            raise InputError(f"source must be one of {', '.join(SOURCES)}, not {source!r}")
        settings["source"] = source
    if report is not None:
        # The library prints no errors, so a path that cannot be written must fail here.
        Path(report).open("a").close()
        settings["report"] = str(Path(report).absolute())
    return {
        "LD_PRELOAD": _preloads(inherited.get("LD_PRELOAD", "")),
        # NumPy's own advice bloats sparse arrays, and splits the hugepage at an array's start.
        "NUMPY_MADVISE_HUGEPAGE": inherited.get("NUMPY_MADVISE_HUGEPAGE", "0"),
        **{f"PHASEFIT_HUGEPAGES_{name.upper()}": value for name, value in settings.items()},
    }


def _preloads(before: str) -> str:
    ours = str(library())
    if re.search(r"[ :$]", ours):
        raise InputError(
            f"LD_PRELOAD cannot name {ours}, which has a space, a colon or a dollar sign. "
            "Set PHASEFIT_CACHE to a folder without one."
        )
    others = [entry for entry in re.split("[ :]", before) if entry and Path(entry).name != _NAME]
    return ":".join([ours, *others])


def _bytes(name: str, size: int | str) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *(?:([kmgt])i?)?b?", str(size).strip().lower())
    if match is None:
        raise InputError(f"{name} must be a size such as 524288, 512K or 1.5G, not {size!r}")
    return min(int(float(match[1]) * 1024 ** " kmgt".index(match[2] or " ")), _LARGEST_SIZE)
