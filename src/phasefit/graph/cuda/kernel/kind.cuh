// What each file in kinds/ defines, for the engine to call.
#include "sums.cuh"

struct Message {
  int target = NOBODY;
  Value value = 0;
};

// For each block's first thread, between two phases:

// Sets up an iteration whose choices are made, and returns its first phase.
DEVICE Phase open_iteration(const Job& job);
// The phase after state.phase. The phases of the work list and its edges count as one EXPAND.
DEVICE Phase next_phase(const Job& job);

// For the whole team:

// Does one of the kind's own phases, or SIFT.
DEVICE void work(const Job& job, Tally& tally);

// For the load balancers:

// The message that crosses one edge in the row of a listed vertex, if any does.
DEVICE Message carry(const Job& job, const Rows& rows, int owner, int neighbor, int64_t edge);
// Called by whole warps. `exclusive` promises that no other thread has one for the same target.
DEVICE void deliver(const Job& job, Message message, bool exclusive, Tally& tally);

DEVICE bool same_bits(Value a, Value b) {
  return pf::bit_cast<pf::Word<Value>>(a) == pf::bit_cast<pf::Word<Value>>(b);
}

// The plain and the atomic update, both from the program's `combine`. Returns the old value.
DEVICE Value combine_into(Value* slot, Value message, bool exclusive) {
  if (exclusive) {
    const Value old = *slot;
    *slot = program::combine(old, message);
    return old;
  }
  if (COMBINER == Combiner::ADD) return pf::atomic_add(slot, message);
  if (COMBINER == Combiner::MIN) return pf::atomic_min(slot, message);
  if (COMBINER == Combiner::MAX) return pf::atomic_max(slot, message);
  return pf::atomic_update(slot, [=](Value old) { return program::combine(old, message); });
}
