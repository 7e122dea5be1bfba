// What the traversals share: a stamp for each vertex, and the step from one frontier to the next.
//
// A stamp is the level at which the vertex last joined a frontier. Stamps need no clearing, and
// either form of the work list can be made from them, so any iteration can follow any other.
#include "duplicates.cuh"
#include "kind.cuh"
#include "lists.cuh"
#include "writes.cuh"

constexpr int UNREACHED = -1;
constexpr int SET_ASIDE = -2;  // Settled from the start, or waiting beyond the priority window.

DEVICE Value start_value(const Job& job, int vertex, bool is_source) {
  return program::start(job.order ? __ldg(job.order + vertex) : vertex, is_source);
}

// Called by whole warps, with NOBODY in the lanes that have no vertex.
DEVICE void admit(const Job& job, int vertex, Tally& tally) {
  if (vertex != NOBODY) tally.count(degree(job.outgoing, vertex));
  if (state.queuing) enqueue(job, vertex, tally);
}

// The first values and frontier. Other vertices that are active get `idle_stamp`.
DEVICE void start_traversal(const Job& job, int idle_stamp, Tally& tally) {
  const int source = job.source_count ? __ldg(job.sources + state.source_index) : NOBODY;
  clear_claims(job);
  for_each_index(job.vertices, [&](int vertex, bool valid) {
    if (!valid) return;
    const Value value = start_value(job, vertex, vertex == source);
    const bool active = program::active(value);
    const bool sends = active && (vertex == source || source == NOBODY);
    job.values[vertex] = value;
    job.stamps[vertex] = sends ? 0 : active ? idle_stamp : UNREACHED;
    if (sends) tally.count(degree(job.outgoing, vertex));
    if (vertex == source) job.queue[0] = vertex;
  });
}

// Makes the next frontier the present one, and says whether anybody is in it.
DEVICE bool step_forward(const Job& job) {
  if (state.phase == Phase::START) {
    state.level = state.head = 0;
    state.queue_valid = job.source_count > 0;
    state.inactive = {job.vertices, job.edges, 0};
  } else {
    state.level++;
    state.head = KEEPS_LEVELS ? state.head + state.active.vertices : job.vertices - state.head;
    // More edges than the graph has means duplicates, for whose pieces there might be no room.
    state.queue_valid =
        state.queuing && state.next.vertices <= job.vertices && state.next.edges <= job.edges;
  }
  state.active = state.next;
  state.next = {};
  state.inactive.vertices = max(state.inactive.vertices - state.active.vertices, 0ll);
  state.inactive.edges = max(state.inactive.edges - state.active.edges, 0ll);
  return state.active.vertices > 0;
}

DEVICE Phase sift_as_chosen() {
  return sift_into(state.choice.frontier() == Frontier::BITMAP ? Form::BITMAP : Form::QUEUE);
}

// The first phase of an iteration away from the source.
DEVICE Phase open_forward() {
  const bool queue_to_queue = !state.pull && state.choice.frontier() == Frontier::QUEUE;
  state.reversed = state.pull;
  state.queuing = queue_to_queue || KEEPS_LEVELS;
  if (queue_to_queue && state.queue_valid) return expand_queue(state.head, state.active.vertices);
  return sift_as_chosen();
}

// Lists the vertices whose stamps pass a test.
template <class Test> DEVICE void sift_stamps(const Job& job, Test lists) {
  const int level = state.level;
  sift(
      job, [&](int vertex) { return job.stamps[vertex]; },
      [&](int, int stamp) { return Verdict{lists(stamp), stamp == level}; });
}
