// Adding up a phase: in registers, then for each block, then for the grid.
#include "team.cuh"

// One thread's part of the Sums.
struct Tally {
  unsigned vertices, max_degree;
  uint64_t edges, least_waiting;
  unsigned staged;  // How many vertices this warp holds in shared memory.

  DEVICE void count(unsigned degree) {
    vertices++;
    edges += degree;
    max_degree = max(max_degree, degree);
  }
};

template <class T> DEVICE void add_to_block(T* sum, T value) {
  value = pf::warp_sum(value);
  if (lane() == 0) atomicAdd(sum, value);
}

template <class T> DEVICE void raise_in_block(T* largest, T value) {
  value = pf::warp_reduce(value, [](T a, T b) { return max(a, b); });
  if (lane() == 0) atomicMax(largest, value);
}

DEVICE void add_to_block(const Tally& tally) {
  if (__any_sync(ALL_LANES, tally.vertices != 0)) {
    add_to_block<uint64_t>(&block_sums.vertices, tally.vertices);
    add_to_block(&block_sums.edges, tally.edges);
    raise_in_block(&block_sums.max_degree, tally.max_degree);
  }
  if (__any_sync(ALL_LANES, tally.least_waiting != 0)) {
    raise_in_block(&block_sums.least_waiting, tally.least_waiting);
  }
}

DEVICE void add_to_grid(Sums& sums) {
  if (block_sums.vertices) {
    atomicAdd(&sums.vertices, block_sums.vertices);
    atomicAdd(&sums.edges, block_sums.edges);
    atomicMax(&sums.max_degree, block_sums.max_degree);
  }
  if (block_sums.least_waiting) atomicMax(&sums.least_waiting, block_sums.least_waiting);
  if (block_sums.change != 0) atomicAdd(&sums.change, block_sums.change);
  if (block_sums.stranded != 0) atomicAdd(&sums.stranded, block_sums.stranded);
  atomicMax(&sums.clock, block_sums.clock);
}

// The barrier that ends a phase. After it, each block's first thread finds the team's Sums in
// block_sums.
//
// Phases take turns with three slots. When the barrier opens, every block has long read the slot
// of the phase before, and none can add to it until the next barrier: so it is cleared now.
DEVICE void gather_sums(const Job& job, const Tally& tally) {
  const bool solo = state.solo;
  add_to_block(tally);
  __syncthreads();
  if (threadIdx.x == 0) block_sums.clock = pf::nanoseconds();
  if (solo) return;
  Sums* slots = job.control->sums;
  if (threadIdx.x == 0) add_to_grid(slots[state.sums_slot]);
  pf::grid_barrier(&job.control->arrivals);
  if (threadIdx.x == 0) {
    block_sums = slots[state.sums_slot];
    if (blockIdx.x == 0) slots[(state.sums_slot + 2) % 3] = {};
    state.sums_slot = (state.sums_slot + 1) % 3;
  }
}
