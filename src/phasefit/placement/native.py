"""C sources that ship with the package, built on first use into the kernel cache."""

import hashlib
import os
import platform
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from phasefit.device import cache
from phasefit.errors import DeviceError
from phasefit.files import replacing

_FLAGS = ("-std=gnu11", "-O2", "-Wall", "-Wextra", "-pthread")
_DIGEST_BYTES = 32


def build(folder: str, name: str, flags: Sequence[str], needs: str = "a C compiler") -> Path:
    """Return the path of the file `name`, built if need be from the C sources in `folder`.

    The cache's key has the sources, flags, machine and libc, but not the compiler. So a node
    without a compiler finds what another has built. A damaged file is built again. `needs` goes in
    errors.
    """
    sources = sorted((Path(__file__).parent / folder).glob("*.[ch]"))
    texts = [source.read_bytes() for source in sources]
    key = cache.digest(texts, _FLAGS, tuple(flags), platform.machine(), platform.libc_ver())
    target = cache.folder() / "placement" / key / name
    if _is_whole(target):
        return target

    compiler = shlex.split(os.environ.get("CC", "")) or ["cc"]
    remedy = f"It needs {needs}; CC names the compiler."
    if shutil.which(compiler[0]) is None:
        raise DeviceError(
            f"{name} is built on first use, and there is no compiler {compiler[0]!r}. {remedy} "
            f"Or use it once on a like machine that has one and shares {cache.folder()}."
        )
    with replacing(target) as temporary:
        units = [source for source in sources if source.suffix == ".c"]
        command = [*compiler, *_FLAGS, *map(str, units), *flags, "-o", str(temporary)]
        built = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if built.returncode:
            raise DeviceError(f"{name} could not be built. {remedy}\n{built.stderr.strip()}")
        digest = hashlib.sha256(temporary.read_bytes()).digest()
        with temporary.open("ab") as file:
            file.write(digest)
    return target


def _is_whole(path: Path) -> bool:
    """Return whether a built file still matches the SHA-256 at its end, which loaders ignore."""
    try:
        content = path.read_bytes()
    except OSError:
        return False
    return hashlib.sha256(content[:-_DIGEST_BYTES]).digest() == content[-_DIGEST_BYTES:]
