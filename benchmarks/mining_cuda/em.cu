// One EM iteration. `out` holds the totals [K], the sums [K][D], the squares ([K][D][D] if FULL, else
// [K][D]) and the log likelihood. A thread finds one row's shares, and then sums the tile's moments
// for the pairs of a component and a column that it owns.
#include "tiles.cuh"

constexpr int SQUARES = FULL ? D : 1, PAIRS = K * D / THREADS;
static_assert(K * D % THREADS == 0 && THREADS % D == 0);

extern "C" __global__ void __launch_bounds__(THREADS, 1)
em(const float* __restrict__ points, int64_t count, const float* __restrict__ far_means,
   const float* __restrict__ far_factors, const float* __restrict__ offsets, double* out) {
  __shared__ __align__(16) float means[K * D];
  __shared__ __align__(16) float factors[K * D * SQUARES];
  __shared__ float tile[THREADS][D + 1];
  __shared__ float shares[THREADS][K + 1];
  share(means, far_means, K * D);
  share(factors, far_factors, K * D * SQUARES);
  double likelihood = 0, moments[PAIRS][2 + SQUARES] = {};
  const int a = threadIdx.x % D;
  __syncthreads();

  for (int64_t first = int64_t(blockIdx.x) * THREADS; first < count; first += pf::grid_threads()) {
    const bool real = first + threadIdx.x < count;
    float x[D], largest = -3e38f, total = 0, *mine = shares[threadIdx.x];
    load_row(x, points + (real ? first + threadIdx.x : first) * D);
#pragma unroll 1
    for (int k = 0; k < K; k++) {
      float distance = 0;
#pragma unroll
      for (int b = 0; b < D; b++) {
        float whitened = 0;
#pragma unroll
        for (int j = FULL ? 0 : b; j <= b; j++) {
          whitened += (x[j] - means[k * D + j]) * factors[(k * D + j) * SQUARES + (FULL ? b : 0)];
        }
        distance += whitened * whitened;
      }
      largest = fmaxf(largest, mine[k] = offsets[k] - 0.5f * distance);
    }
    for (int k = 0; k < K; k++) total += mine[k] = expf(mine[k] - largest);
    const float scale = real ? 1 / total : 0;
    for (int k = 0; k < K; k++) mine[k] *= scale;
    if (real) likelihood += largest + logf(total);
#pragma unroll
    for (int j = 0; j < D; j++) tile[threadIdx.x][j] = x[j];
    __syncthreads();

#pragma unroll
    for (int pair = 0; pair < PAIRS; pair++) {
      const int k = (pair * THREADS + threadIdx.x) / D;
      float sums[2 + SQUARES] = {};
      for (int row = 0; row < THREADS; row++) {
        const float deviation = tile[row][a] - means[k * D + a], weighted = shares[row][k] * deviation;
        sums[0] += shares[row][k], sums[1] += weighted;
#pragma unroll
        for (int b = 0; b < SQUARES; b++) {
          sums[2 + b] += weighted * (FULL ? tile[row][b] - means[k * D + b] : deviation);
        }
      }
#pragma unroll
      for (int s = 0; s < 2 + SQUARES; s++) moments[pair][s] += sums[s];
    }
    __syncthreads();
  }
#pragma unroll
  for (int pair = 0; pair < PAIRS; pair++) {
    const int e = pair * THREADS + threadIdx.x;
    if (a == 0) atomicAdd(out + e / D, moments[pair][0]);
    atomicAdd(out + K + e, moments[pair][1]);
#pragma unroll
    for (int b = 0; b < SQUARES; b++) {
      if (b <= a) atomicAdd(out + K + K * D + e * SQUARES + b, moments[pair][2 + b]);
    }
  }
  add_over_warp(out + K + K * D * (1 + SQUARES), likelihood);
}
