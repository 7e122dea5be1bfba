// Indexing, barriers, scans and list appends for a team. The team is the set of threads that run a
// phase: the whole grid, or block 0 alone.
#include "state.cuh"

DEVICE unsigned team_blocks() { return state.single_block ? 1 : gridDim.x; }
DEVICE unsigned team_threads() { return team_blocks() * blockDim.x; }
DEVICE unsigned team_warps() { return team_threads() / WARP; }
DEVICE unsigned team_thread() { return blockIdx.x * blockDim.x + block_thread(); }

// Consecutive warps are in different blocks, so that even a little work uses the whole card.
DEVICE unsigned team_warp() { return block_thread() / WARP * team_blocks() + blockIdx.x; }

DEVICE void team_barrier(const Job& job) {
  if (state.single_block) {
    __syncthreads();
  } else {
    pf::grid_barrier(&job.control->arrivals);
  }
}

// A grid-stride loop that calls visit(i, i < count). All lanes of a warp make the same number of
// calls, so `visit` may use warp collectives.
template <class Visit> DEVICE void for_each_index(unsigned count, Visit visit) {
  const unsigned stride = team_threads();
  for (unsigned i = team_thread(); i - lane() < count; i += stride) visit(i, i < count);
}

struct Span {
  unsigned begin, end;
};

// Returns this block's share of `count` consecutive items.
DEVICE Span block_span(unsigned count) {
  const unsigned share = (count + team_blocks() - 1) / team_blocks();
  return {min(blockIdx.x * share, count), min((blockIdx.x + 1) * share, count)};
}

template <class T> struct Prefix {
  T before, total;
};

// Returns the exclusive prefix sum of `value` over the block, and the total. It is also a block
// barrier.
template <class T> DEVICE Prefix<T> block_scan(T value) {
  __shared__ T warp_totals[WARP];
  const int warp = block_thread() / WARP;
  const T within_warp = pf::warp_inclusive_sum(value);
  __syncthreads();
  if (lane() == WARP - 1) warp_totals[warp] = within_warp;
  __syncthreads();
  Prefix<T> prefix{within_warp - value, 0};
#pragma unroll 1
  for (int other = 0; other < blockDim.x / WARP; other++) {
    if (other < warp) prefix.before += warp_totals[other];
    prefix.total += warp_totals[other];
  }
  return prefix;
}

// The same scan over the team's blocks. A team barrier must come between two calls.
DEVICE Prefix<int64_t> team_scan(const Job& job, int64_t block_total) {
  if (block_thread() == 0) job.block_totals[blockIdx.x] = block_total;
  team_barrier(job);
  Prefix<int64_t> prefix{0, 0};
  for (unsigned block = lane(); block < team_blocks(); block += WARP) {
    if (block < blockIdx.x) prefix.before += job.block_totals[block];
    prefix.total += job.block_totals[block];
  }
  return {pf::warp_sum(prefix.before), pf::warp_sum(prefix.total)};
}

// Returns the Sums that hold the lengths of the team's lists.
DEVICE Sums& team_sums(const Job& job) {
  return state.single_block ? block_sums : job.control->sums[state.sums_slot];
}

// Reserves `count` slots at the end of a list with one atomic for the block. Returns the first.
DEVICE unsigned reserve_for_block(unsigned* end, unsigned count) {
  __shared__ unsigned start;
  if (block_thread() == 0) start = count ? atomicAdd(end, count) : 0;
  __syncthreads();
  return start;
}

// A warp-aggregated append: returns a slot at the end of a list to each lane that wants one.
DEVICE unsigned reserve_for_lanes(unsigned* end, bool wanted) {
  const unsigned lanes = __ballot_sync(ALL_LANES, wanted);
  if (lanes == 0) return 0;
  const unsigned start = lane() == 0 ? atomicAdd(end, __popc(lanes)) : 0;
  return __shfl_sync(ALL_LANES, start, 0) + __popc(lanes & pf::lanes_below());
}
