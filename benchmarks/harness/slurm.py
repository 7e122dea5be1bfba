"""A real two-node Slurm on loopback, for as long as a `with` block lasts."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

SANDBOX = Path(__file__).with_name("slurm-sandbox")
_DAEMONS = ("slurmctld", "slurmd", "slurmdbd", "munged", "mariadbd")
_MIB = {"K": 2**-10, "M": 1, "G": 2**10, "T": 2**20}


@dataclass(frozen=True)
class Allocation:
    id: str
    comment: str
    state: str
    mem_mib: float
    minutes: int
    cpus: int
    gpus: int
    elapsed_s: int


@dataclass(frozen=True)
class Cluster:
    environment: dict[str, str]

    def ask(self, *command):
        return subprocess.check_output(command, env=os.environ | self.environment, text=True)

    def allocations(self, folder):
        """The jobs submitted from `folder`, oldest first, as Slurm's accounts have them."""
        fields = "WorkDir,JobIdRaw,Comment,State,ReqTRES,TimelimitRaw,ElapsedRaw"
        found = []
        for line in self.ask("sacct", "-nPX", "--starttime=now-1days", "-o", fields).splitlines():
            workdir, job, comment, state, requested, minutes, elapsed_s = line.split("|")
            if Path(workdir) == Path(folder).resolve():
                tres = dict(item.split("=") for item in requested.split(","))
                found.append(
                    Allocation(
                        id=job,
                        comment=comment,
                        state=state.split()[0],
                        mem_mib=float(tres["mem"][:-1]) * _MIB[tres["mem"][-1]],
                        minutes=int(minutes) if minutes.isdecimal() else 0,
                        cpus=int(tres["cpu"]),
                        gpus=int(tres.get("gres/gpu", 0)),
                        elapsed_s=int(elapsed_s),
                    )
                )
        return sorted(found, key=lambda allocation: int(allocation.id))


def obstacle():
    """Why the sandbox cannot start here, if it cannot."""
    if os.geteuid() != 0:
        return "the Slurm sandbox needs root"
    path = f"{os.environ['PATH']}:/usr/sbin:/sbin"
    if missing := [name for name in _DAEMONS if not shutil.which(name, path=path)]:
        return f"{missing[0]} is not installed; run benchmarks/harness/slurm-sandbox install"
    return None


@contextmanager
def running(mem_mib=8000):
    # Not under pytest's folder, whose path is too long for a UNIX socket.
    with tempfile.TemporaryDirectory(prefix="slurm-", dir="/tmp") as folder:
        settings = {"PORT": _four_free_ports(), "MEM": mem_mib, "WAIT": 300}
        subprocess.run(
            [SANDBOX, "start", folder],
            env=os.environ | {f"SANDBOX_{name}": str(value) for name, value in settings.items()},
            stdout=subprocess.DEVNULL,
            check=True,
        )
        try:
            path = f"{folder}/bin:{os.environ['PATH']}"
            yield Cluster({"SLURM_CONF": f"{folder}/etc/slurm.conf", "PATH": path})
        finally:
            subprocess.run([SANDBOX, "stop", folder], check=True)


def _four_free_ports():
    """Below the range of outgoing connections, any of which could take a port in the meantime."""
    for first in range(16000 + os.getpid() % 2000 * 4, 32000, 4):
        with ExitStack() as sockets:
            try:
                for port in range(first, first + 4):
                    sockets.enter_context(socket.socket()).bind(("127.0.0.1", port))
            except OSError:
                continue
        return first
    raise OSError("no four ports in a row are free")
