// What a run consists of. In front of this file, source.py puts the program's functions, its
// Value and Weight types, and an enum for the features and for each pattern.
//
// A run is a sequence of phases with a barrier after each. Every block keeps its own copy of the
// State, and its first thread updates it from the same Sums, so all blocks always agree.

#define DEVICE __device__ __forceinline__

using pf::ALL_LANES;
using pf::lane;
using pf::WARP;

constexpr int NOBODY = -1;

struct Rows {
  const int64_t* offsets;
  const int* neighbors;
  const Weight* weights;
};

struct VertexSet {
  int64_t vertices, edges, max_degree;
};

// One iteration's choices: each pattern's candidate in four bits.
struct Choice {
  unsigned bits;

  DEVICE int operator[](Pattern pattern) const { return bits >> 4 * int(pattern) & 15; }
  DEVICE Direction direction() const { return Direction((*this)[Pattern::DIRECTION]); }
  DEVICE Fusion fusion() const { return Fusion((*this)[Pattern::FUSION]); }
  DEVICE Frontier frontier() const { return Frontier((*this)[Pattern::FRONTIER]); }
  DEVICE Balance balance() const { return Balance((*this)[Pattern::BALANCE]); }
  DEVICE Duplicates duplicates() const { return Duplicates((*this)[Pattern::DUPLICATES]); }
  DEVICE Writes writes() const { return Writes((*this)[Pattern::WRITES]); }
  DEVICE Stepping stepping() const { return Stepping((*this)[Pattern::STEPPING]); }
};

// A node of a decision tree. In a leaf, `below` masks the patterns that `above` chooses.
struct alignas(16) Node {
  int feature;
  float threshold;
  unsigned below, above;
};

// backend.TRACE_RECORD
struct TraceRecord {
  double seconds;
  float features[FEATURES];
  int choice[PATTERNS];
};

// A level of a round trip, and where it starts in the queue.
struct Level {
  int head, max_degree;
  int64_t edges;
};

// What the threads of one phase add up. Zero is neutral for all of it.
struct Sums {
  uint64_t vertices, edges;  // Of those that join the next frontier.
  uint64_t least_waiting;    // The key of the least priority beyond the window.
  uint64_t clock;            // When the last block ended.
  double change, stranded;
  unsigned max_degree;
  unsigned queued, listed, pieces, waiting;  // The ends of lists that grow during the phase.
};

enum class Phase : int64_t {
  START,
  BETWEEN_ITERATIONS,
  FINISHED,  // run.py knows the numbers of these three.
  SIFT,      // Makes the work list.
  EXPAND,
  EXPAND_PIECES,
  // The rest belong to one kind of program each.
  CLEAR,
  MOVE_WINDOW,
  SCORE,
  UPDATE,
  SAMPLE,
  FLATTEN,
};

enum class Form { EVERY_VERTEX, QUEUE, BITMAP };

// The last time that something took, and the total of them all, in nanoseconds.
struct Times {
  float last, total;
};

// A run begins with all of this zero.
struct State {
  Phase phase;
  int64_t iteration;  // The host reads these two.

  bool running, entering, iterating;
  bool solo;  // Block 0 does this phase alone.
  int sums_slot;

  Choice choice;
  bool pull;
  bool reversed;  // The phase walks incoming rows.
  Form form;      // The work list, and where it is in the queue.
  int64_t list_head;
  unsigned list_length, pieces;

  // A vertex is in the frontier if its stamp is `level`. The queue, if valid, repeats that.
  int level;
  int64_t head;
  bool queue_valid, queuing;
  VertexSet active, next, inactive;
  int64_t last_active_vertices;

  double window_end, window_width;
  uint64_t least_waiting;
  int64_t window_edges;
  unsigned waiting, waiting_head;

  int source_index;
  bool returning;
  double stranded;

  uint64_t clock, iteration_clock;
  Times filter, expand;
};

// All that outlasts a launch, beside the arrays.
struct Control {
  State state;
  alignas(128) Sums sums[3];
  alignas(128) unsigned arrivals;
};
static_assert(sizeof(Control) <= CONTROL_BYTES);

// The kernel's arguments. workspace.py sizes the arrays; those that a kind does not use are null.
struct Job {
  unsigned vertices;
  int64_t edges;
  Rows outgoing, incoming;
  const int *order, *rank, *likely_parents;

  Control* control;
  Value *values, *totals, *shares;
  double* scores;
  int *stamps, *queue, *waiting;
  unsigned *listed, *senders, *claimed;
  Level* levels;
  int2* pieces;
  int64_t *edge_starts, *block_totals;

  const int* sources;
  int source_count;
  double window, parameter, tolerance;
  int max_iterations;
  Method method;

  const float* graph_features;
  const Node* nodes;
  const unsigned* script;
  int node_count, root_count, script_length;

  int64_t first_iteration, end_iteration;
  TraceRecord* trace;
};

__shared__ State state;
__shared__ Sums block_sums;

// Dynamic shared memory: so many bytes for each thread, in parts that start at these multiples of
// the block's size, and then the decision trees.
enum class Part { ROW_STARTS = 0, RECENT = 8, ROW_OWNERS = 16, STAGED = 20, NODES = 36 };
static_assert(int(Part::NODES) == SHARED_BYTES_PER_THREAD);

template <class T> DEVICE T* shared_part(Part part) {
  extern __shared__ __align__(16) unsigned char dynamic_shared[];
  return reinterpret_cast<T*>(dynamic_shared + int(part) * blockDim.x);
}

DEVICE bool has_bit(const unsigned* bitmap, unsigned vertex) {
  return bitmap[vertex / WARP] >> vertex % WARP & 1;
}

DEVICE unsigned bitmap_words(const Job& job) { return (job.vertices + WARP - 1) / WARP; }

DEVICE int degree(const Rows& rows, int vertex) {
  return __ldg(rows.offsets + vertex + 1) - __ldg(rows.offsets + vertex);
}

DEVICE double weight(const Rows& rows, int64_t edge) {
  return WEIGHTED ? __ldg(rows.weights + edge) : 1;
}
