"""The placement studies, and k-means across ranks, as jobs of the pipeline.

A job that needs ranks starts them as `python -m phasefit.study.placement TASK ARGUMENTS`.
"""

import json
import os
import shlex
import subprocess
import sys
import time
from importlib.util import find_spec
from typing import Any

from phasefit.errors import DeviceError
from phasefit.files import StrPath
from phasefit.placement import launch, studies
from phasefit.results.placement import RANKS, TRANSFERS
from phasefit.study.job import log

_NO_MPI = "mpi4py is not installed. Install phasefit[mpi], and an MPI library."


def adapter(output: StrPath, adapter: str, quick: bool) -> None:
    """Run the studies on the node's RDMA adapter. Without one, time registration with io_uring."""
    if adapter or studies.has_adapter():
        studies.over_verbs(output, adapter=adapter, quick=quick)
        return
    try:
        studies.over_io_uring(output, quick=quick)
    except DeviceError as error:
        TRANSFERS.write(output, [], not_run=f"there is no adapter, and {error}")


def messages(output: StrPath, transport: str, launcher: str, quick: bool) -> None:
    """Run the studies over MPI: on this node or, for "network", under the launcher."""
    if find_spec("mpi4py") is None:
        TRANSFERS.write(output, [], not_run=_NO_MPI)
        return
    words = shlex.split(launcher) if transport == "network" else launch.on_this_node(2, transport)
    _start(words, "messages", output=str(output), quick=quick)


def across(prepared: StrPath, output: StrPath, launcher: str, ranks: int, **settings: Any) -> None:
    """Run k-means with a table's rows split among MPI ranks. Without a launcher, all are local."""
    if find_spec("mpi4py") is None:
        RANKS.write(output, [], not_run=_NO_MPI)
        return
    words = shlex.split(launcher) or launch.on_this_node(ranks, "shared-memory")
    _start(words, "kmeans", prepared=str(prepared), output=str(output), ranks=ranks, **settings)


def _start(launcher: list[str], task: str, **arguments: Any) -> None:
    # Under mpi4py's runner, a rank that fails at any point ends them all.
    command = [*launcher, sys.executable, "-m", "mpi4py", "-m", __name__, task]
    log.info("%s", shlex.join(command))
    run = subprocess.run(
        [*command, json.dumps(arguments)], capture_output=True, text=True, errors="replace"
    )
    log.info("%s%s", run.stdout, run.stderr)
    if run.returncode:
        raise DeviceError(f"{shlex.join(launcher)} failed:\n{run.stderr.strip()}")


def _messages(comm: Any, output: str, quick: bool) -> None:
    studies.over_mpi(comm, output, quick=quick)


def _kmeans(
    comm: Any, prepared: str, output: str, ranks: int, dataset: str, clusters: int, device: str
) -> None:
    import numpy as np

    from phasefit.mining import KMeans

    if comm.size != ranks:
        raise DeviceError(
            f"{ranks} ranks were asked for, and this one sees {comm.size}. "
            "Set placement > launcher to one that suits mpi4py's MPI library."
        )
    own = np.array_split(np.load(prepared, mmap_mode="r"), comm.size)[comm.rank]
    model = KMeans(clusters, random_state=0, device=device, comm=comm).fit(own)
    start = time.perf_counter()  # The first fit has compiled the kernels.
    model.fit(own)
    row = {"dataset": dataset, "rank": comm.rank, "rows": len(own)}
    row |= {"node": os.environ.get("SLURMD_NODENAME") or os.uname().nodename}
    row |= {"time_s": time.perf_counter() - start, "iterations": model.n_iter_}
    rows = comm.gather(
        row | {"inertia": model.inertia_, "centers": model.cluster_centers_.tolist()}
    )
    if comm.rank == 0:
        RANKS.write(output, rows)


if __name__ == "__main__":
    from mpi4py import MPI

    tasks: dict[str, Any] = {"messages": _messages, "kmeans": _kmeans}
    tasks[sys.argv[1]](MPI.COMM_WORLD, **json.loads(sys.argv[2]))
