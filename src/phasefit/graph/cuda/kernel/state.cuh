// The state of a run, and the kernel's arguments. engine.cuh gives an overview of the kernel.
//
// Before this file, source.py declares the program's Frame (the driver's variables) and Arrays, the
// Weight type, some counts, an enum of the features, and an enum of each pattern's candidates.
//
// Every block keeps its own copy of the State in shared memory. After each phase, the block's first
// thread updates it from the same Sums as every other block, so the copies always agree.

using pf::ALL_LANES;
using pf::lane;
using pf::WARP;

constexpr int NO_VERTEX = -1, NO_STACK = -1;

// Returns threadIdx.x, read anew each time. Otherwise the compiler computes every phase's indices
// before the first phase, and keeps them in registers that the edge functions need.
DEVICE unsigned block_thread() {
#ifdef __CUDA_ARCH__
  unsigned index;
  asm volatile("mov.u32 %0, %%tid.x;" : "=r"(index));
  return index;
#else
  return threadIdx.x;
#endif
}

// One direction of the graph, in compressed sparse rows.
struct Rows {
  const int64_t* offsets;
  const int* neighbors;
  const Weight* weights;
  const int64_t* edges;  // For incoming rows: each edge's position in the outgoing rows.
};

// The size of a set: its vertices, the edges that leave them, and their largest degree.
struct Sizes {
  int64_t vertices, edges, max_degree;
};

// One iteration's schedule. Each pattern has four bits, which hold the number of its candidate.
struct Choice {
  unsigned bits;

  DEVICE int operator[](Pattern pattern) const { return bits >> 4 * int(pattern) & 15; }
  DEVICE void set(Pattern pattern, int candidate) {
    bits = bits & ~(15u << 4 * int(pattern)) | candidate << 4 * int(pattern);
  }
  DEVICE Direction direction() const { return Direction((*this)[Pattern::DIRECTION]); }
  DEVICE Fusion fusion() const { return Fusion((*this)[Pattern::FUSION]); }
  DEVICE Frontier frontier() const { return Frontier((*this)[Pattern::FRONTIER]); }
  DEVICE Balance balance() const { return Balance((*this)[Pattern::BALANCE]); }
  DEVICE Duplicates duplicates() const { return Duplicates((*this)[Pattern::DUPLICATES]); }
  DEVICE Writes writes() const { return Writes((*this)[Pattern::WRITES]); }
  DEVICE Stepping stepping() const { return Stepping((*this)[Pattern::STEPPING]); }
};

// A node of a decision tree. A leaf has a negative feature. Its `above` is then a Choice, and its
// `below` a mask of the patterns that it decides.
struct alignas(16) Node {
  int feature;
  float threshold;
  unsigned below, above;
};

// This must match TRACE_RECORD in backend.py.
struct TraceRecord {
  double seconds;
  float features[FEATURES];
  int choice[PATTERNS];
  int call;
};

// A set of vertices. sets.cuh explains the stamps.
struct Set {
  Sizes sizes;
  int64_t passed_vertices, passed_edges;  // Totals over the earlier frontiers that led to it.
  unsigned stamp;
  bool queued;  // Whether the buffer's queue also lists the members.
};

// A stack of frontiers. `depth` levels lie end to end in its queue, and hold `tail` vertices.
struct Stack {
  unsigned depth, tail;
};

struct Level {
  int vertices, max_degree;
  int64_t edges;
};

enum class Kind : char { EDGE_MAP, VERTEX_MAP, SINGLE, CLEAR, PUSH, POP };
enum class Reduction : char { ADD, MIN, MAX };

// The traits of one operator call in the source. operators/nodes.py explains most of them.
struct Operator {
  Kind kind;
  bool iterates, everyone, counted, collects, reverse, restricted, dense, narrows, pulls, tolerant;
  bool prioritised, settles, has_vertex_map, has_checks;
  Reduction reduction;
  int totals, real_totals;  // The number of totals, and a mask of those that are doubles.
  int stack, profile;       // `stack` is NO_STACK if the call uses none.
};

// The reductions of one phase, for a block or the grid. Zero is the identity of every field.
struct Sums {
  uint64_t vertices, edges;  // The size of what the phase added to the result.
  uint64_t least_waiting;    // The least priority beyond the window, as a key_of().
  uint64_t clock;            // The time at which the last block finished.
  uint64_t totals[MOST_TOTALS];
  unsigned max_degree, failure;
  unsigned queued, listed, pieces, waiting;  // The lengths of the lists that the phase appends to.
};

enum class Phase : int64_t {
  START,
  BETWEEN_CALLS,
  FINISHED,  // run.py relies on the numbers of these first three.
  WAIT,      // Does nothing before its barrier.
  STORE,     // Stores one array element for the driver.
  RESTAMP,   // Renumbers the stamps before they overflow.
  SINGLE,
  CLEAR_STACK,
  POP,
  MAP,
  CLEAR_CLAIMS,
  COMPACT,        // Builds the work list by stream compaction.
  EXPAND,         // Visits the edges of the work list.
  EXPAND_PIECES,  // Visits the edges of the hubs that balance/degree.cuh has split.
  MOVE_WINDOW,
};

// How the work list is stored.
enum class Form { EVERY_VERTEX, QUEUE, BITMAP };

// The driver returns the number of an operator call, or one of these.
constexpr int FINISH = -1, STORE_ELEMENT = -2;

// The nanoseconds that a step took in the last iteration, and in all iterations so far.
struct Times {
  float last, total;
};

// An operator's last choice, and the class of frontier size for which it was made.
struct CachedChoice {
  Choice choice;
  unsigned size_class;
};

// At the start of a run, every field but the Frame is zero.
struct State {
  Phase phase;
  int64_t iteration, failure;
  Frame frame;  // The host reads the State up to the end of this field.

  bool running, entering, iterating;
  bool pausing;       // The launch ends before the next iteration.
  bool single_block;  // Block 0 runs this phase alone.
  bool reduces;       // The phase ends with a reduction of its Sums.
  int sums_slot;
  unsigned calls_in_launch;

  int call, resume;  // The driver's request, and the label at which it resumes.
  bool has_call, has_read;
  Operator op;
  void* store_address;
  uint64_t store_bits;
  int store_bytes;
  uint64_t totals[MOST_TOTALS];

  Choice choice;
  CachedChoice cached[OPERATORS];
  bool pull;
  bool reversed;   // The phase reads incoming rows.
  bool compacted;  // Compaction has run, so a pull's senders are in a bitmap.
  Form form;       // The form of the work list. A queue starts at `list_head`.
  int64_t list_head;
  unsigned list_length, pieces;

  Set sets[SET_BUFFERS + 1];  // The first is the set of all vertices.
  Stack stacks[LEVEL_STACKS + 1];
  unsigned last_stamp;
  // Whether the phase queues its result, and whether it pushes its input on the stack.
  bool queuing, stacking;
  Sizes active, next, inactive;
  int64_t last_active_vertices;

  double window_end, window_width, first_width;
  uint64_t least_waiting;
  int64_t window_edges, excess_reads;
  unsigned waiting, waiting_head;

  uint64_t clock, iteration_clock;
  Times filter, expand;
};

// What is kept in global memory from one launch to the next, apart from the arrays.
struct Control {
  State state;
  alignas(128) Sums sums[3];
  alignas(128) unsigned arrivals;
};
static_assert(sizeof(Control) <= CONTROL_BYTES);

// The kernel's arguments. workspace.py sizes the arrays; unused ones are null.
struct Job {
  unsigned vertices;
  int64_t edges;
  Rows outgoing, incoming;
  const int *order, *rank, *likely_parents;

  Control* control;
  unsigned* stamps;
  int *queue, *waiting, *wait_states;
  unsigned *listed, *senders, *claimed, *stacked;
  Level* levels;
  int2* pieces;
  int64_t *edge_starts, *block_totals;

  double window;
  const float* graph_features;
  const Node* nodes;
  const unsigned* script;
  int node_count, root_count, script_length;
  bool timed;

  int64_t first_iteration, end_iteration;
  TraceRecord* trace;
  Arrays arrays;
};

__shared__ State state;
__shared__ Sums block_sums;

// The layout of dynamic shared memory. Each part starts at this many bytes times the block's size.
// The parts are the load balancers' cursors, the hash table of recent vertices, the staging buffers
// for queue writes, and the decision trees.
enum class Part { CURSORS = 0, RECENT = 24, STAGED = 32, NODES = 48 };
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
