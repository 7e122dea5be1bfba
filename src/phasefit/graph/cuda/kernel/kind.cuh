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

// In pull, whether a neighbour has a message. It only loads, so that several calls overlap.
DEVICE bool sends(const Job& job, int neighbor);
// The message that a vertex sends along an edge.
DEVICE Value emitted(const Job& job, int sender, double weight);
// In push, whether a neighbour may need the owner's message.
DEVICE bool receives(const Job& job, int owner, int neighbor);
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
