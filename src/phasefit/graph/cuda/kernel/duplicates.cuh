// Duplicate removal: decides which of the threads that reach a vertex adds it to the result. CLAIM
// and BITMAP are exact. NONE, MATCH and HASH may let several threads add it, which only costs time.
#include "sets.cuh"

// Enters a vertex in the block's hash table of recent vertices, and returns whether it was there.
// The key includes the result's stamp, so the table needs no clearing between iterations.
DEVICE bool is_recent(int vertex) {
  const uint64_t key = uint64_t(set_in(output()).stamp) << 32 | vertex;
  return atomicExch(shared_part<uint64_t>(Part::RECENT) + (vertex & (blockDim.x - 1)), key) == key;
}

// Stamps a vertex for the result, and returns whether this thread should count and queue it. Whole
// warps call this, with NO_VERTEX in the idle lanes.
DEVICE bool claim(const Job& job, int vertex, bool exclusive) {
  const unsigned next = set_in(output()).stamp;
  unsigned* stamps = stamps_of(job, output());
  const Duplicates rule = exclusive    ? Duplicates::NONE
                          : state.pull ? Duplicates::CLAIM
                                       : state.choice.duplicates();
  if (rule == Duplicates::MATCH && __match_any_sync(ALL_LANES, vertex) & pf::lanes_below()) {
    return false;
  }
  if (vertex == NO_VERTEX) return false;
  if (rule == Duplicates::CLAIM) return atomicExch(stamps + vertex, next) != next;
  if (rule == Duplicates::HASH && is_recent(vertex)) return false;
  const unsigned bit = 1u << vertex % WARP;
  if (rule == Duplicates::BITMAP && atomicOr(job.claimed + vertex / WARP, bit) & bit) return false;
  stamps[vertex] = next;
  return true;
}
