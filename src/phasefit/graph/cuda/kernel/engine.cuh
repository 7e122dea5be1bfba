// The one kernel: it runs phase after phase, and chooses every iteration's patterns itself.
//
// Blocks talk to each other in two ways only. Within a phase they use atomics, and where they
// read a stamp or value that another block may be changing, either the old or the new one is
// right. Everything else is written before a grid barrier and read after it.
#include "balance/block.cuh"
#include "balance/degree.cuh"
#include "balance/edges.cuh"
#include "balance/thread.cuh"
#include "balance/virtual.cuh"
#include "balance/warp.cuh"
#include "selection.cuh"
#include "writes.cuh"

// One block does a phase over more items than this for each of its threads only to expand edges.
constexpr int SOLO_ITEMS_PER_THREAD = 4;

DEVICE void expand(const Job& job, Tally& tally) {
  switch (const Balance balance = state.choice.balance()) {
    case Balance::DEGREE: return expand_by_degree(job, tally);
    case Balance::THREAD: return expand_by_threads(job, tally);
    case Balance::WARP: return expand_by_warps(job, tally);
    case Balance::BLOCK: return expand_by_blocks(job, tally);
    case Balance::EDGES: return expand_by_edges(job, tally);
    default:
      static_assert(int(Balance::VIRTUAL32) == int(Balance::VIRTUAL4) + 3);
      return expand_by_virtual_warps(job, 4 << (int(balance) - int(Balance::VIRTUAL4)), tally);
  }
}

DEVICE void do_phase(const Job& job, Tally& tally) {
  if (state.phase == Phase::EXPAND) {
    expand(job, tally);
  } else if (state.phase == Phase::EXPAND_PIECES) {
    expand_pieces(job, tally);
  } else {
    work(job, tally);
  }
  empty_stages(job, tally);
}

DEVICE Phase close_phase(const Job& job) {
  const bool expanded = state.phase == Phase::EXPAND || state.phase == Phase::EXPAND_PIECES;
  (expanded ? state.expand : state.filter).last += block_sums.clock - state.clock;
  state.next.vertices += block_sums.vertices;
  state.next.edges += block_sums.edges;
  state.next.max_degree = max(state.next.max_degree, int64_t(block_sums.max_degree));
  state.least_waiting = max(state.least_waiting, block_sums.least_waiting);
  state.waiting += block_sums.waiting;
  state.pieces = block_sums.pieces;
  if (state.phase == Phase::SIFT) return expand_sifted(job);
  if (state.pieces) return Phase::EXPAND_PIECES;
  if (expanded) state.phase = Phase::EXPAND;
  return next_phase(job);
}

DEVICE void close_iteration(const Job& job) {
  if (TraceRecord* record = trace_record(job)) {
    record->seconds = 1e-9 * (state.clock - state.iteration_clock);
  }
  state.filter.total += state.filter.last;
  state.expand.total += state.expand.last;
  state.iteration++;
  state.iterating = false;
  if (state.choice.fusion() == Fusion::LAUNCH) state.running = false;
}

DEVICE Phase begin_iteration(const Job& job) {
  state.window_edges += state.active.edges;
  describe_iteration(job);
  state.choice = choose(job);
  state.pull = state.choice.direction() == Direction::PULL;
  feature(Feature::PULL) = state.pull;
  trace_choice(job);
  state.iterating = true;
  state.iteration_clock = state.clock;
  state.filter.last = state.expand.last = 0;
  state.last_active_vertices = state.active.vertices;
  return open_iteration(job);
}

DEVICE int64_t items_beside_edges(const Job& job) {
  switch (state.phase) {
    case Phase::EXPAND:
    case Phase::EXPAND_PIECES: return 0;
    case Phase::MOVE_WINDOW: return state.list_length;
    case Phase::SCORE: return state.active.vertices;
    default: return job.vertices;
  }
}

// What each block's first thread does between two phases.
DEVICE void move_on(const Job& job) {
  if (!state.entering) state.phase = close_phase(job);
  state.entering = false;
  state.clock = block_sums.clock;
  block_sums = {};
  if (state.phase == Phase::BETWEEN_ITERATIONS || state.phase == Phase::FINISHED) {
    if (state.iterating) close_iteration(job);
    if (state.phase == Phase::FINISHED || state.iteration >= job.end_iteration)
      state.running = false;
    if (state.running) state.phase = begin_iteration(job);
  }
  state.solo = state.running && state.choice.fusion() == Fusion::BLOCK &&
               items_beside_edges(job) <= SOLO_ITEMS_PER_THREAD * blockDim.x;
}

DEVICE void copy_state(State& to, const State& from) {
  static_assert(sizeof(State) / sizeof(int) <= 128, "the smallest block copies a word a thread");
  if (threadIdx.x < sizeof(State) / sizeof(int)) {
    memcpy(reinterpret_cast<int*>(&to) + threadIdx.x,
           reinterpret_cast<const int*>(&from) + threadIdx.x, sizeof(int));
  }
  __syncthreads();
}

// A launch begins with an empty phase. Its barrier keeps block 0 from saving a later State before
// every block has loaded this one.
DEVICE void enter(const Job& job) {
  load_selection(job);
  shared_part<uint64_t>(Part::RECENT)[threadIdx.x] = 0;
  copy_state(state, job.control->state);
  if (threadIdx.x == 0) {
    state.running = state.entering = true;
    block_sums = {};
  }
  __syncthreads();
}

DEVICE void run_phases(const Job& job) {
  while (state.running) {
    const bool solo = state.solo;
    if (solo && blockIdx.x != 0) {
      pf::grid_barrier(&job.control->arrivals, /*patient=*/true);
      copy_state(state, job.control->state);
      continue;
    }
    Tally tally{};
    if (!state.entering) do_phase(job, tally);
    gather_sums(job, tally);
    if (threadIdx.x == 0) move_on(job);
    __syncthreads();
    const bool rejoins = solo && !state.solo;
    if (blockIdx.x == 0 && (rejoins || !state.running)) copy_state(job.control->state, state);
    if (rejoins) pf::grid_barrier(&job.control->arrivals);
  }
}

// Where the layout renumbers the vertices, the answer goes to edge_starts, which is free by now.
template <class T> DEVICE void restore_order(const Job& job, const T* answer) {
  for_each_index(job.vertices, [&](unsigned vertex, bool valid) {
    if (valid) reinterpret_cast<T*>(job.edge_starts)[vertex] = answer[__ldg(job.rank + vertex)];
  });
}

DEVICE void run_job(const Job& job) {
  enter(job);
  run_phases(job);
  if (state.phase != Phase::FINISHED || !job.rank) return;
  if (KEEPS_LEVELS) {
    restore_order(job, job.scores);
  } else {
    restore_order(job, job.values);
  }
}

// The bound of 1024 threads holds the kernel to 64 registers, whatever the block's size.
extern "C" __global__ void __launch_bounds__(1024, 1) run(
    unsigned vertices, int64_t edges,
    const int64_t* out_offsets, const int* out_neighbors, const Weight* out_weights,
    const int64_t* in_offsets, const int* in_neighbors, const Weight* in_weights,
    const int* order, const int* rank, const int* likely_parents,
    Control* control, Value* values, Value* totals, Value* shares, double* scores,
    int* stamps, int* queue, int* waiting, unsigned* listed, unsigned* senders, unsigned* claimed,
    Level* levels, int2* pieces, int64_t* edge_starts, int64_t* block_totals,
    const int* sources, int source_count,
    double window, double parameter, double tolerance, int max_iterations, int method,
    const float* graph_features, const Node* nodes, const unsigned* script,
    int node_count, int root_count, int script_length,
    int64_t first_iteration, int64_t end_iteration, TraceRecord* trace) {
  run_job({vertices, edges,
           {out_offsets, out_neighbors, out_weights},
           {in_offsets, in_neighbors, in_weights},
           order, rank, likely_parents,
           control, values, totals, shares, scores,
           stamps, queue, waiting, listed, senders, claimed,
           levels, pieces, edge_starts, block_totals,
           sources, source_count,
           window, parameter, tolerance, max_iterations, Method(method),
           graph_features, nodes, script,
           node_count, root_count, script_length,
           first_iteration, end_iteration, trace});
}
