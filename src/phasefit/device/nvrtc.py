"""Compiles CUDA C++ to cubins with NVRTC, and caches them. It needs neither a card nor a driver."""

import functools
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from phasefit.device import cache
from phasefit.errors import DeviceError

INSTALL_ADVICE = "Install phasefit[cuda12] or phasefit[cuda13], whichever suits the driver"

_HERE = Path(__file__).parent
_INCLUDE = re.compile(r'#include "(.+)"')
_KERNEL = re.compile(r'extern "C" __global__\s+void\s+(?:__launch_bounds__\(.*?\)\s+)?(\w+)\s*\(')
_SIGNATURE = re.compile(rb"<signature>(\w+)([ *?\w]*)</signature>")


class Usage(NamedTuple):
    registers: int  # For each thread.
    static_shared_bytes: int  # For each block.


@dataclass(frozen=True)
class Cubin:
    """One source, compiled for one architecture."""

    source: str  # With the prelude.
    image: bytes
    log: str  # What ptxas says of registers, shared memory and spills.

    @property
    def signatures(self) -> dict[str, tuple[str, ...]]:
        """Each kernel's parameter types, such as "*f4" for a pointer to float."""
        return {
            name.decode(): tuple(parameters.decode().split())
            for name, parameters in _SIGNATURE.findall(self.image)
        }

    @property
    def spilled_bytes(self) -> int:
        return sum(map(int, re.findall(r"(\d+) bytes spill stores", self.log)))

    @property
    def usage(self) -> dict[str, Usage]:
        """Each kernel's registers and static shared memory, by name."""
        found = {}
        for entry in self.log.split("Compiling entry function '")[1:]:
            shared = re.search(r"(\d+) bytes smem", entry)
            registers = re.findall(r"Used (\d+) registers", entry)[0]
            found[entry.partition("'")[0]] = Usage(int(registers), int(shared[1]) if shared else 0)
        return found


def read_source(path: Path, included: set[Path] | None = None) -> str:
    """Return a file's text with each `#include "file"` expanded, once for each file.

    The cache's digest then covers the headers too. `included` has the files already expanded.
    """
    included = set() if included is None else included
    path = path.resolve()
    if path in included:
        return ""
    included.add(path)
    lines = [f'#line 1 "{path.name}"']
    for number, line in enumerate(path.read_text().splitlines(), start=1):
        if include := _INCLUDE.fullmatch(line):
            header = read_source(path.parent / include[1], included)
            line = f'{header}#line {number + 1} "{path.name}"'
        lines.append(line)
    return "\n".join(lines) + "\n"


def compile_cubin(source: str, architecture: str) -> Cubin:
    """Compile for an architecture such as "sm_90", or fetch the result from the cache.

    A kernel is declared `extern "C" __global__ void name(...)`, outside macros and `#if`.
    """
    _require_support(architecture)
    whole = _with_prelude(source)
    probes = "".join(f"PF_SIGNATURE({name})\n" for name in _KERNEL.findall(source))
    text = whole + read_source(_HERE / "signature.cuh") + probes
    options = [f"--gpu-architecture={architecture}", "--ptxas-options=-v"]

    def build() -> bytes:
        image, log = _compile(text, options, "CUBIN")
        return log.encode() + b"\0" + image

    entry = f"cuda/{architecture}-{cache.digest(version(), options, text)}"
    log, _, image = cache.remember(entry, build).partition(b"\0")
    return Cubin(whole, image, log.decode())


def compile_ptx(source: str, architecture: str) -> str:
    """Return the PTX of a source, for inspection."""
    options = [f"--gpu-architecture={architecture.replace('sm', 'compute')}"]
    return _compile(_with_prelude(source), options, "PTX")[0].rstrip(b"\0").decode()


@functools.cache
def version() -> tuple[int, int]:
    try:
        major, minor = _call("nvrtcVersion")
    except (ImportError, RuntimeError) as error:
        raise DeviceError(f"NVRTC cannot be loaded ({error}). {INSTALL_ADVICE}.") from error
    return major, minor


def _require_support(architecture: str) -> None:
    """Raise DeviceError unless the installed NVRTC can compile for an architecture.

    CUDA 13 dropped the cards before sm_75, and no NVRTC supports cards newer than itself.
    """
    major, minor = version()
    (known,) = _call("nvrtcGetSupportedArchs")
    capability = int(architecture.removeprefix("sm_"))
    if capability not in known:
        remedy = (
            "Uninstall cupy-cuda13x and install phasefit[cuda12], which also runs on a newer driver"
            if capability < min(known)
            else "Upgrade to the newest phasefit[cuda13]"
        )
        raise DeviceError(f"NVRTC {major}.{minor} cannot build for {architecture}. {remedy}.")


def _with_prelude(source: str) -> str:
    return f'{read_source(_HERE / "prelude.cuh")}#line 1 "kernel.cu"\n{source}\n'


def _compile(text: str, options: list[str], output: str) -> tuple[bytes, str]:
    # NVRTC's own cache would duplicate ours, and gives no log on a hit.
    options = [*options, "--std=c++17", *(["--no-cache"] if version() >= (12, 9) else [])]
    (program,) = _call("nvrtcCreateProgram", text.encode(), b"kernel.cu", 0, [], [])
    try:
        try:
            _call("nvrtcCompileProgram", program, len(options), [o.encode() for o in options])
        except DeviceError as error:
            raise DeviceError(f"{error}:\n{_log(program)}") from None
        return _fetch(program, output), _log(program)
    finally:
        _call("nvrtcDestroyProgram", program)


def _log(program: Any) -> str:
    return _fetch(program, "ProgramLog").replace(b"\0", b"").decode()


def _fetch(program: Any, output: str) -> bytes:
    (size,) = _call(f"nvrtcGet{output}Size", program)
    contents = bytearray(size)
    _call(f"nvrtcGet{output}", program, contents)
    return bytes(contents)


def _call(function: str, *arguments: Any) -> list[Any]:
    from cuda.bindings import nvrtc

    status, *results = getattr(nvrtc, function)(*arguments)
    if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        raise DeviceError(f"{function} failed with {status.name}")
    return results
