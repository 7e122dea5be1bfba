"""The pipeline's MPI jobs, which Slurm starts on two nodes."""

import numpy as np
import pytest
import sklearn.cluster

from phasefit.results.placement import RANKS, TRANSFERS
from tests.pipeline.checkout import Checkout

pytestmark = [pytest.mark.slurm, pytest.mark.xdist_group("slurm")]

# The sandbox's nodes talk over loopback alone, and share few cores.
OPEN_MPI = {"pml": "ob1", "btl": "self,tcp", "btl_tcp_if_include": "lo", "mpi_yield_when_idle": "1"}
LAUNCHER = "env SLURM_PMIX_DIRECT_CONN=false srun --mpi=pmix"


def test_two_nodes_fit_one_model_and_time_the_network_between_them(cluster, tmp_path):
    pytest.importorskip("mpi4py")
    environment = cluster.environment | {f"OMPI_MCA_{k}": v for k, v in OPEN_MPI.items()}
    checkout = Checkout(tmp_path, environment, placement={"launcher": LAUNCHER, "quick": True})
    across, network = "results/placement/across/blobs.parquet", "results/placement/network.parquet"
    local = "results/placement/messages/shared-memory.parquet"
    checkout.snakemake(across, network, local, "--profile", "slurm")

    ranks = RANKS.read(tmp_path / across)
    assert (list(ranks.node), list(ranks.rows)) == (["n1", "n2"], [1000, 1000])
    [prepared] = (tmp_path / "results").rglob("blobs.npy")
    oracle = sklearn.cluster.KMeans(4, random_state=0).fit(np.load(prepared))
    for centers in ranks.centers:
        np.testing.assert_allclose(np.stack(centers), oracle.cluster_centers_, rtol=1e-4)
    assert TRANSFERS.read(tmp_path / network).transport.str.contains("TCP").any()
    assert TRANSFERS.read(tmp_path / local).transport.str.contains("shared memory").any()
