// The parts that every generated reduction kernel is made of. THREADS is defined before this file.
//
// A block takes the rows a tile at a time. Except for the atomics, every sum has one owner and a
// fixed order, so the same launch gives the same bits.

namespace rd {

constexpr int WARPS = THREADS / pf::WARP;

__device__ __forceinline__ int warp() { return threadIdx.x / pf::WARP; }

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

template <class T, class Op> __device__ __forceinline__ void update_atomically(T& total, T value, Op op) {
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

// Brings a tile of rows into shared memory with coalesced loads. An odd PITCH puts the same column
// of neighbouring rows in different banks. With AHEAD, `fetch` starts the loads into registers, and
// they arrive while the tile before is being worked on.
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
#pragma unroll 8
      for (int n = 0; n < EACH; n++) {
        if (threadIdx.x + n * THREADS < count) tile[padded(n)] = source[threadIdx.x + n * THREADS];
      }
    }
  }

  // Where a thread's nth value goes. If the width divides the block, that is a constant step.
  __device__ __forceinline__ static unsigned padded(int n) {
    const unsigned e = threadIdx.x + n * THREADS;
    const unsigned row = THREADS % WIDTH ? e / WIDTH : threadIdx.x / WIDTH + n * (THREADS / WIDTH);
    return e + row * (PITCH - WIDTH);
  }
};

template <int TILE> __device__ __forceinline__ int rows_from(int64_t first, int64_t count) {
  return first >= count ? 0 : first + TILE > count ? int(count - first) : TILE;
}

// The compiler keeps whatever all rows read in registers, however much that is, unless told not to.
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

template <int SIZE, int STRIDE, class T> __device__ __forceinline__ void reset(T* mine, T identity) {
#pragma unroll
  for (int e = 0; e < SIZE; e++) mine[e * STRIDE] = identity;
}

// Moves the threads' partial results into their warp's wide totals, before they lose digits.
template <int SIZE, int STRIDE, class T, class Wide, class Op>
__device__ __forceinline__ void drain(T* mine, T identity, Wide* by_warp, Op op) {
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

// Larger objects: one copy for the block. After the threads have been through a row each, they
// change roles: each owns some elements, and goes through the tile's rows for them.

template <int SIZE, class T> __device__ __forceinline__ void save(T* shared, const T* local) {
#pragma unroll
  for (int e = 0; e < SIZE; e++) shared[e] = local[e];
}

// Combines `cells` over each aligned group of LANES lanes. At every step the two halves of a group
// swap half their cells, so that all lanes end with different ones and CELLS shuffles do for all.
template <int LANES, int CELLS, int ALL, class T, class Op, class Emit>
__device__ __forceinline__ void fold(T (&cells)[ALL], int first, Op op, Emit emit) {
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
      cells[c] = op(upper ? high : low, T(__shfl_xor_sync(pf::ALL_LANES, upper ? low : high, LANES / 2)));
    }
    fold<LANES / 2, HALF>(cells, first + (upper ? HALF : 0), op, emit);
  }
}

// For updates that touch the same elements in every row. A patch of CELLS elements is summed in
// registers, so that each value read from shared memory serves several. LANES lanes share its rows.
// A thread with only one patch may keep its cells from tile to tile, until told to `finish`.
template <int PATCHES, int LANES, int CELLS, class T, class Op, class Patch, class AddRow, class Emit>
__device__ __forceinline__ void sum_patches(T (&cells)[CELLS], bool finish, int rows, T identity,
                                            Op op, Patch patch_at, AddRow add_row, Emit emit) {
#pragma unroll 1
  for (int item = threadIdx.x; item - pf::lane() < PATCHES * LANES; item += THREADS) {
    const bool real = item < PATCHES * LANES;
    const unsigned patch = patch_at(real ? item / LANES : 0);
    constexpr int ROWS_AT_ONCE = CELLS < 32 ? 4 : 1;
#pragma unroll ROWS_AT_ONCE
    for (int row = real ? item % LANES : rows; row < rows; row += LANES) {
#pragma unroll
      for (int c = 0; c < CELLS; c++) add_row(row, patch, c, cells[c]);
    }
    if (finish) {
      fold<LANES, CELLS>(cells, 0, op, [&](int c, T total) {
        if (real) emit(patch, c, total);
      });
      reset<CELLS, 1>(cells, identity);
    }
  }
}

// For updates whose place depends on the row. Each key belongs to one warp, which takes that key's
// rows in order, a lane to each of the CELLS elements that a row touches.
template <int CELLS, class KeyOf, class AddRow>
__device__ __forceinline__ void sum_by_key(int rows, KeyOf key_of, AddRow add_row) {
  for (int base = 0; base < rows; base += pf::WARP) {
    const int key = base + pf::lane() < rows ? key_of(base + pf::lane()) : -1;
    unsigned mine = __ballot_sync(pf::ALL_LANES, key >= 0 && key % WARPS == warp());
    for (; mine; mine &= mine - 1) {
      for (unsigned c = pf::lane(); c < CELLS; c += pf::WARP) add_row(base + __ffs(mine) - 1, c);
    }
  }
}

// Work shared by the grid

template <class T> __device__ __forceinline__ void fill_grid(T* values, int64_t count, T value) {
  for (int64_t e = pf::grid_thread(); e < count; e += pf::grid_threads()) values[e] = value;
}

// Adds every block's partial result to the totals. LANES lanes share an element: many if there are
// few elements, and otherwise one, so that neighbouring threads read neighbouring values.
template <int SIZE, class Wide, class Op>
__device__ __forceinline__ void combine_blocks(Wide* totals, const Wide* partials, int blocks,
                                               Wide identity, Op op) {
  constexpr int LANES = SIZE <= 512 ? 32 : SIZE <= 8192 ? 8 : 1;
  for (int64_t item = pf::grid_thread(); item - pf::lane() < SIZE * LANES; item += pf::grid_threads()) {
    const int64_t e = item / LANES;
    Wide total = identity;
    for (int b = e < SIZE ? item % LANES : blocks; b < blocks; b += LANES) {
      total = op(total, partials[int64_t(b) * SIZE + e]);
    }
    total = pf::warp_reduce(total, op, LANES);
    if (e < SIZE && item % LANES == 0) update(totals[e], total, op);
  }
}

}  // namespace rd
