// Applies the edge function to the edges that a load balancer has assigned, by push or by pull. All
// lanes of a warp call these functions together.
//
// An edge function does not write to its receiver directly. It collects its writes in a message, in
// registers. A pull merges the messages of a whole row, and then writes to memory once.
//
// `Op` is the struct that functions.py generates from an edge function. Beside its traits it has:
//
//   Message                             the writes for one receiver; empty if `present` is 0;
//   emit(job, u, v, weight, edge, live, message)   runs the edge function, adding to a message;
//   merge(a, b)                         combines two messages;
//   shuffled(message, shuffle)          fetches a message from another lane;
//   apply(job, v, message, exclusive)   writes a message, and returns whether v joins the result;
//   test(job, u, v, weight), guard(job, v), priority(job, v)   as in nodes.EdgeMap.
//
// If BRANCH_FREE is set, `emit` is predicated on `live` and only loads from memory. It can then be
// called for several edges at once, so that their loads overlap.
#include "assignment.cuh"
#include "duplicates.cuh"
#include "updates.cuh"
#include "window.cuh"

// Gives each lane the value of the lane `distance` above it.
struct ShuffleDown {
  int distance;
  template <class T> DEVICE T operator()(T value) const {
    return __shfl_down_sync(ALL_LANES, value, distance);
  }
};

template <class Op> DEVICE bool sends(const Job& job, int vertex) {
  if (Op::EVERYONE) return true;
  return state.compacted ? has_bit(job.senders, vertex) : contains(job, input(), vertex);
}

// The same phase is still marking the frontier as visited, so the frontier's stamps are tested too.
template <class Op> DEVICE bool may_receive(const Job& job, int vertex) {
  bool allowed = !Op::RESTRICTED || contains(job, receivers(), vertex);
  if (Op::VISITS) allowed &= !has_bit(stack_bits(job), vertex) & !contains(job, input(), vertex);
  return allowed;
}

template <class Op> DEVICE void emit(const Job& job, int sender, int receiver, int64_t position,
                                     bool live, typename Op::Message& message) {
  if (!Op::BRANCH_FREE && !live) return;
  const Rows rows = traversed_rows(job);
  const int64_t edge =
      Op::READS_EDGE_INDEX && state.reversed ? __ldg(rows.edges + position) : position;
  const double length = Op::READS_WEIGHT && live ? weight(rows, position) : 1;
  Op::emit(job, sender, receiver, length, edge, live, message);
}

// Applies a message, and adds its receiver to the result if the write counts. `exclusive` means
// that no other thread has a message for the same receiver.
template <class Op> DEVICE void deliver(const Job& job, int receiver, typename Op::Message message,
                                        bool exclusive, ThreadSums& partial) {
  bool joins = message.present && Op::apply(job, receiver, message, exclusive);
  if constexpr (Op::COLLECTS) {
    // In a sum every edge counts, and most find the vertex claimed already. This saves their
    // atomic.
    if (!Op::IDEMPOTENT && !exclusive) joins = joins && !contains(job, output(), receiver);
    if (!__any_sync(ALL_LANES, joins)) return;
    if constexpr (Op::PRIORITISED) {
      joins = is_in_window<Op>(job, joins ? receiver : NO_VERTEX, partial);
    }
    const bool won = claim(job, joins ? receiver : NO_VERTEX, exclusive);
    add_to_result(job, won ? receiver : NO_VERTEX, partial);
  }
}

// Pulls over one row. The first of the `width` lanes that share it returns the merged message.
template <class Op> DEVICE typename Op::Message pull_row(const Job& job, Row row, int width) {
  constexpr int BATCH = Op::BRANCH_FREE ? LOADS_IN_FLIGHT : 1;
  const Rows rows = traversed_rows(job);
  const int member = lane() & (width - 1);
  const unsigned group = ALL_LANES >> (WARP - width) << (lane() - member);
  typename Op::Message all{};
  for (unsigned done = 0; done < row.length; done += BATCH * width) {
    int neighbors[BATCH];
#pragma unroll
    for (int i = 0; i < BATCH; i++) {
      const unsigned index = done + i * width + member;
      neighbors[i] = index < row.length ? __ldg(rows.neighbors + row.begin + index) : NO_VERTEX;
    }
    bool is_sender[BATCH];
#pragma unroll
    for (int i = 0; i < BATCH; i++) {
      is_sender[i] = sends<Op>(job, max(neighbors[i], 0)) & (neighbors[i] != NO_VERTEX);
    }
#pragma unroll
    for (int i = 0; i < BATCH; i++) {
      const int64_t position = row.begin + done + i * width + member;
      emit<Op>(job, is_sender[i] ? neighbors[i] : row.owner, row.owner, position, is_sender[i],
               all);
    }
    if (Op::SETTLES && (width == 1 ? all.present : __any_sync(group, all.present))) break;
  }
#pragma unroll 1
  for (int distance = width / 2; distance > 0; distance /= 2) {
    all = Op::merge(all, Op::shuffled(all, ShuffleDown{distance}));
  }
  return member == 0 ? all : typename Op::Message{};
}

// A lane's next few edges in a push. `load` loads and tests them together, and marks in `wanted`
// those that would have an effect. These are usually few, and `take` handles them one at a time.
template <class Op> struct PushBatch {
  static constexpr int SIZE = Op::BRANCH_FREE ? LOADS_IN_FLIGHT : 1;
  int receivers[SIZE];
  unsigned wanted = 0;

  DEVICE void load(const Job& job, Row row, unsigned first, int width) {
    const Rows rows = traversed_rows(job);
#pragma unroll
    for (int i = 0; i < SIZE; i++) {
      const unsigned index = first + i * width;
      receivers[i] = index < row.length ? __ldg(rows.neighbors + row.begin + index) : NO_VERTEX;
    }
#pragma unroll
    for (int i = 0; i < SIZE; i++) {
      const bool valid = receivers[i] != NO_VERTEX;
      const int receiver = max(receivers[i], 0);
      const double length =
          Op::READS_WEIGHT && valid ? weight(rows, row.begin + first + i * width) : 1;
      const bool has_effect = Op::test(job, max(row.owner, 0), receiver, length);
      wanted |= unsigned(valid & may_receive<Op>(job, receiver) & has_effect) << i;
    }
  }

  // Runs the edge function on the next wanted edge, and returns its receiver.
  DEVICE int take(const Job& job, Row row, unsigned first, int width,
                  typename Op::Message& message) {
    const int taken = __ffs(wanted) - 1;
    int receiver = receivers[0];
#pragma unroll
    for (int i = 1; i < SIZE; i++) receiver = i == taken ? receivers[i] : receiver;
    wanted &= wanted - 1;
    emit<Op>(job, row.owner, receiver, row.begin + first + taken * width, true, message);
    return receiver;
  }
};

// A segmented reduction: among consecutive lanes with the same owner, the first returns the merged
// message, and the others an empty one.
template <class Op>
DEVICE typename Op::Message merge_pooled(int owner, typename Op::Message message) {
  const unsigned peers = __match_any_sync(ALL_LANES, owner);
#pragma unroll 1
  for (int distance = 1; distance < WARP; distance *= 2) {
    const typename Op::Message later = Op::shuffled(message, ShuffleDown{distance});
    if (peers >> lane() >> distance & 1) message = Op::merge(message, later);
  }
  return peers & pf::lanes_below() ? typename Op::Message{} : message;
}

// Visits the assigned edges. Returns true if this lane's owner is settled, so that the rest of its
// edges can be skipped.
template <class Op> DEVICE bool traverse(const Job& job, Assignment work, ThreadSums& partial) {
  const bool pull = Op::PULLS && state.pull;
  PushBatch<Op> batch;
  unsigned next = lane() & (work.width - 1);
  while (__any_sync(ALL_LANES, batch.wanted || next < work.row.length)) {
    typename Op::Message message{};
    int receiver = work.row.owner;
    if (pull) {
      message = pull_row<Op>(job, work.row, work.width);
      if (work.pooled) message = merge_pooled<Op>(receiver, message);
    } else {
      if (!__any_sync(ALL_LANES, batch.wanted)) {
        batch.load(job, work.row, next, work.width);
        next += batch.SIZE * work.width;
      }
      const unsigned first = next - batch.SIZE * work.width;
      if (batch.wanted) receiver = batch.take(job, work.row, first, work.width, message);
    }
    deliver<Op>(job, receiver, message, pull && work.exclusive, partial);
    if (pull) return Op::SETTLES && message.present && work.width == 1 && !work.pooled;
  }
  return false;
}
