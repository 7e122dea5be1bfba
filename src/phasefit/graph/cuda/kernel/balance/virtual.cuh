// A virtual warp of `width` lanes for each vertex (Hong, Kim, Oguntebi and Olukotun, 2011).
#include "../walk.cuh"

DEVICE void expand_by_virtual_warps(const Job& job, int width, Tally& tally) {
  const int shift = __ffs(width) - 1;
  const unsigned per_warp = WARP >> shift, stride = team_warps() * per_warp;
  for (unsigned first = team_warp() * per_warp; first < state.list_length; first += stride) {
    walk_rows(job, row_of(job, listed_vertex(job, first + (lane() >> shift))), width, true, tally);
  }
}
