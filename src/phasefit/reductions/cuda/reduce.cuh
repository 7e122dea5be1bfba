// The building blocks of the generated reduction kernels. THREADS is defined before this file.
//
// A block works on one tile of rows at a time. Apart from the atomics, every sum has one owner and
// a fixed order, so repeating a launch gives the same bits. owners.py explains keys, patches and
// cells.

namespace rd {

constexpr int WARPS = THREADS / pf::WARP;

__device__ __forceinline__ int warp() { return threadIdx.x / pf::WARP; }

// Returns `value`, but hides that from the optimiser. Whatever is derived from it is then computed
// again, and not kept in registers.
__device__ __forceinline__ unsigned opaque(unsigned value) {
  asm volatile("" : "+r"(value));
  return value;
}

// Operators

struct Add {
  template <class T> __device__ T operator()(T a, T b) const {
    if constexpr (pf::is_float<T>) return a + b;
    else return py::add(a, b);
  }
};
struct Multiply {
  template <class T> __device__ T operator()(T a, T b) const {
    if constexpr (pf::is_float<T>) return a * b;
    else return py::multiply(a, b);
  }
};
struct Min { template <class T> __device__ T operator()(T a, T b) const { return py::min(a, b); } };
struct Max { template <class T> __device__ T operator()(T a, T b) const { return py::max(a, b); } };
struct And { template <class T> __device__ T operator()(T a, T b) const { return a & b; } };
struct Or { template <class T> __device__ T operator()(T a, T b) const { return a | b; } };
struct Xor { template <class T> __device__ T operator()(T a, T b) const { return a ^ b; } };

template <class T, class Op> __device__ __forceinline__ void update(T& total, T value, Op op) {
  total = op(total, value);
}

template <class T, class Op>
__device__ __forceinline__ void update_atomically(T& total, T value, Op op) {
  if constexpr (pf::same_type<Op, Add>) {
    pf::atomic_add(&total, value);
  } else {
    pf::atomic_update(&total, [=](T found) { return op(found, value); });
  }
}

// Work shared by a block

template <class T> __device__ __forceinline__ void fill(T* values, int count, T value) {
#pragma unroll 1
  for (int e = threadIdx.x; e < count; e += THREADS) values[e] = value;
}

template <class To, class From>
__device__ __forceinline__ void copy(To* target, const From* source, int count) {
#pragma unroll 1
  for (int e = threadIdx.x; e < count; e += THREADS) target[e] = To(source[e]);
}

// Loads

// Stages a tile of rows in shared memory with coalesced loads. An odd PITCH avoids bank conflicts.
// With AHEAD, `fetch` prefetches into registers while the previous tile is processed, and `commit`
// stores them. Without it, `commit` does the loads too.
template <class T, int WIDTH, int PITCH, int TILE, bool AHEAD> struct Stage {
  static constexpr int EACH = TILE * WIDTH / THREADS;
  T ahead[AHEAD ? EACH : 1] = {};
  const T* source;
  unsigned count;

  __device__ __forceinline__ void fetch(const T* array, int64_t first, int rows) {
    source = array + (rows ? first * WIDTH : 0);
    count = rows * WIDTH;
    if constexpr (AHEAD) {
      if (rows == TILE) {
#pragma unroll
        for (int n = 0; n < EACH; n++) ahead[n] = source[threadIdx.x + n * THREADS];
      } else {
#pragma unroll
        for (int n = 0; n < EACH; n++) {
          if (threadIdx.x + n * THREADS < count) ahead[n] = source[threadIdx.x + n * THREADS];
        }
      }
    }
  }

  __device__ __forceinline__ void commit(T* tile) {
    if constexpr (AHEAD) {
#pragma unroll
      for (int n = 0; n < EACH; n++) tile[padded(n)] = ahead[n];
    } else {
#pragma unroll 16
      for (int n = 0; n < EACH; n++) {
        if (threadIdx.x + n * THREADS < count) tile[padded(n)] = source[threadIdx.x + n * THREADS];
      }
    }
  }

  // Returns the place in the tile of a thread's nth value. If WIDTH divides THREADS, the places are
  // a constant step apart.
  __device__ __forceinline__ static unsigned padded(int n) {
    const unsigned e = threadIdx.x + n * THREADS;
    const unsigned row = THREADS % WIDTH ? e / WIDTH : threadIdx.x / WIDTH + n * (THREADS / WIDTH);
    return e + row * (PITCH - WIDTH);
  }
};

// Rows that are too wide for shared memory are transposed into global memory, 32 at a time, so that
// a warp's loads coalesce. Returns the pointer `mine` such that column c of this thread's row is
// `mine[c * 32]`.
template <int WIDTH, class T> __device__ __forceinline__ T* my_row(T* scratch) {
  return scratch + (pf::grid_thread() - pf::lane()) * WIDTH + pf::lane();
}

// Transposes a warp's rows. The warp loads STRIP columns of them into shared memory, and each lane
// then stores those of its own row.
template <int WIDTH, int STRIP, class T>
__device__ __forceinline__ void transpose(T* mine, T* strips, const T* array, int64_t first,
                                          int rows) {
  constexpr int PITCH = STRIP | 1;
  const int base = warp() * pf::WARP;
  T* const strip = strips + base * PITCH;
  const T* const source = array + (base < rows ? (first + base) * WIDTH : 0);
#pragma unroll 1
  for (int left = 0; left < WIDTH && base < rows; left += STRIP) {
#pragma unroll 8
    for (int n = 0; n < STRIP; n++) {
      const int row = n * (pf::WARP / STRIP) + pf::lane() / STRIP, column = pf::lane() % STRIP;
      if (base + row < rows && left + column < WIDTH) {
        strip[row * PITCH + column] = source[int64_t(row) * WIDTH + left + column];
      }
    }
    __syncwarp();
#pragma unroll 8
    for (int column = 0; column < STRIP; column++) {
      if (base + pf::lane() < rows && left + column < WIDTH) {
        mine[int64_t(left + column) * pf::WARP] = strip[pf::lane() * PITCH + column];
      }
    }
    __syncwarp();
  }
}

// Returns the number of rows in the tile that starts at `first`.
template <int TILE> __device__ __forceinline__ int rows_from(int64_t first, int64_t count) {
  return first >= count ? 0 : first + TILE > count ? int(count - first) : TILE;
}

// Calls visit(row) for each of this thread's rows in the tile. The compiler hoists the loads that
// all rows share into registers, however many they are. Without HOIST, a compiler barrier stops it.
template <int TILE, bool HOIST, class Visit>
__device__ __forceinline__ void for_my_rows(int rows, Visit visit) {
#pragma unroll 1
  for (int n = 0; n < TILE / THREADS; n++) {
    if constexpr (!HOIST) asm volatile("" ::: "memory");
    const int row = threadIdx.x + n * THREADS;
    if (row < rows) visit(row);
  }
}

// Small objects: a copy for each thread, in registers (STRIDE 1) or a column of shared memory.

template <int SIZE, int STRIDE, class T>
__device__ __forceinline__ void reset(T* mine, T identity) {
#pragma unroll
  for (int e = 0; e < SIZE; e++) mine[e * STRIDE] = identity;
}

// Adds the threads' narrow partial sums to their warp's wide totals, and resets them. This is done
// before they grow long enough to lose precision.
template <int SIZE, int STRIDE, class T, class Wide, class Op>
__device__ __forceinline__ void flush(T* mine, T identity, Wide* by_warp, Op op) {
  constexpr int UNROLLED = STRIDE == 1 ? SIZE : 1;
#pragma unroll UNROLLED
  for (int e = 0; e < SIZE; e++) {
    const Wide total = pf::warp_reduce(Wide(mine[e * STRIDE]), op);
    mine[e * STRIDE] = identity;
    if (pf::lane() == 0) update(by_warp[warp() * SIZE + e], total, op);
  }
}

template <int SIZE, class Wide, class Op>
__device__ __forceinline__ void combine_warps(Wide* partial, const Wide* by_warp, Op op) {
#pragma unroll 1
  for (int e = threadIdx.x; e < SIZE; e += THREADS) {
    Wide total = by_warp[e];
    for (int w = 1; w < WARPS; w++) total = op(total, by_warp[w * SIZE + e]);
    partial[e] = total;
  }
}

// Larger objects: deferred updates. Each thread first runs its rows and saves the operands. Then
// each element's owner loops over the rows: those of the tile, or a longer range in a second pass.

template <int SIZE, int UNROLLED, class T>
__device__ __forceinline__ void save(T* saved, const T* local) {
#pragma unroll UNROLLED
  for (int e = 0; e < SIZE; e++) saved[e] = local[e];
}

// A reduce-scatter of `cells` over each aligned group of LANES lanes, which calls emit(cell, total)
// for each result. At every step, the two halves of a group exchange half of their cells. So the
// lanes end up with different cells, and about CELLS shuffles reduce them all.
template <int LANES, int CELLS, int ALL, class T, class Op, class Emit>
__device__ __forceinline__ void reduce_scatter(T (&cells)[ALL], int first, Op op, Emit emit) {
  if constexpr (LANES == 1) {
#pragma unroll
    for (int c = 0; c < CELLS; c++) emit(first + c, cells[c]);
  } else if constexpr (CELLS == 1) {
    const T total = pf::warp_reduce(cells[0], op, LANES);
    if (pf::lane() % LANES == 0) emit(first, total);
  } else {
    constexpr int HALF = CELLS / 2;
    const bool upper = pf::lane() & (LANES / 2);
#pragma unroll
    for (int c = 0; c < HALF; c++) {
      const T low = cells[c], high = cells[c + HALF];
      cells[c] =
          op(upper ? high : low, T(__shfl_xor_sync(pf::ALL_LANES, upper ? low : high, LANES / 2)));
    }
    reduce_scatter<LANES / 2, HALF>(cells, first + (upper ? HALF : 0), op, emit);
  }
}

// Applies an update that touches the same elements in every row. A patch of CELLS elements is
// summed in registers, so that each load from shared memory serves several. LANES lanes divide a
// patch's rows. A thread with only one patch may keep its cells from tile to tile, until `finish`
// is set.
template <int PATCHES, int LANES, int CELLS, class T, class Op, class Patch, class AddRow,
          class Emit>
__device__ __forceinline__ void sum_patches(T (&cells)[CELLS], bool finish, int rows, T identity,
                                            Op op, Patch patch_at, AddRow add_row, Emit emit) {
#pragma unroll 1
  for (int item = threadIdx.x; item - pf::lane() < PATCHES * LANES; item += THREADS) {
    const bool valid = item < PATCHES * LANES;
    const unsigned patch = patch_at(valid ? item / LANES : 0);
    constexpr int ROWS_AT_ONCE = CELLS < 32 ? 4 : 1;
#pragma unroll ROWS_AT_ONCE
    for (int row = valid ? item % LANES : rows; row < rows; row += LANES) {
#pragma unroll
      for (int c = 0; c < CELLS; c++) add_row(row, patch, c, cells[c]);
    }
    if (finish) {
      reduce_scatter<LANES, CELLS>(cells, 0, op, [&](int c, T total) {
        if (valid) emit(patch, c, total);
      });
      reset<CELLS, 1>(cells, identity);
    }
  }
}

// The same for a second pass, where a thread has one patch and all the rows of one copy of the
// object. The sums are added to that copy after every `run` rows, before they lose precision.
template <int CELLS, class T, class IsValid, class AddRow, class Emit>
__device__ __forceinline__ void sum_patch(unsigned patch, int rows, int run, T identity,
                                          IsValid is_valid, AddRow add_row, Emit emit) {
  bool any = false;
#pragma unroll
  for (int c = 0; c < CELLS; c++) any |= is_valid(patch, c);
#pragma unroll 1
  for (int first = any ? 0 : rows; first < rows; first += run) {
    T cells[CELLS];
    reset<CELLS, 1>(cells, identity);
    const int end = py::min(rows, first + run);
    constexpr int ROWS_AT_ONCE = CELLS < 16 ? 4 : CELLS < 32 ? 2 : 1;
#pragma unroll ROWS_AT_ONCE
    for (int row = first; row < end; row++) {
#pragma unroll
      for (int c = 0; c < CELLS; c++) add_row(row, patch, c, cells[c]);
    }
    const unsigned again = opaque(patch);
#pragma unroll
    for (int c = 0; c < CELLS; c++) emit(again, c, cells[c]);
  }
}

// Applies an update whose index depends on the row. Each key belongs to one of `owners` warps,
// which takes that key's rows in order. `owners` is a power of two. A row touches CELLS elements,
// and this warp's lanes divide the SPAN of them that start at `first`.
template <int CELLS, int SPAN, class KeyOf, class AddRow>
__device__ __forceinline__ void sum_by_key(int rows, unsigned owners, unsigned owner,
                                           unsigned first, KeyOf key_of, AddRow add_row) {
  const unsigned end = py::min<unsigned>(CELLS, first + SPAN);
  for (int base = 0; base < rows; base += pf::WARP) {
    const int key = base + pf::lane() < rows ? key_of(base + pf::lane()) : -1;
    unsigned mine = __ballot_sync(pf::ALL_LANES, key >= 0 && (key & (owners - 1)) == owner);
    for (; mine; mine &= mine - 1) {
      const int row = base + __ffs(mine) - 1;
#pragma unroll 4
      for (unsigned n = 0; n < SPAN; n += pf::WARP) {
        if (first + n + pf::lane() < end) add_row(row, first + n + pf::lane());
      }
    }
  }
}

// Work shared by the grid

template <class T> __device__ __forceinline__ void fill_grid(T* values, int64_t count, T value) {
  for (int64_t e = pf::grid_thread(); e < count; e += pf::grid_threads()) values[e] = value;
}

// Adds all copies to the totals. LANES lanes share each element. That is many for a small object,
// and one for a large object, so that the loads coalesce.
template <int LANES, class Wide, class Op>
__device__ __forceinline__ void combine_copies(Wide* totals, int64_t size, const Wide* partials,
                                               int copies, Wide identity, Op op) {
  const int64_t items = copies ? size * LANES : 0;
  for (int64_t item = pf::grid_thread(); item - pf::lane() < items; item += pf::grid_threads()) {
    const int64_t e = item / LANES;
    Wide total = identity;
    for (int copy = e < size ? item % LANES : copies; copy < copies; copy += LANES) {
      total = op(total, partials[copy * size + e]);
    }
    total = pf::warp_reduce(total, op, LANES);
    if (e < size && item % LANES == 0) update(totals[e], total, op);
  }
}

// Adds the totals to a reduction object. `object` is null if it is on the host.
template <class Stored, class Wide, class Op>
__device__ __forceinline__ void merge(Stored* object, const Wide* totals, int64_t size,
                                      int64_t* overflowed, Op op) {
  for (int64_t e = object ? pf::grid_thread() : size; e < size; e += pf::grid_threads()) {
    const Wide exact = op(Wide(object[e]), totals[e]);
    object[e] = Stored(exact);
    if (!pf::is_float<Wide> && Wide(Stored(exact)) != exact) *overflowed = 1;
  }
}

}  // namespace rd
