// A thread, a warp or whole blocks for each vertex, by its degree (after Merrill, Garland and
// Grimshaw, 2012). One block would take a millisecond over a large hub. So hubs are cut into
// pieces, which a phase of their own deals out to the warps of all blocks.
#include "../walk.cuh"

constexpr int PIECE = PIECE_EDGES;

DEVICE void cut_into_pieces(const Job& job, int hub) {
  const unsigned count = (degree(walked_rows(job), hub) - 1) / PIECE + 1;
  const unsigned reserved = lane() == 0 ? atomicAdd(&team_sums(job).pieces, count) : 0;
  int2* pieces = job.pieces + __shfl_sync(ALL_LANES, reserved, 0);
  for (int i = lane(); i < count; i += WARP) pieces[i] = make_int2(hub, i * PIECE);
}

DEVICE void expand_pieces(const Job& job, Tally& tally) {
  for (unsigned i = team_warp(); i < state.pieces; i += team_warps()) {
    const int2 piece = job.pieces[i];
    const Row hub = row_of(job, piece.x);
    const Row part{hub.owner, min(hub.length - piece.y, PIECE), hub.begin + piece.y};
    walk_rows(job, part, WARP, false, tally);
  }
}

DEVICE void expand_by_degree(const Job& job, Tally& tally) {
  // A warp takes fewer vertices of a short list, and then also leaves only shorter rows to threads.
  const unsigned per_warp = min(state.list_length / team_warps() + 1, unsigned(WARP));
  const unsigned stride = team_warps() * per_warp;
  for (unsigned first = team_warp() * per_warp; first < state.list_length; first += stride) {
    Row row = row_of(job, lane() < per_warp ? listed_vertex(job, first + lane()) : NOBODY);
    // A search mostly ends within the first few edges, however long the row.
    const bool probes = FIRST_MESSAGE_SETTLES && state.pull;
    const int own = row.length <= per_warp ? row.length : probes ? per_warp : 0;
    const bool settled = walk_rows(job, {row.owner, own, row.begin}, 1, true, tally);
    row = {row.owner, settled ? 0 : row.length - own, row.begin + own};
    for (unsigned left = __ballot_sync(ALL_LANES, row.length > 0); left; left &= left - 1) {
      const Row shared = row_in_lane(row, __ffs(left) - 1);
      if (shared.length > PIECE) {
        cut_into_pieces(job, shared.owner);
      } else {
        walk_rows(job, shared, WARP, true, tally);
      }
    }
  }
}
