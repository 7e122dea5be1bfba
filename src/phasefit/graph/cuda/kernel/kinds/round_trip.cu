// programs.RoundTrip: for each source, out level by level and back again.
//
// The queue keeps all the levels in a row. Coming back, SCORE replaces the values of a level whose
// totals are complete by its replies, and an iteration carries those to the level before.
constexpr bool FIRST_MESSAGE_SETTLES = false, KEEPS_LEVELS = true;

#include "../frontier.cuh"

DEVICE Phase open_iteration(const Job& job) {
  if (!state.returning) {
    if (blockIdx.x == 0) {
      job.levels[state.level] = {int(state.head), int(state.active.max_degree), state.active.edges};
    }
    return open_forward();
  }
  state.reversed = !state.pull;
  if (state.choice.frontier() != Frontier::QUEUE) return sift_as_chosen();
  if (!state.pull) return expand_queue(state.head, state.active.vertices);
  return expand_queue(state.head - state.inactive.vertices, state.inactive.vertices);
}

DEVICE Phase next_source(const Job& job) {
  state.returning = false;
  return ++state.source_index < job.source_count ? Phase::START : Phase::FINISHED;
}

DEVICE Phase next_phase(const Job& job) {
  if (state.phase == Phase::SCORE) {
    if (state.level == 1) return next_source(job);  // The source itself gets no score.
    const Level before = job.levels[state.level - 1];
    state.inactive = {state.head - before.head, before.edges, before.max_degree};
    return Phase::BETWEEN_ITERATIONS;
  }
  if (state.returning) {
    state.level--;
    state.active = state.inactive;
    state.head -= state.active.vertices;
    return Phase::SCORE;
  }
  if (state.next.vertices > 0) {
    step_forward(job);
    return Phase::BETWEEN_ITERATIONS;
  }
  if (state.phase == Phase::START || state.level == 0) return next_source(job);
  state.returning = true;
  state.queuing = false;
  return Phase::SCORE;
}

DEVICE void start_trip(const Job& job, Tally& tally) {
  start_traversal(job, UNREACHED, tally);
  for_each_index(job.vertices, [&](int vertex, bool valid) {
    if (valid) job.totals[vertex] = program::identity();
    if (valid && state.source_index == 0) job.scores[vertex] = 0;
  });
}

DEVICE void score_level(const Job& job) {
  for_each_index(state.active.vertices, [&](unsigned i, bool valid) {
    if (!valid) return;
    const int vertex = job.queue[state.head + i];
    const Value value = job.values[vertex], total = job.totals[vertex];
    job.scores[vertex] += program::score(value, total);
    job.values[vertex] = program::reply(value, total);
  });
}

DEVICE void work(const Job& job, Tally& tally) {
  if (state.phase == Phase::START) return start_trip(job, tally);
  if (state.phase == Phase::SCORE) return score_level(job);
  const int sought = !state.pull ? state.level : state.returning ? state.level - 1 : UNREACHED;
  sift_stamps(job, [=](int stamp) { return stamp == sought; });
}

DEVICE bool sends(const Job& job, int neighbor) {
  return state.returning ? job.stamps[neighbor] == state.level : has_bit(job.senders, neighbor);
}

DEVICE Value emitted(const Job& job, int sender, double) {
  const Value value = job.values[sender];
  return state.returning ? value : program::emit(value, 1);
}

DEVICE bool receives(const Job& job, int, int neighbor) {
  const int stamp = job.stamps[neighbor];
  return state.returning ? stamp == state.level - 1 : stamp == UNREACHED || stamp > state.level;
}

DEVICE void deliver(const Job& job, Message message, bool exclusive, Tally& tally) {
  const int target = message.target;
  if (target != NOBODY) {
    combine_into((state.returning ? job.totals : job.values) + target, message.value, exclusive);
  }
  if (state.returning) return;
  const bool is_new = target != NOBODY && job.stamps[target] == UNREACHED;
  if (!__any_sync(ALL_LANES, is_new)) return;
  admit(job, claim(job, is_new ? target : NOBODY, exclusive) ? target : NOBODY, tally);
}

#include "../engine.cuh"
