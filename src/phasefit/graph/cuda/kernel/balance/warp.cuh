// Warp-mapped: a warp takes 32 vertices, and deals all their edges out to its lanes in turn.
#include "../walk.cuh"

// Each lane brings a row.
DEVICE void share_rows_in_warp(const Job& job, Row row, Tally& tally) {
  const int64_t end = pf::warp_running_sum<int64_t>(row.length);
  const int64_t total = __shfl_sync(ALL_LANES, end, WARP - 1);
  const int64_t shift = row.begin - (end - row.length);
  for (int64_t index = lane(); index - lane() < total; index += WARP) {
    int holder = 0;
    for (int step = WARP / 2; step > 0; step /= 2) {
      if (__shfl_sync(ALL_LANES, end, holder + step - 1) <= index) holder += step;
    }
    const int owner = __shfl_sync(ALL_LANES, row.owner, holder);
    const int64_t edge = index + __shfl_sync(ALL_LANES, shift, holder);
    walk_edges(job, index < total ? owner : NOBODY, edge, tally);
  }
}

DEVICE void expand_by_warps(const Job& job, Tally& tally) {
  for (unsigned first = team_warp() * WARP; first < state.list_length; first += team_threads()) {
    share_rows_in_warp(job, row_of(job, listed_vertex(job, first + lane())), tally);
  }
}
