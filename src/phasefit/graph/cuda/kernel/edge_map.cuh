// The phases of an edge map. It builds a work list if it has none (COMPACT), visits the listed
// vertices' edges (EXPAND), and may then move the priority window or run a vertex map.
#include "balance/block.cuh"
#include "balance/degree.cuh"
#include "balance/edges.cuh"
#include "balance/virtual.cuh"
#include "balance/warp.cuh"
#include "traversal.cuh"

// Chooses the form of the work list. Returns EXPAND if the list exists already, or else COMPACT.
DEVICE Phase open_work_list(const Job& job) {
  if (state.pull ? state.op.dense : state.op.everyone) return expand_every_vertex(job);
  const int listed = state.pull ? receivers() : input();
  const bool is_known = !state.pull || (state.op.restricted && state.op.stack == NO_STACK);
  if (is_known && state.choice.frontier() == Frontier::QUEUE && set_in(listed).queued) {
    return expand_queue(queue_head(job, listed), set_in(listed).sizes.vertices);
  }
  state.compacted = true;
  return compact_into(state.choice.frontier() == Frontier::BITMAP ? Form::BITMAP : Form::QUEUE);
}

DEVICE Phase open_edge_map(const Job& job) {
  state.reversed = state.pull != state.op.reverse;
  state.compacted = false;
  if (state.op.stack != NO_STACK) open_push(job);
  if (state.op.prioritised) {
    if (state.window_width == 0) {
      // All the first receivers have to wait, so the first window opens at their least priority.
      state.window_width = state.first_width = job.window;
      state.window_end = -py::infinity();
    }
    state.window_edges += state.active.edges;
  }
  if (!state.op.collects) return open_work_list(job);
  // A level is pushed on a stack from its queue, so a program with a stack always writes queues.
  open_result(LEVEL_STACKS || (!state.pull && state.choice.frontier() == Frontier::QUEUE));
  const bool masks = !state.pull && state.choice.duplicates() == Duplicates::BITMAP;
  return masks ? Phase::CLEAR_CLAIMS : open_work_list(job);
}

// Returns the phase that follows the last edges, or a move of the window.
DEVICE Phase close_edge_map(const Job& job) {
  if (state.op.has_vertex_map) {
    if (state.op.restricted) state.frame.call_input_ = receivers();
    return Phase::MAP;
  }
  if (state.op.prioritised && state.next.vertices == 0) {
    if (state.waiting > 0) return open_window(job);
    state.window_width = state.window_edges = 0;
  }
  if (state.op.collects) {
    close_result(job);
    const Set& senders = set_in(input());
    set_in(output()).passed_vertices = senders.passed_vertices + senders.sizes.vertices;
    set_in(output()).passed_edges = senders.passed_edges + senders.sizes.edges;
  }
  return Phase::BETWEEN_CALLS;
}

// What a pull's compaction loads for one vertex.
struct Probe {
  bool eligible, sends;  // Whether it may receive, and whether it is in the frontier.
  int parent;            // Its likely parent, if that is in the frontier.
  int degree;
};

// Builds the work list of a pull. In a search, most of the vertices that a pull reaches are next to
// a hub. So each vertex first tries its likely parent, which takes only a coalesced load to find.
// If that edge settles the vertex, it is left off the list.
template <class Op> DEVICE void compact_receivers(const Job& job, ThreadSums& partial) {
  const bool probes = Op::PROBES_PARENTS && !state.queuing;
  const auto load = [&](int vertex) {
    Probe probe{bool(Op::guard(job, vertex) & may_receive<Op>(job, vertex)),
                !Op::EVERYONE && contains(job, input(), vertex), NO_VERTEX, 0};
    if constexpr (Op::PROBES_PARENTS) {
      // A lane with no parent to try loads from vertex 0. A branch would serialise the loads.
      const int parent = __ldg(job.likely_parents + vertex);
      probe.eligible &= parent != NO_VERTEX;
      const bool hit =
          probes & probe.eligible & contains(job, input(), probe.eligible ? parent : 0);
      probe.parent = hit ? parent : NO_VERTEX;
      probe.degree = degree(job.outgoing, hit ? vertex : 0);
    }
    return probe;
  };
  compact(job, load, [&](int vertex, Probe probe) {
    typename Op::Message message{};
    if (Op::PROBES_PARENTS && probe.parent != NO_VERTEX) {
      Op::emit(job, probe.parent, vertex, 1, 0, true, message);
      if (message.present && Op::apply(job, vertex, message, true) && Op::COLLECTS) {
        stamp_for_result(job, vertex);
        partial.count(probe.degree);
      }
    }
    return VertexFlags{probe.eligible && !message.present, probe.sends};
  });
}

// Builds the work list of a push.
DEVICE void compact_senders(const Job& job) {
  compact(
      job, [&](int vertex) { return contains(job, input(), vertex); },
      [](int, bool sends) { return VertexFlags{sends, sends}; });
}

// Asks the chosen load balancer for this lane's next edges. Returns false when none are left.
DEVICE bool next_assignment(const Job& job, unsigned& round, Assignment& work) {
  if (state.phase == Phase::EXPAND_PIECES) return assign_piece(job, round, work);
  switch (const Balance balance = state.choice.balance()) {
    case Balance::DEGREE: return assign_by_degree(job, round, work);
    case Balance::WARP: return assign_warp_mapped(job, round, work);
    case Balance::BLOCK: return assign_block_mapped(job, round, work);
    case Balance::EDGES: return assign_equal_edges(job, round, work);
    default:
      static_assert(int(Balance::VIRTUAL32) == int(Balance::VIRTUAL4) + 3);
      const int width =
          balance == Balance::THREAD ? 1 : 4 << (int(balance) - int(Balance::VIRTUAL4));
      return assign_virtual_warps(job, width, round, work);
  }
}

// Generated code calls `traverse` with the current call's edge function. It is inlined in only one
// place, so that the kernel holds one copy of each balancer and of each edge function.
DEVICE bool traverse_for_call(const Job& job, Assignment work, ThreadSums& partial);

DEVICE void expand(const Job& job, ThreadSums& partial) {
  unsigned round = 0;
  cursor() = {};
  if (state.phase == Phase::EXPAND && state.choice.balance() == Balance::EDGES)
    partition_edges(job, round);
  for (Assignment work; next_assignment(job, round, work);) {
    if (traverse_for_call(job, work, partial)) cursor().row.length = 0;
  }
}

// Runs the phases other than EXPAND that need the edge function.
template <class Op> DEVICE void prepare_edges(const Job& job, ThreadSums& partial) {
  if (state.phase == Phase::COMPACT) {
    if constexpr (Op::PULLS && !Op::DENSE) compact_receivers<Op>(job, partial);
  } else if constexpr (Op::PRIORITISED) {
    move_window<Op>(job, partial);
  }
}
