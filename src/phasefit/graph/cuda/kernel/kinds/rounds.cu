// programs.Rounds: every vertex sends its share in every iteration.
constexpr bool FIRST_MESSAGE_SETTLES = false, KEEPS_LEVELS = false;

#include "../kind.cuh"
#include "../lists.cuh"

DEVICE Phase open_iteration(const Job& job) {
  state.reversed = state.pull;
  return expand_every_vertex(job);
}

DEVICE Phase next_phase(const Job& job) {
  if (state.phase == Phase::EXPAND) return Phase::UPDATE;
  const bool updated = state.phase == Phase::UPDATE;
  if (!updated) state.active = state.inactive = state.next;
  state.stranded = block_sums.stranded;
  const bool converged = updated && block_sums.change < job.tolerance;
  const bool spent = state.iteration + updated >= job.max_iterations;
  return converged || spent ? Phase::FINISHED : Phase::BETWEEN_ITERATIONS;
}

// START and UPDATE: the new values, and the shares that they send next.
DEVICE void work(const Job& job, Tally& tally) {
  const bool starts = state.phase == Phase::START;
  double change = 0, stranded = 0;
  for_each_index(job.vertices, [&](int vertex, bool valid) {
    if (!valid) return;
    const int edges = degree(job.outgoing, vertex);
    const Value value =
        starts ? program::start(job.vertices)
               : program::update(job.totals[vertex], state.stranded, job.vertices, job.parameter);
    if (starts) {
      tally.count(edges);
    } else {
      change += fabs(double(value) - double(job.values[vertex]));
    }
    if (edges == 0) {
      stranded += value;
    } else {
      job.shares[vertex] = program::emit(value, edges);
    }
    job.values[vertex] = value;
    job.totals[vertex] = program::identity();
  });
  add_to_block(&block_sums.change, change);
  add_to_block(&block_sums.stranded, stranded);
}

DEVICE bool sends(const Job&, int) { return true; }

DEVICE Value emitted(const Job& job, int sender, double) { return job.shares[sender]; }

DEVICE bool receives(const Job&, int, int) { return true; }

DEVICE void deliver(const Job& job, Message message, bool exclusive, Tally&) {
  if (message.target == NOBODY) return;
  if (exclusive) {
    job.totals[message.target] = message.value;
  } else {
    combine_into(job.totals + message.target, message.value, false);
  }
}

#include "../engine.cuh"
