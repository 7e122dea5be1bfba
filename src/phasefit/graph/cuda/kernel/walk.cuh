// The two ways to go through edges, from which the load balancers are built. Whole warps call them.
#include "kind.cuh"
#include "lists.cuh"

// Some consecutive edges of one vertex.
struct Row {
  int owner = NOBODY;
  int length = 0;
  int64_t begin = 0;
};

DEVICE Rows walked_rows(const Job& job) { return state.reversed ? job.incoming : job.outgoing; }

DEVICE Row row_of(const Job& job, int vertex) {
  if (vertex == NOBODY) return {};
  const int64_t* offsets = walked_rows(job).offsets + vertex;
  return {vertex, int(__ldg(offsets + 1) - __ldg(offsets)), __ldg(offsets)};
}

DEVICE Row row_in_lane(Row row, int source) {
  return {__shfl_sync(ALL_LANES, row.owner, source), __shfl_sync(ALL_LANES, row.length, source),
          __shfl_sync(ALL_LANES, row.begin, source)};
}

// Two messages for one target as one.
DEVICE Message merge(Message a, Message b) {
  if (a.target == NOBODY) return b;
  if (b.target == NOBODY || FIRST_MESSAGE_SETTLES) return a;
  return {a.target, program::combine(a.value, b.value)};
}

// All the messages for a row's owner as one, in the first of the `width` lanes that share the row.
DEVICE Message pull_row(const Job& job, Row row, int width) {
  constexpr int BATCH = 4;  // Loads in flight.
  const Rows rows = walked_rows(job);
  const int member = lane() & (width - 1);
  const unsigned group = ALL_LANES >> (WARP - width) << (lane() - member);
  Message all;
  for (unsigned done = 0; done < row.length; done += BATCH * width) {
    int neighbors[BATCH];
#pragma unroll
    for (int i = 0; i < BATCH; i++) {
      const unsigned index = done + i * width + member;
      neighbors[i] = index < row.length ? __ldg(rows.neighbors + row.begin + index) : NOBODY;
    }
    bool heard[BATCH];
#pragma unroll
    for (int i = 0; i < BATCH; i++) {
      heard[i] = sends(job, max(neighbors[i], 0)) & (neighbors[i] != NOBODY);
    }
    Value values[BATCH];
#pragma unroll
    for (int i = 0; i < BATCH; i++) {
      const int64_t edge = row.begin + done + i * width + member;
      values[i] = heard[i] ? emitted(job, neighbors[i], weight(rows, edge)) : 0;
    }
#pragma unroll
    for (int i = 0; i < BATCH; i++) all = merge(all, {heard[i] ? row.owner : NOBODY, values[i]});
    if (FIRST_MESSAGE_SETTLES) {
      const bool found = all.target != NOBODY;
      if (width == 1 ? found : __any_sync(group, found)) break;
    }
  }
  for (int distance = width / 2; distance > 0; distance /= 2) {
    all = merge(all, {__shfl_xor_sync(ALL_LANES, all.target, distance),
                      __shfl_xor_sync(ALL_LANES, all.value, distance)});
  }
  return member == 0 ? all : Message{};
}

// The message that crosses one edge in the row of a listed vertex, if any does.
DEVICE Message carry(const Job& job, int owner, int64_t edge) {
  const Rows rows = walked_rows(job);
  const int neighbor = __ldg(rows.neighbors + edge);
  const bool pull = state.pull;
  if (!(pull ? sends(job, neighbor) : receives(job, owner, neighbor))) return {};
  return {pull ? owner : neighbor, emitted(job, pull ? neighbor : owner, weight(rows, edge))};
}

// Each group of `width` lanes goes through its row. `whole` promises that nobody else has edges
// of that owner meanwhile. Returns whether the owner is settled, so that no more of them matter.
DEVICE bool walk_rows(const Job& job, Row row, int width, bool whole, Tally& tally) {
  const bool pull = state.pull;
  for (unsigned index = lane() & (width - 1); __any_sync(ALL_LANES, index < row.length);
       index += width) {
    Message message;
    if (pull) {
      message = pull_row(job, row, width);
    } else if (index < row.length) {
      message = carry(job, row.owner, row.begin + index);
    }
    deliver(job, message, pull && whole, tally);
    if (pull) return FIRST_MESSAGE_SETTLES && message.target != NOBODY;
  }
  return false;
}

// Each lane takes one edge, or has NOBODY as owner. The lanes of one owner are consecutive.
DEVICE void walk_edges(const Job& job, int owner, int64_t edge, Tally& tally) {
  Message message = owner == NOBODY ? Message{} : carry(job, owner, edge);
  if (state.pull) {
    const unsigned fellows = __match_any_sync(ALL_LANES, owner);
    for (int distance = 1; distance < WARP; distance *= 2) {
      const Message later{__shfl_down_sync(ALL_LANES, message.target, distance),
                          __shfl_down_sync(ALL_LANES, message.value, distance)};
      if (fellows >> lane() >> distance & 1) message = merge(message, later);
    }
    if (fellows & pf::lanes_below()) message = {};
  }
  deliver(job, message, false, tally);
}
