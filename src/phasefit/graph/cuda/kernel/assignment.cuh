// The interface between the load balancers in balance/ and the edge traversal in traversal.cuh.
//
// A balancer is a function that all lanes of a warp call together. Each call gives every lane an
// Assignment of edges, or returns false when none are left. `round` is the balancer's loop counter,
// and starts at zero. A balancer knows nothing of the edge function.
#include "work_list.cuh"

constexpr int LOADS_IN_FLIGHT = 4;

// A range of consecutive edges of one vertex, the owner.
struct Row {
  int owner = NO_VERTEX;
  int length = 0;
  int64_t begin = 0;
};

// The edges that a lane works on next. Each aligned group of `width` lanes shares one row.
struct Assignment {
  Row row;
  int width;
  bool exclusive;  // No other group has edges of this owner at the same time.
  bool pooled;     // The following lanes may have further edges of the same owner.
};

// A thread's progress between two calls of a balancer. It is kept in shared memory, because the
// edge function needs the registers.
struct Cursor {
  Row row;
  unsigned next = 0, end = 0;  // Positions in a pool, in groups of edges.
};

DEVICE Cursor& cursor(unsigned thread = block_thread()) {
  return shared_part<Cursor>(Part::CURSORS)[thread];
}

DEVICE Rows traversed_rows(const Job& job) { return state.reversed ? job.incoming : job.outgoing; }

DEVICE Row row_of(const Job& job, int vertex) {
  if (vertex == NO_VERTEX) return {};
  const int64_t* offsets = traversed_rows(job).offsets + vertex;
  return {vertex, int(__ldg(offsets + 1) - __ldg(offsets)), __ldg(offsets)};
}

DEVICE Row row_in_lane(Row row, int source) {
  return {__shfl_sync(ALL_LANES, row.owner, source), __shfl_sync(ALL_LANES, row.length, source),
          __shfl_sync(ALL_LANES, row.begin, source)};
}

// Advances `round`, and returns the first of this warp's next `per_warp` work list positions.
DEVICE unsigned next_round(unsigned& round, unsigned per_warp) {
  return (team_warp() + round++ * team_warps()) * per_warp;
}

// A pool is several rows laid end to end, whose edges are divided evenly among the lanes. The unit
// is a group of as many edges as a thread loads at once.
DEVICE int groups_in(Row row) { return (row.length + LOADS_IN_FLIGHT - 1u) / LOADS_IN_FLIGHT; }

DEVICE Assignment pooled_group(Row row, int group) {
  const int skipped = group * LOADS_IN_FLIGHT;
  return {
      {row.owner, min(row.length - skipped, LOADS_IN_FLIGHT), row.begin + skipped}, 1, false, true};
}
