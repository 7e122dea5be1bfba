// Two correct kernels, in which `fault` plants one mistake at a time.

enum Fault {
  NONE,
  MISSING_BARRIER,
  WRITE_PAST_END,
  EARLY_RETURN,
  DIVERGENT_BARRIER,
  SHARED_OVERRUN,
  STATIC_OVERRUN,
  MISALIGNED,
  NARROW_INDEX,
  UNINITIALISED,
  CACHED_OUTPUT,
  MISSING_SYNCWARP,
  PLAIN_CLAIM,
  ACTIVE_MASK,
  DIVERGENT_SHUFFLE,
  MISSING_GRID_BARRIER,
  UNORDERED_ATOMIC,
};

// The running sum within each block.
extern "C" __global__ void scan(const int* values, int* sums, int count, int fault) {
  __shared__ int totals[pf::WARP];
  extern __shared__ int staged[];
  const int t = threadIdx.x, warp = t / pf::WARP, i = pf::grid_thread();
  if (fault == EARLY_RETURN && i >= count) return;
  if (fault == NARROW_INDEX) staged[t] = i * (count * count * 1000);
  if (fault == MISALIGNED) staged[t] = *(const int*)((const char*)values + 2);
  if (fault == CACHED_OUTPUT) staged[t] = __ldg(sums);
  const int sum = pf::warp_inclusive_sum(i < count ? values[i] : 0);
  if (pf::lane() == 31) totals[warp + (fault == STATIC_OVERRUN ? pf::WARP : 0)] = sum;
  if (fault == DIVERGENT_BARRIER && warp == 1) {
    __syncthreads();
  } else if (fault != MISSING_BARRIER) {
    __syncthreads();
  }
  const int slot = t + (fault == SHARED_OVERRUN);
  staged[slot] = fault == UNINITIALISED ? staged[slot] | sum : sum;
  for (int earlier = 0; earlier < warp; earlier++) staged[slot] += totals[earlier];
  if (i < count + (fault == WRITE_PAST_END)) sums[i] = staged[slot];
}

// A level of breadth-first search in which the lanes of a warp share the edges of 32 vertices.
__device__ void expand(const int* offsets, const int* neighbors, int* hops, const int* frontier,
                       int count, int* next, int* next_count, int level, int fault) {
  __shared__ int starts[128], firsts[128];
  const int t = threadIdx.x, warp_start = t - pf::lane();
  for (int base = pf::grid_thread() - pf::lane(); base < count; base += pf::grid_threads()) {
    const int u = base + pf::lane() < count ? frontier[base + pf::lane()] : -1;
    const int degree = u < 0 ? 0 : offsets[u + 1] - offsets[u];
    const int end = pf::warp_inclusive_sum(degree), total = __shfl_sync(pf::ALL_LANES, end, 31);
    __syncwarp();
    starts[t] = end - degree;
    firsts[t] = u < 0 ? 0 : offsets[u];
    if (fault != MISSING_SYNCWARP) __syncwarp();
    for (int edge = pf::lane(); edge - pf::lane() < total; edge += pf::WARP) {
      int owner = warp_start;
      for (int step = 16; step; step /= 2) owner += starts[owner + step] <= edge ? step : 0;
      const int v = edge < total ? neighbors[firsts[owner] + edge - starts[owner]] : -1;
      bool won = v >= 0 && hops[v] < 0;
      if (won && fault == PLAIN_CLAIM) hops[v] = level;
      if (won && fault != PLAIN_CLAIM) won = atomicCAS(&hops[v], -1, level) == -1;
      const unsigned winners = __ballot_sync(fault == ACTIVE_MASK ? __activemask() : ~0u, won);
      int slot = pf::lane() == 0 ? atomicAdd(next_count, __popc(winners)) : 0;
      if (fault != DIVERGENT_SHUFFLE || won) slot = __shfl_sync(pf::ALL_LANES, slot, 0);
      if (won) next[slot + __popc(winners & pf::lanes_below())] = v;
    }
  }
}

extern "C" __global__ void search(const int* offsets, const int* neighbors, int* hops,
                                  int* frontier, int* next, int* counts, unsigned* arrivals,
                                  int fault) {
  __shared__ int threads_present;
  if (threadIdx.x == 0) threads_present = 0;
  if (fault != UNORDERED_ATOMIC) __syncthreads();
  atomicAdd(&threads_present, 1);
  for (int level = 1; counts[level - 1] > 0; level++) {
    expand(offsets, neighbors, hops, frontier, counts[level - 1], next, counts + level, level,
           fault);
    if (fault != MISSING_GRID_BARRIER) pf::grid_barrier(arrivals);
    int* const expanded = frontier;
    frontier = next;
    next = expanded;
  }
}
