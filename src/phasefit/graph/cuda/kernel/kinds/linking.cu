// The methods `link` and `sample` of a program that spreads labels: a forest in `values`, in which
// a parent is always less than its child. Sampling is Afforest (Sutton, Ben-Nun and Barak, 2018).
constexpr bool FIRST_MESSAGE_SETTLES = false, KEEPS_LEVELS = false;

#include "../kind.cuh"
#include "../lists.cuh"
#include "../selection.cuh"

constexpr int SAMPLED_EDGES = 2;

// A stale parent is still an ancestor, so plain loads will do. It halves the path as it goes.
DEVICE int find_root(int* parents, int vertex) {
  int parent = parents[vertex];
  for (int above; (above = parents[parent]) != parent; vertex = parent, parent = above) {
    parents[vertex] = above;
  }
  return parent;
}

// A root that turns out to have a parent is replaced by it, so every attempt makes progress.
DEVICE void join(int* parents, int a, int b) {
  a = find_root(parents, a);
  b = find_root(parents, b);
  while (a != b) {
    const int high = max(a, b), low = min(a, b);
    const int found = atomicCAS(parents + high, high, low);
    if (found == high) return;
    a = find_root(parents, found);
    b = low;
  }
}

// Only a vertex's own thread writes its parent. Each jump is published, so chains shrink by halves.
DEVICE void flatten(int* parents, int vertex) {
  int parent = parents[vertex];
  if (parents[parent] == parent) return;  // Roots do not change in this phase.
  for (int above; (above = pf::load_fresh(parents + parent)) != parent; parent = above) {
    parents[vertex] = above;
  }
}

// The commonest root among 32 scattered vertices. Every warp finds the same one.
DEVICE int largest_component(const Job& job) {
  const int root = job.values[__umulhi(0x9E3779B9u * (lane() + 1), job.vertices)];
  const int votes = __popc(__match_any_sync(ALL_LANES, root)) * WARP + lane();
  const int winner = pf::warp_reduce(votes, [](int a, int b) { return max(a, b); });
  return __shfl_sync(ALL_LANES, root, winner % WARP);
}

DEVICE bool is_directed() { return feature(Feature::DIRECTED) != 0; }

DEVICE Phase open_iteration(const Job& job) {
  state.pull = state.reversed = false;
  if (job.method == Method::LINK) return expand_every_vertex(job);
  return state.iteration == 0 ? Phase::SAMPLE : sift_into(Form::QUEUE);
}

DEVICE Phase next_phase(const Job& job) {
  const bool samples = job.method == Method::SAMPLE;
  if (state.phase == Phase::START) {
    state.active = state.inactive = state.next;
    return Phase::BETWEEN_ITERATIONS;
  }
  if (state.phase == Phase::FLATTEN) {
    return samples && state.iteration == 0 ? Phase::BETWEEN_ITERATIONS : Phase::FINISHED;
  }
  // An edge out of the skipped component is seen only from its other end.
  if (state.phase == Phase::EXPAND && samples && is_directed() && !state.reversed) {
    state.reversed = true;
    return Phase::EXPAND;
  }
  return Phase::FLATTEN;
}

DEVICE void work(const Job& job, Tally& tally) {
  if (state.phase == Phase::SIFT) {
    const int skipped = largest_component(job);
    return sift(
        job, [&](int vertex) { return job.values[vertex]; },
        [&](int, int root) { return Verdict{root != skipped, false}; });
  }
  for_each_index(job.vertices, [&](int vertex, bool valid) {
    if (!valid) return;
    if (state.phase == Phase::FLATTEN) return flatten(job.values, vertex);
    const int edges = degree(job.outgoing, vertex);
    if (state.phase == Phase::START) {
      job.values[vertex] = vertex;
      return tally.count(edges);
    }
    const int* neighbors = job.outgoing.neighbors + __ldg(job.outgoing.offsets + vertex);
    for (int i = 0; i < min(edges, SAMPLED_EDGES); i++)
      join(job.values, vertex, __ldg(neighbors + i));
  });
}

DEVICE bool sends(const Job&, int) { return false; }

DEVICE Value emitted(const Job&, int sender, double) { return sender; }

// Where every row is walked, an undirected edge is linked from one of its ends.
DEVICE bool receives(const Job& job, int owner, int neighbor) {
  return neighbor < owner || job.method == Method::SAMPLE || is_directed();
}

DEVICE void deliver(const Job& job, Message message, bool, Tally&) {
  if (message.target != NOBODY) join(job.values, message.value, message.target);
}

#include "../engine.cuh"
