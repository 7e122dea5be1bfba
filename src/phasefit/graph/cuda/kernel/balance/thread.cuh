// A thread for each vertex: no overhead, and no balance.
#include "virtual.cuh"

DEVICE void expand_by_threads(const Job& job, Tally& tally) {
  expand_by_virtual_warps(job, 1, tally);
}
