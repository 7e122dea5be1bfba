// The persistent kernel that runs a whole graph program.
//
// A run is a sequence of phases with a grid barrier after each. Between two phases, the first
// thread of every block works out the next one. When an operator call is complete, that thread
// resumes the program's driver and asks the decision trees for a schedule. A BFS might run:
//
//   START             clear the stamps
//   MAP, STORE        hops = -1 everywhere, and hops[source] = 0
//   SINGLE            frontier = {source}
//   EXPAND            push from the frontier's queue
//   COMPACT, EXPAND   list the vertices that are not yet reached, and pull into them
//   ...               until the frontier is empty
//
// Blocks communicate in only two ways. Within a phase they use atomics, and they read a stamp or
// value that another block may be changing only where the old and the new one are both correct.
// Everything else is written before a grid barrier and read after it.
//
// The program's generated code comes before this file, and defines:
//
//   int drive(job)               resumes the driver, and returns its next request;
//   Operator describe(call)      returns a call's traits;
//   run_function(job, partial)   runs a phase, other than EXPAND, that needs the call's function;
//   restore_results(job)         calls restore_order for each result.

// Under fusion=block, a phase with more items than this for each thread still uses the whole grid.
// Edges do not count as items.
constexpr int SINGLE_BLOCK_ITEMS_PER_THREAD = 4;
// A launch ends after this many calls, so that even a driver without iterations can be interrupted.
constexpr unsigned MOST_CALLS_IN_LAUNCH = 1 << 20;

// Runs the current phase. All threads of the team call this.
DEVICE void do_phase(const Job& job, ThreadSums& partial) {
  if (LEVEL_STACKS && state.stacking) push_level(job);
  switch (state.phase) {
    case Phase::START:
      if (job.wait_states) clear(job.wait_states, job.vertices);
      return clear(job.stamps, int64_t(SET_BUFFERS) * job.vertices);
    case Phase::WAIT: return;
    case Phase::STORE: return store_element();
    case Phase::RESTAMP: return restamp(job);
    case Phase::SINGLE: return make_single(job);
    case Phase::CLEAR_STACK: return clear(stack_bits(job), bitmap_words(job));
    case Phase::POP: return pop_level(job);
    case Phase::CLEAR_CLAIMS: return clear(job.claimed, bitmap_words(job));
    default: break;
  }
  if (state.phase == Phase::EXPAND || state.phase == Phase::EXPAND_PIECES) {
    if (HAS_EDGE_MAPS) expand(job, partial);
  } else if (state.phase == Phase::COMPACT && !state.pull) {
    if (COMPACTS) compact_senders(job);
  } else {
    run_function(job, partial);
  }
  if (COMPACTS && state.phase == Phase::COMPACT && state.form == Form::QUEUE) bitmap_to_queue(job);
  flush_block(job, partial);
}

DEVICE Phase close_vertex_map(const Job& job) {
  for (int i = 0; i < MOST_TOTALS; i++) state.totals[i] = block_sums.totals[i];
  if (state.op.collects) {
    close_result(job);
    set_in(output()).passed_vertices = set_in(input()).passed_vertices;
    set_in(output()).passed_edges = set_in(input()).passed_edges;
  }
  return Phase::BETWEEN_CALLS;
}

// Adds the finished phase's Sums to the State. Returns the call's next phase, or BETWEEN_CALLS.
DEVICE Phase close_phase(const Job& job) {
  const bool expanded = state.phase == Phase::EXPAND || state.phase == Phase::EXPAND_PIECES;
  if (job.timed) (expanded ? state.expand : state.filter).last += block_sums.clock - state.clock;
  if (block_sums.failure) state.failure = block_sums.failure;
  state.next.vertices += block_sums.vertices;
  state.next.edges += block_sums.edges;
  state.next.max_degree = max(state.next.max_degree, int64_t(block_sums.max_degree));
  state.least_waiting = max(state.least_waiting, block_sums.least_waiting);
  state.waiting += block_sums.waiting;
  state.pieces = block_sums.pieces;
  state.stacking = false;
  switch (state.phase) {
    case Phase::CLEAR_CLAIMS: return open_work_list(job);
    case Phase::COMPACT: return expand_compacted(job);
    case Phase::EXPAND:
    case Phase::EXPAND_PIECES:
    case Phase::MOVE_WINDOW: return state.pieces ? Phase::EXPAND_PIECES : close_edge_map(job);
    case Phase::MAP: return close_vertex_map(job);
    case Phase::SINGLE:
    case Phase::POP: close_result(job); break;
    case Phase::RESTAMP:
      for (int buffer = 0; buffer < SET_BUFFERS; buffer++) set_in(buffer).stamp = 1;
      state.last_stamp = 1;
      break;
    default: break;
  }
  return Phase::BETWEEN_CALLS;
}

DEVICE void close_iteration(const Job& job) {
  if (TraceRecord* record = trace_record(job)) {
    record->seconds = 1e-9 * (state.clock - state.iteration_clock);
  }
  state.filter.total += state.filter.last;
  state.expand.total += state.expand.last;
  state.last_active_vertices = state.active.vertices;
  state.iteration++;
  state.iterating = false;
  state.pausing = state.choice.fusion() == Fusion::LAUNCH;
}

// Sizes up the frontier, and chooses the iteration's schedule.
DEVICE void open_iteration(const Job& job) {
  const Set& active = set_in(input());
  state.active = active.sizes;
  state.inactive = set_in(state.op.restricted ? receivers() : -1).sizes;
  if (!state.op.restricted && !state.op.everyone) {
    const int64_t vertices = active.sizes.vertices + active.passed_vertices * state.op.narrows;
    const int64_t edges = active.sizes.edges + active.passed_edges * state.op.narrows;
    state.inactive = {max(job.vertices - vertices, 0ll), max(job.edges - edges, 0ll), 0};
  }
  state.choice = cached_choice(job);
  state.pull = state.choice.direction() == Direction::PULL;
  trace_choice(job);
  state.iterating = true;
  state.iteration_clock = state.clock;
  state.filter.last = state.expand.last = 0;
}

// Starts the call that the driver has requested, and returns its first phase.
DEVICE Phase open_call(const Job& job) {
  if (state.op.iterates) open_iteration(job);
  switch (state.op.kind) {
    case Kind::EDGE_MAP: return open_edge_map(job);
    case Kind::VERTEX_MAP:
      if (state.op.collects) open_result(true);
      return Phase::MAP;
    case Kind::SINGLE:
      open_result(true);
      state.next = {1, degree(job.outgoing, input()), degree(job.outgoing, input())};
      return Phase::SINGLE;
    case Kind::CLEAR: stack() = {}; return Phase::CLEAR_STACK;
    case Kind::PUSH: open_push(job); return Phase::WAIT;
    default: open_pop(job); return Phase::POP;
  }
}

// Resumes the driver, and returns the next phase. BETWEEN_CALLS means that the launch ends here.
DEVICE Phase next_call(const Job& job) {
  if (state.iterating) close_iteration(job);
  if (!state.has_call) {
    state.call = drive(job);
    state.has_call = true;
    if (state.call >= 0) state.op = describe(state.call);
  }
  if (state.call == FINISH) return Phase::FINISHED;
  if (state.has_read) return Phase::WAIT;
  if (state.last_stamp >= LAST_STAMP) return Phase::RESTAMP;
  const bool stops = state.pausing || state.iteration >= job.end_iteration;
  if (state.call >= 0 && state.op.iterates && stops) return Phase::BETWEEN_CALLS;
  if (state.calls_in_launch++ > MOST_CALLS_IN_LAUNCH) return Phase::BETWEEN_CALLS;
  state.has_call = false;
  return state.call == STORE_ELEMENT ? Phase::STORE : open_call(job);
}

// Returns how many items the phase processes, not counting edges.
DEVICE int64_t items_beside_edges(const Job& job) {
  const int64_t stacked = state.stacking ? set_in(input()).sizes.vertices : 0;
  switch (state.phase) {
    case Phase::MOVE_WINDOW: return state.list_length;
    case Phase::POP: return state.next.vertices;
    case Phase::MAP:
      if (state.op.counted) return state.frame.call_input_;
      return set_in(input()).queued ? set_in(input()).sizes.vertices : job.vertices;
    case Phase::CLEAR_STACK:
    case Phase::CLEAR_CLAIMS: return bitmap_words(job);
    case Phase::COMPACT:
    case Phase::RESTAMP: return job.vertices;
    default: return stacked;
  }
}

DEVICE bool has_sums() {
  if (state.phase == Phase::MAP) return state.op.collects || state.op.totals || state.op.has_checks;
  return state.phase >= Phase::COMPACT;
}

// Moves the State on to the next phase. The first thread of each block calls this.
DEVICE void advance_phase(const Job& job) {
  if (state.phase == Phase::START) {
    const int64_t degree_max = feature(Feature::DEGREE_RANGE);
    set_in(-1).sizes = {job.vertices, job.edges, degree_max};
    state.phase = Phase::BETWEEN_CALLS;
  } else if (!state.entering) {
    state.phase = close_phase(job);
  }
  state.entering = state.has_read = false;
  state.clock = block_sums.clock;
  block_sums = {};
  if (state.phase == Phase::BETWEEN_CALLS && !state.failure) state.phase = next_call(job);
  if (state.failure) state.phase = Phase::FINISHED;
  state.running = state.phase > Phase::FINISHED;
  state.reduces = job.timed || has_sums();
  // If the driver has just read an array in every block, block 0 must not run ahead of the others.
  state.single_block = state.running && state.choice.fusion() == Fusion::BLOCK &&
                       (state.single_block || !state.has_read) &&
                       items_beside_edges(job) <= SINGLE_BLOCK_ITEMS_PER_THREAD * blockDim.x;
}

DEVICE void copy_state(State& to, const State& from) {
  for (unsigned word = block_thread(); word < sizeof(State) / sizeof(int); word += blockDim.x) {
    memcpy(reinterpret_cast<int*>(&to) + word, reinterpret_cast<const int*>(&from) + word,
           sizeof(int));
  }
  __syncthreads();
}

// Loads the State at the start of a launch. The launch's first phase is empty, except that a run's
// first launch clears the stamps in it. Its barrier keeps block 0 from saving a later State before
// every block has loaded this one.
DEVICE void enter(const Job& job) {
  load_selection(job);
  shared_part<uint64_t>(Part::RECENT)[block_thread()] = 0;
  copy_state(state, job.control->state);
  if (block_thread() == 0) {
    state.running = state.entering = true;
    state.pausing = state.calls_in_launch = 0;
    state.reduces = job.timed;
    block_sums = {};
  }
  __syncthreads();
}

// The main loop. While block 0 runs alone, the other blocks wait at the grid barrier. They then
// load the State that it has saved.
DEVICE void run_phases(const Job& job) {
  while (state.running) {
    const bool single_block = state.single_block;
    if (single_block && blockIdx.x != 0) {
      pf::grid_barrier(&job.control->arrivals, /*back_off=*/true);
      copy_state(state, job.control->state);
      continue;
    }
    ThreadSums partial{};
    if (!state.entering || state.phase == Phase::START) do_phase(job, partial);
    reduce_sums(job, partial);
    if (block_thread() == 0) advance_phase(job);
    __syncthreads();
    const bool rejoins = single_block && !state.single_block;
    if (blockIdx.x == 0 && (rejoins || !state.running)) copy_state(job.control->state, state);
    if (rejoins) pf::grid_barrier(&job.control->arrivals);
  }
}

// The bound of 1024 threads holds the kernel to 64 registers, whatever the block's size.
extern "C" __global__ void __launch_bounds__(1024, 1)
    run(unsigned vertices, int64_t edges, const int64_t* out_offsets, const int* out_neighbors,
        const Weight* out_weights, const int64_t* in_offsets, const int* in_neighbors,
        const Weight* in_weights, const int64_t* in_edges, const int* order, const int* rank,
        const int* likely_parents, Control* control, unsigned* stamps, int* queue, int* waiting,
        int* wait_states, unsigned* listed, unsigned* senders, unsigned* claimed, unsigned* stacked,
        Level* levels, int2* pieces, int64_t* edge_starts, int64_t* block_totals ARRAY_PARAMETERS,
        double window, const float* graph_features, const Node* nodes, const unsigned* script,
        int node_count, int root_count, int script_length, bool timed, int64_t first_iteration,
        int64_t end_iteration, TraceRecord* trace) {
  const Job job{vertices,
                edges,
                {out_offsets, out_neighbors, out_weights, nullptr},
                {in_offsets, in_neighbors, in_weights, in_edges},
                order,
                rank,
                likely_parents,
                control,
                stamps,
                queue,
                waiting,
                wait_states,
                listed,
                senders,
                claimed,
                stacked,
                levels,
                pieces,
                edge_starts,
                block_totals,
                window,
                graph_features,
                nodes,
                script,
                node_count,
                root_count,
                script_length,
                timed,
                first_iteration,
                end_iteration,
                trace,
                {ARRAY_ARGUMENTS}};
  enter(job);
  run_phases(job);
  if (state.phase == Phase::FINISHED && job.rank) restore_results(job);
}
