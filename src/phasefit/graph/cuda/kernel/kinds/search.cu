// programs.Search: a vertex's first message settles it.
constexpr bool FIRST_MESSAGE_SETTLES = true, KEEPS_LEVELS = false;

#include "../frontier.cuh"

DEVICE Phase open_iteration(const Job&) { return open_forward(); }

DEVICE Phase next_phase(const Job& job) {
  return step_forward(job) ? Phase::BETWEEN_ITERATIONS : Phase::FINISHED;
}

// An unreached vertex still has its first value, which saves loading it.
DEVICE Value settled_value(const Job& job, int vertex, Value message) {
  return program::combine(start_value(job, vertex, false), message);
}

struct Glance {
  int stamp;
  int degree;  // Or one of these, unless the likely parent sends:
  static constexpr int MUST_SEARCH = -1, CANNOT_RECEIVE = -2;
  Value sent;
};

// Most of the vertices that a pull reaches are next to a hub. So the sift asks each vertex's
// likeliest parent, from an array that it reads in order, and lists only those left over.
DEVICE void sift_receivers(const Job& job, Tally& tally) {
  const int level = state.level;
  const auto look = [&](int vertex) {
    const int stamp = job.stamps[vertex], parent = __ldg(job.likely_parents + vertex);
    const bool open = stamp == UNREACHED && parent != NOBODY;
    // A lane with nothing to ask loads from vertex 0, since a branch would make the looks wait in
    // turn.
    const bool hit = !WEIGHTED & open & (job.stamps[open ? parent : 0] == level);
    const int edges = degree(job.outgoing, hit ? vertex : 0);
    const int miss = open ? Glance::MUST_SEARCH : Glance::CANNOT_RECEIVE;
    return Glance{stamp, hit ? edges : miss, job.values[hit ? parent : 0]};
  };
  sift(job, look, [&](int vertex, Glance seen) {
    if (seen.degree >= 0) {
      const Value value = settled_value(job, vertex, program::emit(seen.sent, 1));
      if (program::active(value)) {
        job.values[vertex] = value;
        job.stamps[vertex] = level + 1;
        tally.count(seen.degree);
      }
    }
    return Verdict{seen.degree == Glance::MUST_SEARCH, seen.stamp == level};
  });
}

DEVICE void work(const Job& job, Tally& tally) {
  if (state.phase == Phase::START) return start_traversal(job, SET_ASIDE, tally);
  if (state.pull) return sift_receivers(job, tally);
  sift_stamps(job, [](int stamp) { return stamp == state.level; });
}

DEVICE bool sends(const Job& job, int neighbor) { return has_bit(job.senders, neighbor); }

DEVICE Value emitted(const Job& job, int sender, double weight) {
  return program::emit(job.values[sender], weight);
}

DEVICE bool receives(const Job& job, int, int neighbor) {
  // The bitmap is 32 times smaller than the stamps, so it stays in cache.
  const bool masks = state.choice.duplicates() == Duplicates::BITMAP;
  return !(masks && has_bit(job.claimed, neighbor)) && job.stamps[neighbor] == UNREACHED;
}

DEVICE void deliver(const Job& job, Message message, bool exclusive, Tally& tally) {
  if (!__any_sync(ALL_LANES, message.target != NOBODY)) return;
  const Value value =
      message.target == NOBODY ? 0 : settled_value(job, message.target, message.value);
  const bool won = claim(job, program::active(value) ? message.target : NOBODY, exclusive);
  if (won) job.values[message.target] = value;
  admit(job, won ? message.target : NOBODY, tally);
}

#include "../engine.cuh"
