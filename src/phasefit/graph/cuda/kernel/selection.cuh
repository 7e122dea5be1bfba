// Chooses an iteration's schedule on the device: computes the features, and walks the decision
// trees. policy.Tables describes the trees, and trees.py packs them.
#include "state.cuh"

__shared__ float features[FEATURES];
__shared__ const Node* nodes;

DEVICE float& feature(Feature name) { return features[int(name)]; }

// One thread walks the trees while all others wait, so they are kept in shared memory if they fit.
DEVICE bool nodes_fit(const Job& job) { return job.node_count <= MOST_SHARED_NODES; }

DEVICE void load_selection(const Job& job) {
  if (block_thread() == 0) nodes = nodes_fit(job) ? shared_part<Node>(Part::NODES) : job.nodes;
  if (block_thread() < FEATURES) features[block_thread()] = job.graph_features[block_thread()];
  for (int i = block_thread(); nodes_fit(job) && i < job.node_count; i += blockDim.x) {
    shared_part<Node>(Part::NODES)[i] = job.nodes[i];
  }
}

DEVICE float ratio(float part, float whole) { return __fdividef(part, fmaxf(whole, 1)); }

DEVICE float ratio_to_mean(Times times) {
  return times.total > 0 ? __fdividef(times.last * state.iteration, times.total) : 1;
}

// Computes the iteration's features. The graph's size is read from shared memory, because values
// derived from the kernel's arguments would occupy every thread's registers for the whole run.
DEVICE void compute_features() {
  const float vertices = feature(Feature::VERTICES), edges = feature(Feature::EDGES);
  const float active = state.active.vertices, active_edges = state.active.edges;
  const float inactive = state.inactive.vertices, inactive_edges = state.inactive.edges;
  feature(Feature::ITERATION) = state.iteration;
  feature(Feature::ACTIVE_VERTICES) = active;
  feature(Feature::ACTIVE_EDGES) = active_edges;
  feature(Feature::ACTIVE_VERTEX_RATIO) = ratio(active, vertices);
  feature(Feature::ACTIVE_EDGE_RATIO) = ratio(active_edges, edges);
  feature(Feature::ACTIVE_DEGREE_MEAN) = ratio(active_edges, active);
  feature(Feature::ACTIVE_DEGREE_MAX) = state.active.max_degree;
  feature(Feature::INACTIVE_VERTICES) = inactive;
  feature(Feature::INACTIVE_EDGES) = inactive_edges;
  feature(Feature::INACTIVE_VERTEX_RATIO) = ratio(inactive, vertices);
  feature(Feature::INACTIVE_EDGE_RATIO) = ratio(inactive_edges, edges);
  feature(Feature::INACTIVE_DEGREE_MEAN) = ratio(inactive_edges, inactive);
  feature(Feature::EDGE_BALANCE) = ratio(active_edges, inactive_edges + 1);
  feature(Feature::GROWTH) = ratio(active, state.last_active_vertices);
  feature(Feature::WINDOW_EDGES) = state.window_edges;
  feature(Feature::WAITING_RATIO) = ratio(state.waiting, state.window_edges + 1);
  feature(Feature::RETURNING) = state.op.restricted;
  feature(Feature::FILTER_TIME_RATIO) = ratio_to_mean(state.filter);
  feature(Feature::EXPAND_TIME_RATIO) = ratio_to_mean(state.expand);
  const float work = active + active_edges, scanned = inactive + vertices / 64.0f;
  const float probed =
      fminf(inactive_edges, inactive * ratio(inactive_edges + active_edges, active_edges + 1));
  feature(Feature::WORK) = work;
  feature(Feature::HUB_SHARE) = ratio(state.active.max_degree, active_edges + 1);
  feature(Feature::FULL_PULL_GAIN) = ratio(work, scanned + inactive_edges);
  feature(Feature::SHORT_PULL_GAIN) = ratio(work, scanned + probed);
  feature(Feature::PROFILE) = state.op.profile;
  feature(Feature::PULL) = 0;
}

// Returns the script's next choice if there is a script. Otherwise each tree in turn decides the
// patterns that the earlier ones left open.
DEVICE Choice ask_policy(const Job& job) {
  if (job.script_length) return {__ldg(job.script + state.iteration % job.script_length)};
  Choice choice{0};
  unsigned decided = 0;
  for (int root = 0; root < job.root_count; root++) {  // The roots come first among the nodes.
    Node node = nodes[root];
    while (node.feature >= 0) {
      node = nodes[features[node.feature] <= node.threshold ? node.below : node.above];
    }
    choice.bits |= node.above & ~decided;
    decided |= node.below;
    feature(Feature::PULL) = state.op.pulls && choice.direction() == Direction::PULL;
  }
  return choice;
}

// Returns the policy's choice, with any candidate that this call does not allow replaced.
DEVICE Choice choose(const Job& job) {
  compute_features();
  Choice choice = ask_policy(job);
  if (!state.op.pulls) choice.set(Pattern::DIRECTION, int(Direction::PUSH));
  if (!state.op.tolerant && choice.duplicates() != Duplicates::BITMAP) {
    choice.set(Pattern::DUPLICATES, int(Duplicates::CLAIM));
  }
  return choice;
}

// Like `choose`, but a small frontier reuses the operator's last choice until its vertices or edges
// cross a power of two. The whole grid waits while one thread chooses, and a long run has thousands
// of small frontiers.
DEVICE Choice cached_choice(const Job& job) {
  constexpr int64_t SMALL = 1 << 16;
  CachedChoice& cached = state.cached[state.call];
  const bool small = state.active.edges < SMALL && !job.trace && !job.script_length;
  const unsigned size_class = __clzll(state.active.vertices) << 8 | __clzll(state.active.edges);
  if (!small || size_class != cached.size_class) cached = {choose(job), size_class};
  return cached.choice;
}

DEVICE TraceRecord* trace_record(const Job& job) {
  return job.trace && blockIdx.x == 0 ? job.trace + (state.iteration - job.first_iteration)
                                      : nullptr;
}

DEVICE void trace_choice(const Job& job) {
  TraceRecord* record = trace_record(job);
  if (!record) return;
  record->call = state.call;
  feature(Feature::PULL) = state.pull;
#pragma unroll 1
  for (int i = 0; i < FEATURES; i++) record->features[i] = features[i];
#pragma unroll 1
  for (int i = 0; i < PATTERNS; i++) record->choice[i] = state.choice[Pattern(i)];
}
