// The work list holds the vertices whose edges an iteration visits: the senders in a push, and the
// possible receivers in a pull. It is a queue, a bitmap, or simply every vertex.
//
// If there is no usable queue, the list is built by stream compaction. `compact` tests every vertex and
// writes a bitmap, one ballot for each word. If a queue is wanted, `bitmap_to_queue` scans the
// words' population counts to find where each word's vertices go. With words of four bits:
//
//   bitmap   0110 0000 1001     (vertex 0 is on the left)
//   counts      2    0    2
//   scan        0    2    2
//   queue    1, 2, 8, 11
#include "sets.cuh"

// Returns the vertex at a position of the list, or NO_VERTEX. A bitmap has a position for every
// vertex, whether it is listed or not.
DEVICE int listed_vertex(const Job& job, unsigned position) {
  if (position >= state.list_length) return NO_VERTEX;
  if (state.form == Form::QUEUE) return job.queue[state.list_head + position];
  return state.form == Form::EVERY_VERTEX || has_bit(job.listed, position) ? int(position)
                                                                           : NO_VERTEX;
}

DEVICE Phase expand_every_vertex(const Job& job) {
  state.form = Form::EVERY_VERTEX;
  state.list_length = job.vertices;
  return Phase::EXPAND;
}

DEVICE Phase expand_queue(int64_t head, unsigned length) {
  state.form = Form::QUEUE;
  state.list_head = head;
  state.list_length = length;
  return Phase::EXPAND;
}

DEVICE Phase compact_into(Form form) {
  state.form = form;
  return Phase::COMPACT;
}

DEVICE Phase expand_compacted(const Job& job) {
  if (state.form == Form::QUEUE) return expand_queue(compacted_head(job), block_sums.listed);
  state.list_length = job.vertices;
  return Phase::EXPAND;
}

// Appends the vertices in this block's part of the bitmap to the queue. With frontier=sorted, a
// scan over the blocks keeps the whole queue in order.
DEVICE void bitmap_to_queue(const Job& job) {
  const Span words = block_span(bitmap_words(job));
  __syncthreads();
  unsigned count = 0;
#pragma unroll 1
  for (unsigned word = words.begin + block_thread(); word < words.end; word += blockDim.x) {
    count += __popc(job.listed[word]);
  }
  const unsigned block_count = block_scan(count).total;
  unsigned start = reserve_for_block(&team_sums(job).listed, block_count);
  if (state.choice.frontier() == Frontier::SORTED) start = team_scan(job, block_count).before;
  for (unsigned first = words.begin; block_count && first < words.end; first += blockDim.x) {
    const unsigned word = first + block_thread();
    unsigned bits = word < words.end ? job.listed[word] : 0;
    const Prefix<unsigned> prefix = block_scan<unsigned>(__popc(bits));
    int* slot = job.queue + compacted_head(job) + start + prefix.before;
    for (; bits; bits &= bits - 1) *slot++ = word * WARP + __ffs(bits) - 1;
    start += prefix.total;
  }
}

// A vertex's bits in the work list's bitmap and in the bitmap of senders.
struct VertexFlags {
  bool listed, sends;
};

// Writes the work list's bitmap, and in a pull also the bitmap of senders. load(vertex) must only
// read, so that several loads can be in flight. classify(vertex, loaded) returns the vertex's
// VertexFlags, and may write.
template <class Load, class Classify>
DEVICE void compact(const Job& job, Load load, Classify classify) {
  constexpr int BATCH = sizeof(decltype(load(0))) > 12 ? 2 : 4;
  const Span words = block_span(bitmap_words(job));
  const unsigned stride = blockDim.x / WARP * BATCH;
  for (unsigned first = words.begin + block_thread() / WARP * BATCH; first < words.end;
       first += stride) {
    decltype(load(0)) loaded[BATCH];
#pragma unroll
    for (int i = 0; i < BATCH; i++)
      loaded[i] = load(min((first + i) * WARP + lane(), job.vertices - 1));
#pragma unroll
    for (int i = 0; i < BATCH; i++) {
      const unsigned word = first + i, vertex = word * WARP + lane();
      if (word >= words.end) break;
      const VertexFlags flags = vertex < job.vertices ? classify(vertex, loaded[i]) : VertexFlags{};
      const unsigned listed = __ballot_sync(ALL_LANES, flags.listed);
      const unsigned senders = __ballot_sync(ALL_LANES, flags.sends);
      if (lane() == 0) job.listed[word] = listed;
      if (lane() == 0 && state.pull) job.senders[word] = senders;
    }
  }
}
