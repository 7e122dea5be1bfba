"""Building the emulator's runtime and kernels with g++, into phasefit's cache."""

import ctypes
import functools
import os
import re
import subprocess
import tempfile
from pathlib import Path

from phasefit.device import cache

HERE = Path(__file__).parent
COMMON_FLAGS = ["-std=c++17", "-fPIC", "-fno-exceptions", "-fno-semantic-interposition", "-w"]
KERNEL_FLAGS = [
    "-O1",
    "-fno-strict-aliasing",
    "-fno-builtin",
    "-fno-gnu-unique",  # Unique symbols would share __shared__ variables between libraries.
    "-fno-extern-tls-init",
    "-fsanitize=thread,bounds,signed-integer-overflow,integer-divide-by-zero,shift-exponent",
    "--param=tsan-instrument-func-entry-exit=0",
    "--param=tsan-distinguish-volatile=1",
]
DYNAMIC_SHARED = re.compile(r"extern __shared__ (?:__align__\(\w+\) )?([\w:<> ]+?) (\w+)\[\];")


@functools.cache
def runtime():
    # Its symbols are global, for the kernels to find.
    return _library((HERE / "runtime.cpp").read_text(), ["-O2"], ctypes.RTLD_GLOBAL)


def kernels(source, names):
    """A library with the function call_NAME for each kernel of a CUDA source."""
    runtime()
    source = DYNAMIC_SHARED.sub(r"\1* \2 = static_cast<\1*>(emulator::dynamic_shared());", source)
    exports = "".join(f"EXPORT_KERNEL({name})\n" for name in names)
    return _library(f'#include "cuda.h"\n{source}{exports}', KERNEL_FLAGS, ctypes.RTLD_LOCAL)


def _library(source, flags, mode):
    with tempfile.TemporaryDirectory() as scratch:
        name = cache.digest(_toolchain(), COMMON_FLAGS, flags, source)
        objects, library = Path(scratch, "object.o"), Path(scratch, f"{name}.so")

        def build():
            _gcc(
                *COMMON_FLAGS, *flags, "-I", HERE, "-xc++", "-c", "-", "-o", objects, source=source
            )
            # Linked apart, or g++ would add the sanitizers' own libraries.
            _gcc("-shared", "-Wl,-Bsymbolic", objects, "-o", library)
            return library.read_bytes()

        library.write_bytes(cache.remember(f"emulator/{name}", build))
        # PyDLL holds the interpreter's lock, and the runtime runs one grid at a time.
        return ctypes.PyDLL(str(library), mode | os.RTLD_NOW)


@functools.cache
def _toolchain():
    return _gcc("--version"), (HERE / "cuda.h").read_text(), (HERE / "runtime.h").read_text()


def _gcc(*arguments, source=""):
    done = subprocess.run(["g++", *arguments], input=source, text=True, capture_output=True)
    if done.returncode:
        raise RuntimeError(f"g++ failed:\n{done.stderr[:4000]}")
    return done.stdout
