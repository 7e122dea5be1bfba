"""Sweep graphs on the GPU, and train its autotuner's model. Later calls add to earlier sweeps."""

import argparse
import tempfile
from pathlib import Path

from phasefit.graph.tuning import models, retraining, sweep, training
from phasefit.results import tuner

CORPUS_BUDGET_S = 170
# The corpus is sized for CPUs, and fits in a large card's cache.
LARGE_GRAPHS = (("kronecker", 21), ("grid", 1500))
LARGE_ALGORITHMS = ("bfs", "sssp", "pagerank")


def sweep_large(folder: Path, quick: bool) -> None:
    from benchmarks import gpu_arrays

    own = folder / Path(models.this_machine("cuda").file_name).stem
    for family, size in (("kronecker", 3),) if quick else LARGE_GRAPHS:
        name = f"large-{family}-{size}"
        if not (output := own / f"{name}.parquet").exists():
            graph = getattr(gpu_arrays, family)(size).on_host()
            algorithms = LARGE_ALGORITHMS[:1] if quick else LARGE_ALGORITHMS
            sweep.sweep_graph(graph, output, name, family, device="cuda", algorithms=algorithms)


def sweep_corpus(folder: Path, quick: bool) -> None:
    toy = {"names": ["stars-00"], "algorithms": ["pagerank"], "repeats": 1} if quick else {}
    retraining.sweep_corpus(folder, device="cuda", budget_s=CORPUS_BUDGET_S, **toy)


def train(folder: Path, quick: bool) -> None:
    model = training.train(tuner.SWEEP.read(*swept(folder)))
    model.save(folder.parent / model.machine.file_name)


def swept(folder: Path) -> list[Path]:
    return retraining.sweep_corpus(folder, device="cuda", names=[])


def main() -> None:
    steps = {"large": sweep_large, "corpus": sweep_corpus, "model": train}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=steps)
    parser.add_argument("folder", type=Path, help="for the sweeps; the model goes beside it")
    parser.add_argument("--quick", action="store_true", help="toy sizes, and nothing is kept")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) if options.quick else options.folder
        steps[options.step](folder, options.quick)
        print(f"{len(swept(folder))} graphs in {folder}")


if __name__ == "__main__":
    main()
