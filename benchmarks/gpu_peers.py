"""Timing Gunrock's and GSWITCH's example programs, by the times that they print.

PageRank is left out: each stops by a rule of its own and prints no count of its rounds.
"""

import re
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from scipy import io, sparse

from phasefit.graph.storage import Graph

BINARIES = {
    "gunrock": {"bfs": "bfs", "sssp": "sssp", "betweenness": "bc"},
    "gswitch": {"bfs": "BFS", "sssp": "SSSP", "betweenness": "BC", "connected_components": "CC"},
}
_MILLISECONDS = {
    "gunrock": re.compile(r"GPU Elapsed Time : (\S+) \(ms\)"),
    "gswitch": re.compile(r"^([\d.e+-]+)\s*\Z", re.MULTILINE),
}


class Peers:
    """`folders` holds each peer's binaries. The graph is written to `file` for them."""

    def __init__(self, folders: Mapping[str, Path], graph: Graph, file: Path) -> None:
        self._folders, self._file = folders, file
        # GSWITCH numbers the vertices from the first that has an edge.
        self._first = int(np.argmax(graph.outgoing.degrees > 0))
        if folders:
            lower = sparse.tril(graph.to_scipy()).astype(np.int32)
            io.mmwrite(file, lower, symmetry="symmetric")

    def times(self, algorithm: str, source: int | None) -> Iterator[tuple[str, float]]:
        """The name and seconds of each peer that has this algorithm."""
        for peer, folder in self._folders.items():
            if algorithm in BINARIES[peer]:
                command = [
                    folder / BINARIES[peer][algorithm],
                    *self._flags(peer, algorithm, source),
                ]
                printed = subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE)
                if not (found := _MILLISECONDS[peer].search(printed.stdout)):
                    raise RuntimeError(f"{command[0]} printed no time:\n{printed.stdout[-500:]}")
                yield peer, float(found[1]) / 1000

    def _flags(self, peer: str, algorithm: str, source: int | None) -> list[str]:
        if peer == "gunrock":  # It prints the time of its last run, so the first warms it up.
            return ["--market", str(self._file), "--src", f"{source},{source}", "--num_runs", "2"]
        weighted = ["--with-weight"] if algorithm == "sssp" else []
        start = [] if source is None else [f"--src={source - self._first}"]
        return [str(self._file), "--with-header", *weighted, *start]
