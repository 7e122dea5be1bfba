// Edge-balanced partitioning, after Davidson, Baxter, Garland and Owens (2014). A scan of the
// degrees numbers the work list's edges. Each warp takes an equal range of those numbers, and
// searches for the vertex at which it starts. This costs two more barriers.
#include "warp.cuh"

// Fills edge_starts with the number of edges before each position, and returns their total.
DEVICE int64_t scan_degrees(const Job& job) {
  const Span span = block_span(state.list_length);
  int64_t block_total = 0;
  for (unsigned i = span.begin + block_thread(); i - block_thread() < span.end; i += blockDim.x) {
    const int vertex = i < span.end ? listed_vertex(job, i) : NO_VERTEX;
    const Prefix<int64_t> prefix = block_scan<int64_t>(row_of(job, vertex).length);
    if (i < span.end) job.edge_starts[i] = block_total + prefix.before;
    block_total += prefix.total;
  }
  const Prefix<int64_t> blocks = team_scan(job, block_total);
  for (unsigned i = span.begin + block_thread(); i < span.end; i += blockDim.x) {
    job.edge_starts[i] += blocks.before;
  }
  team_barrier(job);
  return blocks.total;
}

// Returns the position in the work list of the vertex that owns an edge, by a 32-way search.
DEVICE unsigned position_of_edge(const Job& job, int64_t edge) {
  unsigned position = 0;
  for (unsigned step = state.list_length; step > 1;) {
    step = (step + WARP - 1) / WARP;
    const unsigned place = position + lane() * step;
    const bool passed = place < state.list_length && job.edge_starts[place] <= edge;
    position += (__popc(__ballot_sync(ALL_LANES, passed)) - 1) * step;
  }
  return position;
}

__shared__ int64_t edges_per_warp;

// Divides the edges among the warps, and sets `round` to this warp's first position in the list.
// The whole team calls this before its first assignment.
DEVICE void partition_edges(const Job& job, unsigned& round) {
  const int64_t total = scan_degrees(job);
  if (block_thread() == 0) edges_per_warp = (int64_t(double(total) / team_threads()) + 1) * WARP;
  __syncthreads();
  const int64_t begin = team_warp() * edges_per_warp;
  round = begin < total ? position_of_edge(job, begin) : state.list_length;
}

// For this balancer, `round` is a position in the work list.
DEVICE bool assign_equal_edges(const Job& job, unsigned& round, Assignment& work) {
  while (pool_is_empty()) {
    const int64_t begin = team_warp() * edges_per_warp, end = begin + edges_per_warp;
    if (round >= state.list_length || job.edge_starts[round] >= end) return false;
    Row row = row_of(job, listed_vertex(job, round + lane()));
    if (row.length > 0) {
      const int64_t start = job.edge_starts[round + lane()], skipped = max(begin - start, 0ll);
      row.length = max(min(int64_t(row.length), end - start) - skipped, 0ll);
      row.begin += skipped;
    }
    round += WARP;
    pool_in_warp(row);
  }
  work = assign_from_pool();
  return true;
}
