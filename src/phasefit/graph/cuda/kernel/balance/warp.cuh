// Warp-mapped load balancing. Each lane loads one vertex, and a scan over the warp pools their
// edges. Each lane then finds the owner of its next group of edges by binary search.
//
// For example, rows of 6, 0 and 9 edges make 2, 0 and 3 groups. Lanes 0 and 1 take the first row,
// and lanes 2 to 4 the third.
#include "../assignment.cuh"

// Starts a new pool from one row in each lane.
DEVICE void pool_in_warp(Row row) {
  cursor().row = row;
  cursor().next = 0;
  cursor().end = pf::warp_inclusive_sum<unsigned>(groups_in(row));
}

DEVICE bool pool_is_empty() {
  return cursor().next >= __shfl_sync(ALL_LANES, cursor().end, WARP - 1);
}

DEVICE Assignment assign_from_pool() {
  const unsigned index = cursor().next + lane();
  cursor().next += WARP;
  int holder = 0;
  for (int step = WARP / 2; step > 0; step /= 2) {
    if (__shfl_sync(ALL_LANES, cursor().end, holder + step - 1) <= index) holder += step;
  }
  const Row row = row_in_lane(cursor().row, holder);
  const int left = __shfl_sync(ALL_LANES, cursor().end, holder) - index;
  return left > 0 ? pooled_group(row, groups_in(row) - left) : pooled_group({}, 0);
}

DEVICE bool assign_warp_mapped(const Job& job, unsigned& round, Assignment& work) {
  while (pool_is_empty()) {
    const unsigned first = next_round(round, WARP);
    if (first >= state.list_length) return false;
    pool_in_warp(row_of(job, listed_vertex(job, first + lane())));
  }
  work = assign_from_pool();
  return true;
}
