// Map, filter and reduce over vertices.
//
// `Op` is the struct that functions.py generates from a vertex function. Beside its traits it has:
//
//   visit(job, vertex, totals)   runs the function, and returns whether the vertex passes a filter;
//   Totals                       a thread's running totals;
//   add(totals)                  adds them to the block's Sums.
#include "updates.cuh"
#include "writes.cuh"

template <class Op> DEVICE void map_vertices(const Job& job, ThreadSums& partial) {
  constexpr bool EVERY_INDEX = Op::COUNTED || Op::EVERYONE;
  const bool queued = !EVERY_INDEX && set_in(input()).queued;
  int64_t count = Op::COUNTED ? state.frame.call_input_ : job.vertices;
  if (queued) count = set_in(input()).sizes.vertices;
  typename Op::Totals totals;
  for (int64_t i = team_thread(); i - lane() < count; i += team_threads()) {
    const bool valid = i < count && (EVERY_INDEX || queued || contains(job, input(), i));
    const int64_t vertex = valid && queued ? job.queue[queue_head(job, input()) + i] : i;
    const bool passes = valid && Op::visit(job, vertex, totals);
    if constexpr (Op::COLLECTS) {
      if (passes) stamp_for_result(job, vertex);
      add_to_result(job, passes ? vertex : NO_VERTEX, partial);
    }
  }
  Op::add(totals);
}
