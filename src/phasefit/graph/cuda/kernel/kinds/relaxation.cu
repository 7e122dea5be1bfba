// programs.Relaxation: a vertex sends again whenever its value improves.
//
// With priorities, a vertex first reached beyond the window waits in a list of its own, which is
// gone through whenever the frontier runs empty (Davidson, Baxter, Garland and Owens, 2014).
constexpr bool FIRST_MESSAGE_SETTLES = false, KEEPS_LEVELS = false;

#include "../frontier.cuh"

constexpr uint64_t SIGN = 1ull << 63;

// The less the priority, the greater its key, and no number's key is zero.
DEVICE uint64_t key_of(double priority) {
  const uint64_t bits = pf::bit_cast<uint64_t>(priority);
  return bits & SIGN ? bits : ~bits ^ SIGN;
}

DEVICE double priority_of(uint64_t key) {
  return pf::bit_cast<double>(key & SIGN ? key : ~key ^ SIGN);
}

// Whether a vertex with this value has to wait, in which case the tally learns its priority.
DEVICE bool must_wait(Value value, Tally& tally) {
  if (!PRIORITISED || !(program::priority(value) > state.window_end)) return false;
  tally.least_waiting = max(tally.least_waiting, key_of(program::priority(value)));
  return true;
}

// Called by whole warps, with NOBODY in the lanes that have no vertex.
DEVICE void add_waiting(const Job& job, int vertex) {
  const unsigned slot = reserve_for_lanes(&team_sums(job).waiting, vertex != NOBODY);
  if (vertex != NOBODY) job.waiting[state.waiting_head + state.waiting + slot] = vertex;
}

DEVICE Phase open_window(const Job& job) {
  const Stepping stepping = state.choice.stepping();
  state.window_width *= stepping == Stepping::WIDEN ? 2 : stepping == Stepping::NARROW ? 0.5 : 1;
  state.window_end += state.window_width;
  const double least = priority_of(state.least_waiting);
  if (least > state.window_end) state.window_end = least + state.window_width;
  state.list_length = state.waiting;
  state.waiting_head = job.vertices - state.waiting_head;
  state.waiting = state.least_waiting = state.window_edges = 0;
  return Phase::MOVE_WINDOW;
}

// Releases the waiting vertices that the window now covers, and drops those that got in earlier.
DEVICE void move_window(const Job& job, Tally& tally) {
  const int* waited = job.waiting + (job.vertices - state.waiting_head);
  for_each_index(state.list_length, [&](unsigned i, bool valid) {
    const int vertex = valid && job.stamps[waited[i]] == SET_ASIDE ? waited[i] : NOBODY;
    const bool stays = vertex != NOBODY && must_wait(job.values[vertex], tally);
    if (vertex != NOBODY && !stays) job.stamps[vertex] = state.level + 1;
    add_waiting(job, stays ? vertex : NOBODY);
    admit(job, stays ? NOBODY : vertex, tally);
  });
}

DEVICE Phase open_iteration(const Job&) {
  const bool masks = !state.pull && state.choice.duplicates() == Duplicates::BITMAP;
  return masks ? Phase::CLEAR : open_forward();
}

DEVICE Phase next_phase(const Job& job) {
  if (state.phase == Phase::CLEAR) return open_forward();
  if (state.phase == Phase::START) {
    state.window_end = state.window_width = job.window;
    if (job.source_count) {
      state.window_end += program::priority(start_value(job, __ldg(job.sources), true));
    }
  }
  if (state.next.vertices == 0 && state.waiting > 0) return open_window(job);
  return step_forward(job) ? Phase::BETWEEN_ITERATIONS : Phase::FINISHED;
}

DEVICE void work(const Job& job, Tally& tally) {
  switch (state.phase) {
    case Phase::START: return start_traversal(job, UNREACHED, tally);
    case Phase::CLEAR: return clear_claims(job);
    case Phase::MOVE_WINDOW: return move_window(job, tally);
    default: return sift_stamps(job, [](int stamp) { return state.pull || stamp == state.level; });
  }
}

DEVICE bool sends(const Job& job, int neighbor) { return has_bit(job.senders, neighbor); }

DEVICE Value emitted(const Job& job, int sender, double weight) {
  return program::emit(job.values[sender], weight);
}

DEVICE bool receives(const Job&, int, int) { return true; }

DEVICE bool improves(Value message, Value old) {
  return !same_bits(program::combine(old, message), old);
}

DEVICE void deliver(const Job& job, Message message, bool exclusive, Tally& tally) {
  Value* slot = job.values + message.target;
  // Values only improve, so a stale one lets too many messages through and never too few.
  bool improved = message.target != NOBODY && improves(message.value, *slot);
  if (!__any_sync(ALL_LANES, improved)) return;
  improved = improved && improves(message.value, combine_into(slot, message.value, exclusive));
  improved = improved && program::active(message.value);
  const bool waits = improved && must_wait(message.value, tally);
  if (PRIORITISED) {
    const bool is_new =
        waits && atomicCAS(job.stamps + message.target, UNREACHED, SET_ASIDE) == UNREACHED;
    add_waiting(job, is_new ? message.target : NOBODY);
  }
  const bool won = claim(job, improved && !waits ? message.target : NOBODY, exclusive);
  admit(job, won ? message.target : NOBODY, tally);
}

#include "../engine.cuh"
