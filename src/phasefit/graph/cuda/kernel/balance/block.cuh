// Block-mapped: a block takes a vertex for each thread, and deals all their edges out in turn.
#include "../walk.cuh"

DEVICE void expand_by_blocks(const Job& job, Tally& tally) {
  int64_t* starts = shared_part<int64_t>(Part::ROW_STARTS);
  int* owners = shared_part<int>(Part::ROW_OWNERS);
  for (unsigned first = blockIdx.x * blockDim.x; first < state.list_length;
       first += team_threads()) {
    const Row row = row_of(job, listed_vertex(job, first + threadIdx.x));
    const Prefix<int64_t> edges = block_prefix<int64_t>(row.length);
    starts[threadIdx.x] = edges.before;
    owners[threadIdx.x] = row.owner;
    __syncthreads();
    for (int64_t index = threadIdx.x; index - lane() < edges.total; index += blockDim.x) {
      unsigned holder = 0;
      for (unsigned step = blockDim.x / 2; step > 0; step /= 2) {
        if (starts[holder + step] <= index) holder += step;
      }
      const Row held = row_of(job, index < edges.total ? owners[holder] : NOBODY);
      walk_edges(job, held.owner, held.begin + index - starts[holder], tally);
    }
  }
}
