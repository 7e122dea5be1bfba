// Appends vertices to the result's queue. The pattern `writes` chooses one atomic for each vertex,
// one for each warp, or staging in shared memory with one atomic for the block.
#include "sets.cuh"

constexpr int STAGED_PER_WARP = 4 * WARP;

// Duplicates can overflow the queue. close_result then marks it invalid, and compaction rebuilds
// it.
DEVICE void write_to_queue(const Job& job, unsigned slot, int vertex) {
  const int64_t position = state.next.vertices + slot;
  if (position < job.vertices) job.queue[queue_head(job, output()) + position] = vertex;
}

DEVICE int* staging_buffer() {
  return shared_part<int>(Part::STAGED) + block_thread() / WARP * STAGED_PER_WARP;
}

DEVICE void flush_staged(const Job& job, unsigned start, ThreadSums& partial) {
  __syncwarp();
  for (unsigned i = lane(); i < partial.staged; i += WARP)
    write_to_queue(job, start + i, staging_buffer()[i]);
  __syncwarp();
  partial.staged = 0;
}

// Adds vertices to the warp's staging buffer. If that fills up, the warp flushes it by itself.
DEVICE void stage(const Job& job, int vertex, ThreadSums& partial) {
  const unsigned lanes = __ballot_sync(ALL_LANES, vertex != NO_VERTEX);
  if (vertex != NO_VERTEX)
    staging_buffer()[partial.staged + __popc(lanes & pf::lanes_below())] = vertex;
  partial.staged += __popc(lanes);
  if (partial.staged > STAGED_PER_WARP - WARP) {
    const unsigned start = lane() == 0 ? atomicAdd(&team_sums(job).queued, partial.staged) : 0;
    flush_staged(job, __shfl_sync(ALL_LANES, start, 0), partial);
  }
}

// Whole warps call this, with NO_VERTEX in the idle lanes.
DEVICE void enqueue(const Job& job, int vertex, ThreadSums& partial) {
  const Writes writes = state.choice.writes();
  if (writes == Writes::BLOCK) return stage(job, vertex, partial);
  unsigned* end = &team_sums(job).queued;
  const bool wanted = vertex != NO_VERTEX;
  const unsigned slot = writes == Writes::WARP ? reserve_for_lanes(end, wanted)
                        : wanted               ? atomicAdd(end, 1)
                                               : 0;
  if (wanted) write_to_queue(job, slot, vertex);
}

// Counts a vertex that has been stamped for the result, and queues it. It is called like `enqueue`.
DEVICE void add_to_result(const Job& job, int vertex, ThreadSums& partial) {
  if (vertex != NO_VERTEX) partial.count(degree(job.outgoing, vertex));
  if (state.queuing) enqueue(job, vertex, partial);
}

// Flushes all the block's staging buffers at the end of a phase, with one atomic.
DEVICE void flush_block(const Job& job, ThreadSums& partial) {
  if (!state.queuing || state.choice.writes() != Writes::BLOCK) return;
  const Prefix<unsigned> prefix = block_scan(lane() == WARP - 1 ? partial.staged : 0);
  flush_staged(job, reserve_for_block(&team_sums(job).queued, prefix.total) + prefix.before,
               partial);
}
