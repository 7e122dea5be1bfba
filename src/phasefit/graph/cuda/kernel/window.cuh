// The priority window of an edge map: the near-far method of Davidson, Baxter, Garland and Owens
// (2014).
//
// An updated vertex joins the result if its priority is at most `window_end`. Otherwise it goes on
// the waiting list. When the result would be empty, the window moves on by its width, and one pass
// over the list releases the vertices that it now covers:
//
//   end 10, width 10:   result {a: 4, b: 9}   waiting {c: 12, d: 31}
//   end 20:             result {c: 12}        waiting {d: 31}
#include "selection.cuh"
#include "writes.cuh"

// A vertex is on the list at most once. Its entry is stale if it has joined a result since.
enum WaitState { UNLISTED, WAITING, STALE };

// Each move reads the whole list, so a window that is far too narrow takes quadratic time.
// `state.excess_reads` counts the entries read beyond READS_PER_EDGE for each edge visited. Once
// that exceeds EXCESS_PASSES times the list's length, the window ends at the least of a few sampled
// priorities, whatever its width. A move then releases a fair share of the list, even if the
// weights differ by a hundred powers of ten.
constexpr int READS_PER_EDGE = 4, EXCESS_PASSES = 4, SMALL_LIST = 256, SAMPLES = 8;

// Returns whether a vertex lies beyond the window. If so, its priority enters `least_waiting`.
template <class Op> DEVICE bool must_wait(const Job& job, int vertex, ThreadSums& partial) {
  const double priority = Op::priority(job, vertex);
  if (!(priority > state.window_end)) return false;
  partial.least_waiting = max(partial.least_waiting, key_of<Reduction::MIN>(priority));
  return true;
}

// Appends a vertex to the waiting list. Whole warps call this, with NO_VERTEX in the idle lanes.
DEVICE void add_waiting(const Job& job, int vertex) {
  const unsigned slot = reserve_for_lanes(&team_sums(job).waiting, vertex != NO_VERTEX);
  if (vertex != NO_VERTEX) job.waiting[state.waiting_head + state.waiting + slot] = vertex;
}

// Returns whether the vertex may join the result now, and otherwise puts it on the waiting list.
// Whole warps call this, with NO_VERTEX in the idle lanes.
template <class Op> DEVICE bool is_in_window(const Job& job, int vertex, ThreadSums& partial) {
  const bool waits = vertex != NO_VERTEX && must_wait<Op>(job, vertex, partial);
  const bool is_new = waits && atomicExch(job.wait_states + vertex, WAITING) == UNLISTED;
  add_waiting(job, is_new ? vertex : NO_VERTEX);
  if (vertex != NO_VERTEX && !waits) atomicCAS(job.wait_states + vertex, WAITING, STALE);
  return vertex != NO_VERTEX && !waits;
}

// Chooses the next window, and swaps the two halves of the waiting list's double buffer.
DEVICE Phase open_window(const Job& job) {
  const Stepping stepping = choose(job).stepping();
  const double factor = stepping == Stepping::WIDEN ? 2 : stepping == Stepping::NARROW ? 0.5 : 1;
  state.window_width =
      fmin(fmax(state.window_width * factor, state.first_width / 64), state.first_width * 0x1p60);
  state.window_end += state.window_width;
  // The key is zero if every entry is stale.
  const double least = from_key<Reduction::MIN, double>(state.least_waiting);
  if (state.least_waiting && least > state.window_end)
    state.window_end = least + state.window_width;
  const int64_t earlier = max(state.excess_reads - READS_PER_EDGE * state.window_edges, 0ll);
  state.excess_reads = min(earlier + state.waiting, 2ll * EXCESS_PASSES * state.waiting);
  state.list_length = state.waiting;
  state.waiting_head = job.vertices - state.waiting_head;
  state.waiting = state.least_waiting = state.window_edges = 0;
  return Phase::MOVE_WINDOW;
}

// Releases the waiting vertices that the window now covers, and drops the stale entries.
template <class Op> DEVICE void move_window(const Job& job, ThreadSums& partial) {
  const int* waited = job.waiting + (job.vertices - state.waiting_head);
  if (state.list_length > SMALL_LIST &&
      state.excess_reads > int64_t(EXCESS_PASSES) * state.list_length) {
    // Every warp takes the same samples, so all blocks agree.
    const unsigned position = state.list_length / (2 * SAMPLES) * (lane() % SAMPLES * 2 + 1);
    const double priority = Op::priority(job, waited[position]);
    const double beyond = priority > state.window_end ? priority : py::infinity();
    const double least = pf::warp_reduce(beyond, [](double a, double b) { return fmin(a, b); });
    __syncthreads();
    if (block_thread() == 0 && least < py::infinity()) state.window_end = least;
    __syncthreads();
  }
  for_each_index(state.list_length, [&](unsigned i, bool valid) {
    const int vertex = valid ? waited[i] : 0;
    const bool waits = valid && job.wait_states[vertex] == WAITING;
    const bool stays = waits && must_wait<Op>(job, vertex, partial);
    if (valid && !stays) job.wait_states[vertex] = UNLISTED;
    if (waits && !stays) stamp_for_result(job, vertex);
    add_waiting(job, stays ? vertex : NO_VERTEX);
    add_to_result(job, waits && !stays ? vertex : NO_VERTEX, partial);
  });
}
