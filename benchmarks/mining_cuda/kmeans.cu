// One k-means iteration. `out` holds the sums [K][D], the counts [K] and the inertia.
#include "tiles.cuh"

constexpr int SLOTS = K * (D + 1);
// Few sums get a copy for each thread, more one for the block, and the rest none.
constexpr bool BY_THREAD = SLOTS <= 48, BY_BLOCK = !BY_THREAD && SLOTS <= 4096;
constexpr int ROWS = BY_THREAD ? 4 : 1;  // In flight for each thread.
constexpr int ROUNDS_PER_FLUSH = 32;

extern "C" __global__ void __launch_bounds__(THREADS, 1)
kmeans(const float* __restrict__ points, int64_t count, const float* __restrict__ means, double* out) {
  constexpr int PARTIALS = BY_THREAD ? SLOTS * THREADS : BY_BLOCK ? SLOTS : 1;
  __shared__ __align__(16) float near_centers[BY_THREAD || BY_BLOCK ? K * D : 1];
  __shared__ float partials[PARTIALS];
  const float* centers = BY_THREAD || BY_BLOCK ? near_centers : means;
  if (BY_THREAD || BY_BLOCK) share(near_centers, means, K * D);
  for (int e = threadIdx.x; e < PARTIALS; e += THREADS) partials[e] = 0;
  __syncthreads();

  const auto add = [&](int slot, float value) {
    if constexpr (BY_THREAD) partials[slot * THREADS + threadIdx.x] += value;
    else if constexpr (BY_BLOCK) atomicAdd(partials + slot, value);
    else atomicAdd(out + slot, double(value));
  };
  const auto flush = [&] {
    if constexpr (BY_THREAD) {
      for (int slot = 0; slot < SLOTS; slot++) {
        add_over_warp(out + slot, partials[slot * THREADS + threadIdx.x]);
        partials[slot * THREADS + threadIdx.x] = 0;
      }
    } else if constexpr (BY_BLOCK) {
      __syncthreads();
      for (int slot = threadIdx.x; slot < SLOTS; slot += THREADS) {
        atomicAdd(out + slot, double(partials[slot]));
        partials[slot] = 0;
      }
      __syncthreads();
    }
  };

  double inertia = 0;
  int64_t first = int64_t(blockIdx.x) * THREADS * ROWS;
  for (int round = 1; first < count; first += pf::grid_threads() * ROWS, round++) {
    float x[ROWS][D], distances = 0;
#pragma unroll
    for (int r = 0; r < ROWS; r++) {
      load_row(x[r], points + min(first + r * THREADS + threadIdx.x, count - 1) * D);
    }
#pragma unroll
    for (int r = 0; r < ROWS; r++) {
      const int64_t row = first + r * THREADS + threadIdx.x;
      float smallest = 3e38f;
      int nearest = 0;
      for (int k = 0; k < K; k++) {
        float distance = 0;
#pragma unroll
        for (int j = 0; j < D; j++) {
          const float difference = x[r][j] - centers[k * D + j];
          distance += difference * difference;
        }
        if (distance < smallest) smallest = distance, nearest = k;
      }
      if (row < count) distances += smallest, add(K * D + nearest, 1);
      if constexpr (BY_THREAD) {
#pragma unroll
        for (int j = 0; j < D; j++) add(nearest * D + j, row < count ? x[r][j] : 0);
      } else {
        // The warp adds its rows one by one, so that its lanes never meet on an element.
        const int64_t warp_first = row - pf::lane();
        for (int lane = 0; lane < pf::WARP && warp_first + lane < count; lane++) {
          const int k = __shfl_sync(pf::ALL_LANES, nearest, lane);
          for (int j = pf::lane(); j < D; j += pf::WARP) add(k * D + j, points[(warp_first + lane) * D + j]);
        }
      }
    }
    inertia += distances;
    if (round % ROUNDS_PER_FLUSH == 0) flush();
  }
  flush();
  add_over_warp(out + SLOTS, inertia);
}
