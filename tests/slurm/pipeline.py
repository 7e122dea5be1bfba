"""Our own pipeline on the sandbox, twice."""

from tests.pipeline.checkout import Checkout


def run_twice(cluster, folder, **changes):
    """The allocations of a run with no history, and of the same jobs once more.

    The sandbox's GPUs are empty device files. With a CuPy that is installed but does not load,
    `device: auto` asks for them, and the jobs fall back to the CPU.
    """
    (folder / "stubs").mkdir(parents=True)
    (folder / "stubs/cupy.py").write_text("raise ImportError('there is no driver')")
    environment = cluster.environment | {"PYTHONPATH": str(folder / "stubs")}
    checkout = Checkout(folder, environment, device="auto", **changes)
    checkout.snakemake("--profile", "slurm")
    first = cluster.allocations(folder)
    checkout.snakemake("--profile", "slurm", "--forceall")
    return checkout, first, cluster.allocations(folder)[len(first) :]
