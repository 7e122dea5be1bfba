// Load balancing by degree, after Merrill, Garland and Grimshaw (2012). A thread takes a short row,
// and a warp a longer one. Even a whole block would need a millisecond for a large hub, so hubs are
// cut into pieces. A further phase, EXPAND_PIECES, spreads those over the warps of all blocks.
#include "../assignment.cuh"

constexpr int PIECE = PIECE_EDGES;

DEVICE void cut_into_pieces(const Job& job, int hub) {
  const unsigned count = (degree(traversed_rows(job), hub) - 1) / PIECE + 1;
  const unsigned reserved = lane() == 0 ? atomicAdd(&team_sums(job).pieces, count) : 0;
  int2* pieces = job.pieces + __shfl_sync(ALL_LANES, reserved, 0);
  for (int i = lane(); i < count; i += WARP) pieces[i] = make_int2(hub, i * PIECE);
}

DEVICE bool assign_piece(const Job& job, unsigned& round, Assignment& work) {
  const unsigned number = next_round(round, 1);
  if (number >= state.pieces) return false;
  const int2 piece = job.pieces[number];
  const Row hub = row_of(job, piece.x);
  work = {{hub.owner, min(hub.length - piece.y, PIECE), hub.begin + piece.y}, WARP, false, false};
  return true;
}

// Each lane first takes its own row, if that is short. What is left stays in the lane's cursor, and
// the whole warp takes those rows one at a time.
DEVICE bool assign_by_degree(const Job& job, unsigned& round, Assignment& work) {
  while (const unsigned left = __ballot_sync(ALL_LANES, cursor().row.length > 0)) {
    const int holder = __ffs(left) - 1;
    work = {row_in_lane(cursor().row, holder), WARP, true, false};
    if (lane() == holder) cursor().row.length = 0;
    if (work.row.length <= PIECE) return true;
    cut_into_pieces(job, work.row.owner);
  }
  // If the list is short, a warp takes fewer vertices, and the limit for a short row falls too.
  const unsigned per_warp = min(state.list_length / team_warps() + 1, unsigned(WARP));
  const unsigned first = next_round(round, per_warp);
  const Row row = row_of(job, lane() < per_warp ? listed_vertex(job, first + lane()) : NO_VERTEX);
  // A search's pull usually ends within a few edges, so a lane tries the start of a long row too.
  const int own = row.length <= per_warp           ? row.length
                  : state.op.settles && state.pull ? per_warp
                                                   : 0;
  work = {{row.owner, own, row.begin}, 1, true, false};
  cursor().row = {row.owner, row.length - own, row.begin + own};
  return first < state.list_length;
}
