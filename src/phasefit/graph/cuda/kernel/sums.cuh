// The reductions at the end of a phase: over each thread in registers, over each block in shared
// memory, and then over the grid in global memory.
#include "team.cuh"

// One thread's part of the Sums. The counts of vertices and edges share a word, to save a register.
struct ThreadSums {
  static constexpr int EDGE_BITS = 38;
  uint64_t counts, least_waiting;
  unsigned max_degree;
  unsigned staged;  // The number of vertices in this warp's staging buffer.

  DEVICE void count(unsigned degree) {
    counts += (1ull << EDGE_BITS) + degree;
    max_degree = max(max_degree, degree);
  }
  DEVICE unsigned vertices() const { return counts >> EDGE_BITS; }
  DEVICE uint64_t edges() const { return counts & (1ull << EDGE_BITS) - 1; }
};

template <class T> DEVICE void add_to_block(T* sum, T value) {
  value = pf::warp_sum(value);
  if (lane() == 0) atomicAdd(sum, value);
}

template <class T> DEVICE void max_into_block(T* largest, T value) {
  value = pf::warp_reduce(value, [](T a, T b) { return max(a, b); });
  if (lane() == 0) atomicMax(largest, value);
}

constexpr uint64_t SIGN = 1ull << 63;

// Maps a value to an unsigned key, such that the largest key belongs to the least value under MIN
// and to the greatest under MAX. One atomicMax then serves every type. No double has the key zero.
template <Reduction REDUCTION, class T> DEVICE uint64_t key_of(T value) {
  uint64_t key = pf::bit_cast<uint64_t>(value);
  if (pf::is_float<T> && key & SIGN) {
    key = ~key;
  } else if (!pf::same_type<T, uint64_t>) {
    key ^= SIGN;
  }
  return REDUCTION == Reduction::MIN ? ~key : key;
}

template <Reduction REDUCTION, class T> DEVICE T from_key(uint64_t key) {
  if (REDUCTION == Reduction::MIN) key = ~key;
  if (pf::is_float<T> && !(key & SIGN)) return pf::bit_cast<T>(~key);
  return pf::bit_cast<T>(pf::same_type<T, uint64_t> ? key : key ^ SIGN);
}

// Adds a thread's value to one of the block's totals. Every thread must call this, with the
// identity if it had no vertex.
template <Reduction REDUCTION, class T> DEVICE void add_total(int number, T value) {
  if constexpr (REDUCTION != Reduction::ADD) {
    max_into_block(block_sums.totals + number, key_of<REDUCTION>(value));
  } else if constexpr (pf::is_float<T>) {
    add_to_block(reinterpret_cast<T*>(block_sums.totals + number), value);
  } else {
    add_to_block(block_sums.totals + number, uint64_t(value));
  }
}

// Returns a total of the last reduction to the driver.
template <Reduction REDUCTION, class T> DEVICE T total(int number) {
  const uint64_t word = state.totals[number];
  return REDUCTION == Reduction::ADD ? pf::bit_cast<T>(word) : from_key<REDUCTION, T>(word);
}

DEVICE void add_to_block(const ThreadSums& partial) {
  if (__any_sync(ALL_LANES, partial.counts != 0)) {
    add_to_block<uint64_t>(&block_sums.vertices, partial.vertices());
    add_to_block(&block_sums.edges, partial.edges());
    max_into_block(&block_sums.max_degree, partial.max_degree);
  }
  if (__any_sync(ALL_LANES, partial.least_waiting != 0)) {
    max_into_block(&block_sums.least_waiting, partial.least_waiting);
  }
}

DEVICE void add_to_grid(Sums& sums) {
  if (block_sums.vertices) {
    atomicAdd(&sums.vertices, block_sums.vertices);
    atomicAdd(&sums.edges, block_sums.edges);
    atomicMax(&sums.max_degree, block_sums.max_degree);
  }
  if (block_sums.least_waiting) atomicMax(&sums.least_waiting, block_sums.least_waiting);
  if (block_sums.failure) atomicMax(&sums.failure, block_sums.failure);
  if (block_sums.clock) atomicMax(&sums.clock, block_sums.clock);
  for (int i = 0; state.phase == Phase::MAP && i < state.op.totals; i++) {
    if (state.op.reduction != Reduction::ADD) {
      atomicMax(sums.totals + i, block_sums.totals[i]);
    } else if (state.op.real_totals >> i & 1) {
      atomicAdd(reinterpret_cast<double*>(sums.totals + i),
                pf::bit_cast<double>(block_sums.totals[i]));
    } else {
      atomicAdd(sums.totals + i, block_sums.totals[i]);
    }
  }
}

// Ends a phase with a barrier. Afterwards each block's first thread has the team's Sums in
// block_sums.
//
// Phases rotate through three slots in global memory. Once the barrier opens, every block has read
// the previous phase's slot, and none adds to it before the next barrier. So it is cleared here.
DEVICE void reduce_sums(const Job& job, const ThreadSums& partial) {
  const bool single_block = state.single_block;
  if (!state.reduces) return team_barrier(job);
  add_to_block(partial);
  __syncthreads();
  if (block_thread() == 0 && job.timed) block_sums.clock = pf::nanoseconds();
  if (single_block) return;
  Sums* slots = job.control->sums;
  if (block_thread() == 0) add_to_grid(slots[state.sums_slot]);
  pf::grid_barrier(&job.control->arrivals);
  if (block_thread() == 0) {
    block_sums = slots[state.sums_slot];
    if (blockIdx.x == 0) slots[(state.sums_slot + 2) % 3] = {};
    state.sums_slot = (state.sums_slot + 1) % 3;
  }
}
