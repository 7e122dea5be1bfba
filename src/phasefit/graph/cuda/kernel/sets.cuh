// Sets of vertices, and stacks of levels.
//
// A set lives in a numbered buffer, and -1 stands for the set of all vertices. A buffer has a stamp
// for each vertex. Every new set takes a new stamp, and its members are the vertices that carry it:
//
//   stamps   7 3 7 0 5     the set with stamp 7 is {0, 2}
//
// So a buffer is reused without being cleared. A set may also be listed in a queue. Any form of the
// work list can be built from the stamps, so any schedule can follow any other.
#include "sums.cuh"

DEVICE int input() { return state.frame.call_input_; }
DEVICE int receivers() { return state.frame.call_receivers_; }
DEVICE int output() { return state.frame.call_output_; }

DEVICE Set& set_in(int buffer) { return state.sets[buffer + 1]; }
DEVICE unsigned* stamps_of(const Job& job, int buffer) {
  return job.stamps + int64_t(buffer) * job.vertices;
}

// The queue array has a part for each buffer, then one for compaction, then one for each stack.
DEVICE int64_t queue_head(const Job& job, int buffer) { return int64_t(buffer) * job.vertices; }
DEVICE int64_t compacted_head(const Job& job) { return queue_head(job, SET_BUFFERS); }

DEVICE bool contains(const Job& job, int buffer, int vertex) {
  return stamps_of(job, buffer)[vertex] == set_in(buffer).stamp;
}

DEVICE void stamp_for_result(const Job& job, int vertex) {
  stamps_of(job, output())[vertex] = set_in(output()).stamp;
}

DEVICE void open_result(bool queuing) {
  set_in(output()).stamp = ++state.last_stamp;
  state.queuing = queuing;
  state.next = {};
}

DEVICE void close_result(const Job& job) {
  Set& result = set_in(output());
  result.sizes = state.next;
  result.passed_vertices = result.passed_edges = 0;
  // Duplicates can make the result larger than the graph. The queue or the list of hub pieces might
  // then overflow, so the queue is not used.
  result.queued =
      state.queuing && state.next.vertices <= job.vertices && state.next.edges <= job.edges;
  state.queuing = false;
}

template <class T> DEVICE void clear(T* words, int64_t count) {
  for (int64_t i = team_thread(); i < count; i += team_threads()) words[i] = 0;
}

// Before the stamps overflow, this sets the stamp of every set's members to 1, and all others to 0.
DEVICE void restamp(const Job& job) {
  shared_part<uint64_t>(Part::RECENT)[block_thread()] = 0;
  for (int buffer = 0; buffer < SET_BUFFERS; buffer++) {
    for_each_index(job.vertices, [&](int vertex, bool valid) {
      if (valid) stamps_of(job, buffer)[vertex] = contains(job, buffer, vertex);
    });
  }
}

DEVICE void make_single(const Job& job) {
  if (team_thread() != 0) return;
  job.queue[queue_head(job, output())] = input();
  stamp_for_result(job, input());
}

DEVICE Stack& stack() { return state.stacks[state.op.stack]; }
DEVICE unsigned* stack_bits(const Job& job) {
  return job.stacked + int64_t(state.op.stack) * bitmap_words(job);
}
DEVICE int* stack_items(const Job& job) {
  return job.queue + queue_head(job, SET_BUFFERS + 1 + state.op.stack);
}
DEVICE Level& stack_level(const Job& job, unsigned depth) {
  return job.levels[int64_t(state.op.stack) * job.vertices + depth];
}

// Reserves room for the input set on the stack. The next phase copies it, along with its own work.
DEVICE void open_push(const Job& job) {
  const int64_t count = set_in(input()).sizes.vertices;
  if (stack().tail + count > job.vertices) {
    state.failure = LEVELS_OVERFLOW;
  } else if (count) {
    stack().depth++;
    stack().tail += count;
    state.stacking = true;
  }
}

DEVICE void push_level(const Job& job) {
  const Sizes& sizes = set_in(input()).sizes;
  if (team_thread() == 0) {
    stack_level(job, stack().depth - 1) = {int(sizes.vertices), int(sizes.max_degree), sizes.edges};
  }
  for_each_index(sizes.vertices, [&](unsigned i, bool valid) {
    if (!valid) return;
    const int vertex = job.queue[queue_head(job, input()) + i];
    stack_items(job)[stack().tail - sizes.vertices + i] = vertex;
    atomicOr(stack_bits(job) + vertex / WARP, 1u << vertex % WARP);
  });
}

DEVICE void open_pop(const Job& job) {
  open_result(true);
  if (stack().depth == 0) return;
  const Level level = stack_level(job, --stack().depth);
  state.next = {level.vertices, level.edges, level.max_degree};
  stack().tail -= level.vertices;
}

DEVICE void pop_level(const Job& job) {
  for_each_index(state.next.vertices, [&](unsigned i, bool valid) {
    if (!valid) return;
    const int vertex = stack_items(job)[stack().tail + i];
    job.queue[queue_head(job, output()) + i] = vertex;
    stamp_for_result(job, vertex);
    atomicAnd(stack_bits(job) + vertex / WARP, ~(1u << vertex % WARP));
  });
}
